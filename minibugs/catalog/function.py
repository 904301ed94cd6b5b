"""What an entry of the function catalog holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from minibugs.algebra.views import Value


@dataclass(frozen=True)
class Function:
    """A function of the language: its names, its arguments, and how to build its expression."""

    names: tuple[str, ...]
    arguments: tuple[str, ...]
    """Their names. `m[,]` is a matrix, and `v[]` any array, taken as one vector by column.

    `...` stands for any number of arrays or single numbers, and `x...` for any number of `x`.
    `n[1]` is a single number that is passed as an array.
    """
    about: str
    build: Callable[..., Value]
    ragged: bool = False
    """Whether its vectors may differ in length from row to row."""
    dialect: str | None = None
    """Set if the name means something else in another dialect."""

    def takes(self, count: int) -> bool:
        is_open = bool(self.arguments) and self.arguments[-1].endswith("...")
        return count > 0 if is_open else count == len(self.arguments)

    @property
    def signature(self) -> list[str]:
        return [name.removesuffix("[1]") for name in self.arguments]

    @property
    def is_elementwise(self) -> bool:
        return not any(name == "..." or "[" in name for name in self.arguments)


def define(
    entries: list[Function],
    signature: str,
    about: str,
    build: Callable[..., Value],
    ragged: bool = False,
    dialect: str | None = None,
) -> None:
    """Adds an entry. A signature looks like `name|alias x v[]`."""
    names, *arguments = signature.split()
    aliases = (names,) if names == "||" else tuple(names.split("|"))
    entries.append(Function(aliases, tuple(arguments), about, build, ragged, dialect))
