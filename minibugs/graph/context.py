"""What all the statements of a model are lowered against."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from minibugs.algebra.indexing import Ints
from minibugs.algebra.views import Value
from minibugs.catalog.distribution import Distribution, Mismatch
from minibugs.catalog.distributions import BY_NAME
from minibugs.errors import ModelError, Span
from minibugs.graph.dialect import Dialect
from minibugs.graph.model import Graph


@dataclass
class Context:
    """The graph that is being built, with the dialect and the names that all statements share."""

    graph: Graph
    dialect: Dialect
    origins: dict[str, str] = field(default_factory=dict)
    """For each array in the data, the file that gave it."""
    defined: set[str] = field(default_factory=set)
    """The names on left sides."""
    used: set[str] = field(default_factory=set)
    """The names that some statement reads."""
    childless: set[str] = field(default_factory=set)
    """The random arrays that no other random array depends on."""
    fractional_counts: bool = False
    """Whether observed counts need not be whole, as in WinBUGS."""
    counters: set[str | None] = field(default_factory=set)
    """The counters of all the loops."""
    read: list[Ints] = field(default_factory=list)
    """The cells that the statements so far read."""
    postponed: list[Callable[[], None]] = field(default_factory=list)
    """Work that needs the finished plates."""
    free_variables: list[Ints] = field(default_factory=list)
    """The placeholders for the s of each `H(s) <- ...`, and their like."""
    selectors: list[Ints] = field(default_factory=list)
    """Those of them that stand for the number of the block in a `piecewise`."""
    formulas: dict[Hashable, Callable[[], None]] = field(default_factory=dict)
    """The work of the calls that take formulas of them, which needs all the computed nodes."""
    distributions: Mapping[str, list[Distribution]] = field(default_factory=lambda: BY_NAME)
    """The catalog, with any that the model defines."""
    functions: Mapping[str, Callable[..., Value]] = field(default_factory=dict)
    """Those that the model defines. Each takes the lowering of a call, and the call."""


@contextmanager
def located(span: Span, name: str) -> Iterator[None]:
    """Gives a place in the model to the faults of layers that know none."""
    try:
        yield
    except Mismatch as mismatch:
        raise ModelError(f"in {name}, {mismatch}", span) from None
    except ModelError as error:
        if error.span:
            raise
        raise ModelError(error.message, span, error.hint) from None
