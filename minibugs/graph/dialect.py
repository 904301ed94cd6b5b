"""The few constructs that mean one thing in WinBUGS and another in JAGS or NIMBLE."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from minibugs.algebra.views import View
from minibugs.errors import ModelError, Span
from minibugs.syntax.tree import Call, Program

TITLES = {"bugs": "WinBUGS", "jags": "JAGS"}
"""The dialects that a model is tried in. NIMBLE's must be chosen, or named by nimbleCode."""
_NIMBLE_CALLS = {"dconstraint", "dCRP", "dcar_normal", "dcar_proper", "dlkj_corr_cholesky"}
_NIMBLE_CALLS |= {"dhalfflat", "dinvgamma", "dinvwish", "dmvt", "iprobit", "chol"}
_EXCLUSIVE_CALLS = {
    "bugs": {"dflat", "dloglik", "cut", "ranked", "car.normal", "car.l1", "car.proper"}
    | {"integral", "solution"},
    "jags": {"dinterval", "dround", "dsum", "ifelse", "length", "dim", "rep", "c", "%*%"},
}


def marks_of_text(program: Program) -> set[str]:
    """The dialects of which the model uses something that the other lacks."""
    relations = [*program.relations, *program.data_relations]
    calls = {part.name for r in relations for part in r.expressions() if isinstance(part, Call)}
    calls -= {definition.name for definition in program.definitions}
    exclusive = {**_EXCLUSIVE_CALLS, "nimble": _NIMBLE_CALLS}
    return program.marks | {name for name, own in exclusive.items() if own & calls}


@dataclass
class Dialect:
    """One reading of a model, and a record of what it decided."""

    name: str
    has_signs_of_nimble: bool = False
    """Whether the text has what only NIMBLE has, such as named arguments, and no option decides.

    Any model may use those, so they decide nothing, but NIMBLE's reading cannot be ruled out.
    """
    consulted: list[Span] = field(default_factory=list)
    marks: set[str] = field(default_factory=set)
    """As from `marks_of_text`, for what shows only as the graph is built."""
    _outcomes: dict[Span, list[ArrayLike]] = field(default_factory=dict)
    _signs: list[tuple[Span, View]] = field(default_factory=list)

    @property
    def may_be_nimble(self) -> bool:
        return self.name == "nimble" or self.has_signs_of_nimble

    def is_jags(self, span: Span) -> bool:
        """NIMBLE sides with JAGS wherever that differs from WinBUGS."""
        if span not in self.consulted:
            self.consulted.append(span)
        return self.name != "bugs"

    def record(self, span: Span, *outcome: ArrayLike) -> None:
        self._outcomes.setdefault(span, []).extend(outcome)

    def record_sign(self, span: Span, argument: View) -> None:
        """Notes an argument for which the dialects agree unless it is a negative fraction."""
        self._signs.append((span, argument))

    def first_difference(self, other: Dialect) -> Span | None:
        for span, outcome in self._outcomes.items():
            theirs = other._outcomes.get(span, [])
            if len(theirs) != len(outcome) or not all(map(np.array_equal, outcome, theirs)):
                return span
        for span, view in self._signs:
            if ((view.store.low[view.cell_sets] < 0) & ~view.store.is_whole(view.cell_sets)).any():
                return span
        return None

    def surprises(self) -> Iterator[tuple[Span, str]]:
        """What this reading takes as JAGS does, where many expect otherwise, with words for it."""
        for span in self._outcomes if self.name == "jags" else ():
            if _is_bounds(span):
                yield span, f"{span.text} is read as in JAGS, where it means T(,)"
            elif _is_range(span):
                yield span, f"{span.text} is read as in JAGS, where the colon binds first"


def _is_bounds(span: Span) -> bool:
    return bool(re.match(r"I ?\(", span.text))


def _is_range(span: Span) -> bool:
    return ":" in span.text and not re.fullmatch(r"([\w.]+hyper|trunc) ?\(.*\)", span.text)


def ambiguity(span: Span) -> ModelError:
    hint = "choose with --dialect bugs or --dialect jags"
    if _is_bounds(span):
        readings = "WinBUGS only restricts the value, and JAGS also renormalises the density"
        hint = f"write C(,) or T(,) in its place, or {hint}"
    elif _is_range(span):
        readings = "WinBUGS reads 1:N+1 as 1:(N+1), and JAGS as (1:N)+1"
        hint = f"add the brackets, or {hint}"
    elif span.text.startswith("trunc"):
        readings = "WinBUGS rounds a negative number down, and JAGS towards zero"
    else:
        readings = "WinBUGS reads dhyper(n, m, N, psi), and JAGS dhyper(n1, n2, m1, psi)"
    return ModelError(
        f"{span.text} has two valid readings, and nothing shows which is meant: {readings}",
        span,
        hint,
    )
