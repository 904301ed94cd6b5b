"""Array idioms for grouping and expanding rows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Hashes = NDArray[np.uint64]

NO_CELLS: Ints = np.zeros(0, np.int64)


def offsets(lengths: Ints) -> Ints:
    """Where each run starts, and where the last one ends."""
    result = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=result[1:])
    return result


def expand(lengths: Ints) -> tuple[Ints, Ints]:
    """For runs of these lengths, each item's run and its position in that run."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - offsets(lengths)[run]


def places_within(labels: Ints) -> tuple[Ints, Ints]:
    """Each item's place among those with its label, and how many those are."""
    counts, places = np.bincount(labels), np.empty(len(labels), np.int64)
    places[np.argsort(labels, kind="stable")] = expand(counts)[1]
    return places, counts[labels]


def join(items: Iterable[Ints]) -> Ints:
    """Flat concatenation that also takes no arrays at all."""
    return np.concatenate([np.zeros(0, np.int64), *(np.ravel(item) for item in items)])


def matches(keys: Ints, wanted: Ints) -> tuple[Ints, Ints]:
    """All pairs (i, j) with wanted[i] == keys[j], for sorted keys."""
    first = np.searchsorted(keys, wanted, "left")
    which, position = expand(np.searchsorted(keys, wanted, "right") - first)
    return which, first[which] + position


def distinct(values: Ints) -> Ints:
    """The sorted distinct values. Sorting beats NumPy's hash table on large arrays."""
    values = np.sort(values, axis=None)
    return values[np.append(True, values[1:] != values[:-1])] if len(values) else values


def group_rows(columns: Iterable[NDArray[Any]], rows: int) -> tuple[Ints, Ints]:
    """Groups equal rows: one row of each group, and each row's group."""
    key: Ints = np.zeros(rows, np.int64)
    count = min(rows, 1)
    for column in columns:
        if count == rows:
            break
        if column.ndim == 0 or column.strides == (0,):
            continue
        codes, distinct_codes = _codes(column)
        key, count = _codes(key * distinct_codes + codes) if count > 1 else (codes, distinct_codes)
    if count == rows:
        return np.arange(rows), np.arange(rows)
    first = np.empty(count, np.int64)
    first[key[::-1]] = np.arange(rows - 1, -1, -1)
    return first, key


def hashed(keys: NDArray[Any]) -> Hashes:
    """Two independent 64-bit hashes of each key, or of each pair, by SplitMix's finaliser."""
    x = keys.astype(np.uint64) if keys.ndim == 2 else keys.astype(np.uint64)[:, None]
    x = x + np.array([0x9E3779B97F4A7C15, 0xD1B54A32D192ED03], np.uint64)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> np.uint64(31)))


def group_hashes(hashes: Hashes) -> tuple[Ints, Ints]:
    return group_rows(list(hashes.view(np.int64).T), len(hashes))


def split_rows(group: Ints) -> list[Ints]:
    """The rows of each group that has any."""
    if len(group) == 0 or group.min() == group.max():
        return [np.arange(len(group))] if len(group) else []
    order = np.argsort(group, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(group[order])) + 1)


def _codes(column: NDArray[Any]) -> tuple[Ints, int]:
    """Dense codes for a column's values, without a sort if they are small whole numbers."""
    low, high = float(column.min()), float(column.max())
    if high - low <= 4 * len(column) and abs(low) < 2**52:
        whole = column.astype(np.int64)
        if column.dtype.kind != "f" or np.array_equal(whole, column):
            whole -= int(low)
            rank = np.cumsum(np.bincount(whole) > 0) - 1
            return rank[whole], int(rank[-1]) + 1
    values, codes = np.unique(column, return_inverse=True)
    return codes, len(values)
