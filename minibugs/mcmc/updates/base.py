"""The protocol between an update and whatever plans, compiles and runs it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from minibugs.algebra.indexing import NO_CELLS, Ints
from minibugs.codegen.unit import Frame, Header, Memory, Table, Unit
from minibugs.jit.values import Value


class Window(NamedTuple):
    """A stretch of the warm-up, at whose end the updates learn."""

    sweeps: int
    later: int
    """How many windows follow it."""
    is_rough: bool = False
    """Whether cheap sweeps matter more than good ones, in it and after it, as for a scout."""


class Update(ABC):
    """A Markov transition of some unknowns, which leaves their conditional distribution invariant.

    It reads and writes the unknowns' own cells, so any updates can follow one another. A
    constructor builds the update's programs, and may add cells; nothing later does.
    """

    cells: Ints
    """The model's unknowns that it moves."""
    title: str
    """What `explain` calls it."""
    sampler = "gibbs"
    """The method's name, as a paper would give it."""
    cost: float
    """Roughly the instructions of a typical sweep. It adds any difference to `Header.WORK`."""
    parts: Sequence[Update] = ()
    """The updates that it runs."""
    tuning: Ints = NO_CELLS
    """The addresses of all that it learns in the warm-up."""
    carried: Ints = NO_CELLS
    """Those of whatever else it carries from one sweep to the next."""
    recorded: Ints = NO_CELLS
    """Those that it wants in the draws of a window, after the unknowns."""
    needs_no_start = False
    """Whether it draws possible values for its cells, whatever those held."""
    crosses_modes = False
    """Whether it carries its cells between any modes that each has, so that none are looked for."""
    learns_from_draws = False
    """Whether `end_window` needs the window's draws, and so the warm-up many windows."""

    def walk(self) -> Iterator[Update]:
        """Itself, and all the updates within it."""
        yield self
        for part in self.parts:
            yield from part.walk()

    def declare(self, unit: Unit) -> None:
        """Reserves working memory, and writes any functions of its own."""
        for part in self.parts:
            part.declare(unit)

    @abstractmethod
    def write(self, frame: Frame) -> None:
        """Writes one update of all its cells, as the body of a function."""

    def start(self, memory: Memory) -> None:
        """Sets the tuning that a chain begins with, once its unknowns have values."""
        for part in self.parts:
            part.start(memory)

    def begin_window(self, memory: Memory, window: Window) -> None:
        """Turns adaptation on."""
        for part in self.parts:
            part.begin_window(memory, window)

    def end_window(
        self, memories: Sequence[Memory], draws: Sequence[Table], window: Window
    ) -> None:
        """Gives the chains one tuning, learned from them all, and turns adaptation off.

        It may overwrite their unknowns, which are put back afterwards.
        """
        for part in self.parts:
            part.end_window(memories, draws, window)

    def wants_check(self, memories: Sequence[Memory]) -> bool:
        """After the warm-up, whether it needs some more sweeps to check its tuning on."""
        return False

    def is_stalled(self, memory: Memory) -> bool:
        """Whether its tuning shows that it can hardly move, however long it runs."""
        return False

    def log_volume(self, memory: Memory) -> float | None:
        """The log of the product of the sds along the axes of its cells' distribution, if known."""
        return None

    def unproven_volume(self, memory: Memory, states: Table) -> float:
        """How much of its `log_volume` these draws do not bear out."""
        return 0.0

    def problems(self, memories: Sequence[Memory]) -> list[str]:
        """Any reasons, known only to this update, not to trust the draws."""
        return []


def function_of(update: Update, unit: Unit) -> Value:
    """The update as a function, which is written once however often it is called."""
    if update not in unit.functions:
        unit.functions[update] = unit.define(lambda frame, _: update.write(frame))
    return unit.functions[update]


def write_each(frame: Frame, updates: Sequence[Update]) -> None:
    """One after another. Only a lone update finds the memory as its last sweep left it."""
    for update in updates:
        if len(updates) > 1:
            frame.memory[Header.IS_CURRENT] = 0.0
        frame.call(function_of(update, frame.unit))
