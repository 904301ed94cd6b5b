"""The few constructs that mean one thing in JAGS and another in WinBUGS."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.algebra.store import Store
from minibugs.algebra.views import Value, as_view
from minibugs.errors import ModelError, Span
from minibugs.syntax.tree import Call, Program

TITLES = {"bugs": "WinBUGS", "jags": "JAGS"}
_EXCLUSIVE_CALLS = {
    "bugs": {"dflat", "dloglik", "cut", "ranked", "car.normal", "car.l1", "car.proper"},
    "jags": {"dinterval", "dround", "dsum", "ifelse", "length", "dim", "rep", "c", "%*%"},
}


def dialect_of_text(program: Program) -> str | None:
    """The dialect, if the model uses what only one of them has."""
    relations = [*program.relations, *program.data_relations]
    calls = {part.name for r in relations for part in r.expressions() if isinstance(part, Call)}
    marks = program.marks | {name for name, own in _EXCLUSIVE_CALLS.items() if own & calls}
    return next(iter(marks)) if len(marks) == 1 else None


@dataclass
class Dialect:
    """One reading of a model, and a record of what it decided."""

    name: str
    store: Store
    consulted: Span | None = None
    decisions: dict[Span, list[Floats]] = field(default_factory=dict)
    _signs: list[tuple[Span, Ints]] = field(default_factory=list)

    def is_jags(self, span: Span) -> bool:
        self.consulted = self.consulted or span
        return self.name == "jags"

    def record(self, span: Span, *outcome: Floats) -> None:
        self.decisions[span] = list(outcome)

    def record_sign(self, span: Span, argument: Value, rows: int) -> None:
        """Notes an argument for which the dialects agree unless it is negative."""
        self._signs.append((span, as_view(self.store, argument, rows).menus))

    def first_difference(self, other: Dialect) -> Span | None:
        for span, outcome in self.decisions.items():
            theirs = other.decisions.get(span, [])
            if len(theirs) != len(outcome) or not all(map(np.array_equal, outcome, theirs)):
                return span
        facts = ((span, self.store.facts(cells)) for span, cells in self._signs)
        return next((span for span, known in facts if known.low < 0 and not known.whole), None)


def ambiguity(span: Span) -> ModelError:
    if span.text.startswith("trunc"):
        readings = "WinBUGS rounds a negative number down, and JAGS towards zero"
    elif span.text.startswith("dhyper"):
        readings = "WinBUGS reads dhyper(n, m, N, psi), and JAGS dhyper(n1, n2, m1, psi)"
    else:
        readings = (
            "WinBUGS reads 1:N+1 as 1:(N+1), and JAGS as (1:N)+1, so brackets would settle it"
        )
    return ModelError(
        f"{span.text} has two valid readings, and nothing shows which is meant: {readings}",
        span,
        "choose with --dialect bugs or --dialect jags",
    )
