"""The text of an LLVM module as it is being written.

IR is written as text, which is several times faster than through llvmlite's object builder.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Module:
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        """How many doubles one vector holds."""
        self.pieces: dict[Hashable, str] = {}
        self.symbols: dict[Hashable, str] = {}
        self.externals: dict[str, int] = {}
        """Functions of other libraries, with their addresses."""

    def text(self) -> str:
        return "\n".join(self.pieces.values())


class Body:
    """One function's instructions."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.allocations: list[str] = []
        self.lines: list[str] = []
        self.loop_exits: list[str] = []
        self._count = 0
        self._known: dict[str, str] = {}

    def fresh(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def effect(self, instruction: str) -> str:
        name = self.fresh()
        self.lines.append(f"{name} = {instruction}")
        return name

    def pure(self, instruction: str) -> str:
        """An instruction that is written once, however often it is asked for."""
        name = self._known.get(instruction)
        if name is None:
            name = self._known[instruction] = self.effect(instruction)
        return name

    def allocate(self, what: str) -> str:
        name = self.fresh()
        self.allocations.append(f"{name} = alloca {what}")
        return name

    @contextmanager
    def branch(self) -> Iterator[None]:
        """Code that may not run, so that later code cannot reuse its values."""
        count = len(self._known)
        yield
        while len(self._known) > count:
            self._known.popitem()


current: ContextVar[Body] = ContextVar("function being written")
