"""Entries by name. The rarer ones are loaded only when a name is not among the common ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Protocol, TypeVar


class Named(Protocol):
    @property
    def names(self) -> tuple[str, ...]: ...


Entry = TypeVar("Entry", bound=Named)


def _by_name(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    found: dict[str, list[Entry]] = {}
    for entry in dict.fromkeys(entries):
        for name in entry.names:
            found.setdefault(name, []).append(entry)
    return found


class Index(Mapping[str, list[Entry]]):
    """Most names have one entry. Others have several, for different arguments or dialects."""

    def __init__(self, common: list[Entry], load_rarer: Callable[[], list[Entry]]) -> None:
        self._common, self._load_rarer = common, load_rarer
        self.common = _by_name(common)

    @cached_property
    def entries(self) -> list[Entry]:
        return list(dict.fromkeys([*self._common, *self._load_rarer()]))

    @cached_property
    def complete(self) -> dict[str, list[Entry]]:
        """With the rarer forms of the common names too."""
        return _by_name(self.entries)

    def __getitem__(self, name: str) -> list[Entry]:
        return self.common.get(name) or self.complete[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.complete)

    def __len__(self) -> int:
        return len(self.complete)
