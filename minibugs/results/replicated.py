"""An observed array beside its replicates."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from minibugs.algebra.indexing import Floats


class Replicated(NamedTuple):
    """One observed array. A censored value stands as one draw from within its range."""

    observed: Floats
    replicates: Floats
    """Some of them, of shape (draw, element)."""
    expected: Floats
    """The mean of all the replicates."""
    is_whole: bool
    coding: Mapping[str, int]
