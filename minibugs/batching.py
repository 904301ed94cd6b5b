"""Cuts work on a large table into batches, so that its temporary arrays stay small."""

from __future__ import annotations

from collections.abc import Iterator

SMALL_BATCH = 100_000
"""Values. NumPy is fastest on arrays that stay in the processor's cache."""
CALL_BATCH = 400_000
"""Outputs of machine code: enough to repay a call of it, in a few megabytes."""


def slices(count: int, width: int, most_values: int = SMALL_BATCH) -> Iterator[slice]:
    """Of `count` items with `width` values each. A batch has one item at least."""
    size = 1 + most_values // width
    return (slice(first, first + size) for first in range(0, count, size))
