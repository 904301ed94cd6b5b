"""What a caller chooses about sampling, and what it is told about it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

USUAL_TIME_LIMIT = 600.0
"""Seconds, so that a run which cannot converge still ends with a report."""


class Strategy(StrEnum):
    """The kinds of plan."""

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
    TEMPERED = "tempered"
    """Parallel tempering, with NUTS and slice sampling at each temperature."""
    SLICE = "slice"
    """Single-site updates that know no conjugacy."""


class Progress(NamedTuple):
    phase: str
    fraction: float
    seconds_left: float | None
    rhat: float | None
    ess: float | None


class Event(NamedTuple):
    """Something that a run did."""

    kind: str
    """search, warm-up, pilot, switch, restart or sample."""
    plan: str
    seconds: float
    sweeps: int
    """Of each chain."""
    detail: str = ""


@dataclass(frozen=True)
class Settings:
    """The options of a run, once they have been checked."""

    chains: int = 4
    burnin: int | None = None
    draws: int | None = None
    """With None, the run goes on until it has converged."""
    thin: int = 1
    max_time: float | None = None
    strategy: Strategy | None = None
    """With None, the run chooses its plan, and may change it."""
    one_of_many: bool = False
    """Whether other fits share the cores: then it uses no threads, and makes no spare draws."""
    progress: Callable[[Progress], None] | None = None

    @property
    def time_limit(self) -> float:
        """Seconds. A run of fixed length has no limit unless it is given one."""
        return self.max_time or (USUAL_TIME_LIMIT if self.draws is None else float("inf"))
