"""What a caller chooses about sampling, and what it is told meanwhile."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class Strategy(StrEnum):
    CONJUGATE = "conjugate"
    """Conjugate and joint normal draws, with slice sampling for what is left."""
    GRADIENT = "gradient"
    """Sums and integrates out what it can, and moves the rest by NUTS."""
    GUARDED = "guarded"
    """The same, but unknowns that pass through step() or the like are slice sampled."""
    CENTRED = "centred"
    """The same as GRADIENT, with every unknown in the form that the model gives it."""
    CAREFUL = "careful"
    """NUTS with short steps, and a slice sweep after each trajectory."""
    SLICE = "slice"
    """Single-site updates that know no conjugacy."""


@dataclass(frozen=True)
class Settings:
    chains: int = 4
    burnin: int | None = None
    draws: int | None = None
    thin: int = 1
    max_time: float = 600.0
    strategy: Strategy | None = None
    thorough: bool = True
    """If not, as for one of many fits: no threads, no scouts, and no more draws than are needed."""


class Progress(NamedTuple):
    phase: str
    fraction: float
    seconds_left: float | None
    rhat: float | None
    ess: float | None
