"""What the planner and the driver of chains ask of an update."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from minibugs.algebra.indexing import Ints
from minibugs.codegen.unit import Compiled, Frame, Memory, Unit


class Window(NamedTuple):
    """A stretch of the burn-in."""

    sweeps: int
    later: int
    """How many windows follow it."""


class Update(ABC):
    """A constructor builds the update's programs, and may add cells. `write` must not."""

    cells: Ints
    """The model's unknowns that it moves."""
    title: str
    cost: float
    """Roughly the instructions of one sweep."""
    parts: Sequence[Update] = ()
    """The updates that it runs."""

    def declare(self, unit: Unit) -> None:
        """Reserves working memory, and writes any functions of its own."""

    @abstractmethod
    def write(self, frame: Frame) -> None:
        """Writes one update of all its cells, as the body of a function."""

    def start(self, code: Compiled, memory: Memory) -> None:
        """Prepares a chain whose unknowns have been set."""

    def before(self, memory: Memory, window: Window) -> None:
        """Turns adaptation on."""

    def log_volume(self, memory: Memory) -> float | None:
        """The log size of the region that it moves in, if it knows that."""
        return None

    def after(self, code: Compiled, memory: Memory, window: Window) -> None:
        """Learns from the window, and turns adaptation off."""
