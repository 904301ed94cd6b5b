"""Named arrays, and how those of several files come together."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from minibugs.errors import DataError, Span
from minibugs.limits import MAX_ELEMENTS

Floats = NDArray[np.float64]
Dialect = Literal["bugs", "jags"]

_MAX_RANK = 32
"""NumPy's broadcasting takes no more axes."""


@dataclass(frozen=True, eq=False)
class DataVariable:
    """An array with NaN for a gap. With `labels`, its values are codes 1..K into them."""

    values: Floats
    labels: tuple[str, ...] | None = None
    origin: str = "data"
    is_ordered: bool = False
    """Whether the order of the labels was declared, and is not merely alphabetical."""
    is_factor: bool = False
    """Whether it is an R factor, which JAGS takes for its codes."""
    unless_labels: DataError | None = None
    """For classes such as 0, 1, 2, 3+: the error to raise if they are not used as labels alone."""


@dataclass
class Dataset:
    """Variables, what their format shows, and what to tell the user."""

    variables: dict[str, DataVariable] = field(default_factory=dict)
    dialect: Dialect | None = None
    """Set only if no program of the other dialect could have read the file."""
    notes: list[str] = field(default_factory=list)
    is_bugs_readable: bool = False
    """Whether WinBUGS could have read it, as it can a plain list that R may have written too."""


Loaders = dict[str, Callable[[], DataVariable]]
"""Variables yet to be converted, so that a fault in one that is never used can be passed over."""


def check_size(name: str, shape: Sequence[float], span: Span | None = None) -> None:
    """Refuse an array that is past the limits, before memory is set aside for it."""
    if len(shape) > _MAX_RANK:
        raise DataError(f"{name} has more dimensions than the limit of {_MAX_RANK}", span)
    if math.prod(max(extent, 1) for extent in shape) > MAX_ELEMENTS:
        raise DataError(f"{name} has more elements than the limit of {MAX_ELEMENTS:,}", span)


def merge(datasets: Sequence[Dataset], dialect: Dialect | None = None) -> Dataset:
    """Join pieces of an array that do not overlap, as WinBUGS does; else the later variable wins.

    JAGS never joins, so a dataset for it, by `dialect` or else by its format, always wins.
    """
    dialects = {dataset.dialect for dataset in datasets} - {None}
    merged = Dataset(dialect=next(iter(dialects)) if len(dialects) == 1 else None)
    merged.is_bugs_readable = "jags" not in dialects and any(d.is_bugs_readable for d in datasets)
    for dataset in datasets:
        merged.notes += dataset.notes
        may_join = dataset.dialect == "bugs" or (dialect or dataset.dialect) != "jags"
        for name, new in dataset.variables.items():
            old = merged.variables.get(name)
            if old is None:
                merged.variables[name] = new
            elif may_join and (joined := _join(name, old, new)):
                merged.variables[name] = joined
            elif old.labels != new.labels or not np.array_equal(old.values, new.values, True):
                merged.variables[name] = new
                merged.notes.append(f"{name} from {new.origin} replaces {name} from {old.origin}")
    return merged


def _join(name: str, old: DataVariable, new: DataVariable) -> DataVariable | None:
    """Both pieces as one array, if no element has a value in both."""
    if old.values.ndim != new.values.ndim or bool(old.labels) != bool(new.labels):
        return None
    common = tuple(map(slice, map(min, old.values.shape, new.values.shape)))
    if np.any(~np.isnan(old.values[common]) & ~np.isnan(new.values[common])):
        return None
    shape = tuple(map(max, old.values.shape, new.values.shape))
    check_size(name, shape)
    labels = old.labels
    if old.labels and new.labels and old.labels != new.labels:
        labels = tuple(sorted({*old.labels, *new.labels}, key=label_order))
    values = np.full(shape, np.nan)
    for piece in (old, new):
        given = piece.values
        if labels and piece.labels:
            given = recode(given, [labels.index(label) + 1 for label in piece.labels])
        corner = tuple(map(slice, given.shape))
        values[corner] = np.fmax(values[corner], given)  # fmax prefers a number to NaN
    return DataVariable(values, labels, f"{old.origin} and {new.origin}")


def label_order(label: str) -> tuple[str, str]:
    """The key that sorts labels: alphabetical, whatever the letter case."""
    return label.casefold(), label


def recode(codes: Floats, values: Sequence[float]) -> Floats:
    """Put `values[k - 1]` in the place of each code k, and keep the gaps."""
    return np.asarray(np.array([np.nan, *values])[np.fmax(codes, 0).astype(np.intp)])
