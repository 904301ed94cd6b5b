"""Finds the row of a plate that breaks a rule of its distribution, and says which rule."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr, postorder
from minibugs.algebra.indexing import Floats
from minibugs.algebra.schedule import values_at
from minibugs.algebra.views import Value
from minibugs.catalog import discrete
from minibugs.catalog.continuous import NORMAL
from minibugs.errors import ModelError
from minibugs.graph.lowering import located
from minibugs.graph.model import CUT, Graph, Plate, Site, show
from minibugs.syntax.tree import Call

Evaluator = Callable[[Expr, int], Floats]
"""An expression's values in that many rows, with NaN where they are not known."""

_HINTS = {
    (discrete.BINOMIAL, "p"): "dbin takes the probability first: dbin(p, n)",
    (NORMAL, "tau"): "the second argument of dnorm is the precision, 1 / variance",
    (discrete.CATEGORICAL, None): "the states of dcat are numbered from 1; for 0 and 1 use dbern",
    (discrete.BERNOULLI, None): "code the outcomes as 0 and 1, or use dcat or dbin",
}


class _Condition(NamedTuple):
    holds: Expr
    words: Callable[[int], str]
    hint: str


def subscript_error(site: Site, value: float) -> ModelError:
    return ModelError(
        f"this subscript of {site.array} must run from 1 to {site.extent}, but "
        f"{site.span.text} can be {show(value)}",
        site.span,
        f"restrict the distribution behind {site.span.text}, or give {site.array} more elements",
    )


def check_subscripts(graph: Graph, exprs: list[Expr]) -> None:
    """Refuses a subscript that seemed random, but turned out to be fixed and wrong."""
    for part in postorder(exprs):
        if part.op == "subscript" and part.args[0].is_constant:
            site, values = (
                graph.sites[int(part.args[2].data.flat[0]) - 1],
                np.ravel(part.args[0].data),
            )
            raise subscript_error(site, values[~np.isin(values, np.arange(1, site.extent + 1))][0])


class PlateCheck:
    def __init__(self, graph: Graph, plate: Plate, evaluator: Evaluator) -> None:
        self.graph, self.plate, self.law, self.evaluator = graph, plate, plate.law, evaluator

    def fault(self, fractional_counts: bool = False) -> ModelError | None:
        """The first rule that is certainly broken. Unknowns' bounds are checked, not their values."""
        if self.plate.distribution is CUT:
            return None
        with located(self.plate.relation.span, self.plate.distribution.name):
            for condition in self._conditions(fractional_counts):
                if not condition.holds.equals(1):
                    broken = self.evaluator(condition.holds, self.plate.rows) == 0
                    if broken.any():
                        return self._error(int(broken.argmax()), condition.words, condition.hint)
        return None

    def impossible(self, row: int, infinite: bool = False) -> ModelError:
        """The error for a row whose density is zero, or infinite, though it breaks no rule."""
        what = "an infinite density" if infinite else "probability zero"
        return self._error(
            row,
            lambda row: f"{self._is(row)}, which has {what} under {self._call(row)}",
            "move it off the boundary of the support" * infinite,
        )

    def _error(self, row: int, words: Callable[[int], str], hint: str) -> ModelError:
        return ModelError(words(row), self._statement(row).span, hint)

    def _statement(self, row: int) -> Call:
        relation = self.graph.definition(int(self.plate.cells[row, 0])) or self.plate.relation
        assert isinstance(relation.value, Call)
        return relation.value

    def _name(self, row: int) -> str:
        return self.graph.names.block(self.plate.cells[row])

    def _shown(self, value: Value, row: int) -> str:
        if isinstance(value, Expr):
            return show(self.evaluator(value, self.plate.rows)[row])
        length = int(value.length.column(value.rows)[row])
        items = [self._shown(value.item(k), row) for k in range(min(length, 9))]
        return f"({', '.join(items)}{', ...' * (length > 9)})"

    def _is(self, row: int) -> str:
        return f"{self._name(row)} is {self._shown(self.plate.value(), row)}"

    def _call(self, row: int) -> str:
        call = self._statement(row)
        shown = [self._shown(value, row) for value in self.law.parameters]
        if len(shown) == len(call.arguments):
            shown = [
                a.span.text if "NA" in s else s for s, a in zip(shown, call.arguments, strict=True)
            ]
        return f"{call.name}({', '.join(shown)})"

    def _conditions(self, fractional_counts: bool) -> Iterator[_Condition]:
        law, entry, x = self.law, self.plate.distribution, self.plate.value()
        for k, (parameter, value) in enumerate(zip(entry.parameters, law.parameters, strict=True)):
            holds = parameter.rule.holds(value)
            if isinstance(value, Expr) and value.is_constant and not value.facts.finite:
                holds &= abs(value) < np.inf if entry.proper and not entry.function else 1
            hint = _HINTS.get((entry, parameter.name), "")
            yield _Condition(holds, lambda row, k=k: self._bad_parameter(k, row), hint)  # type: ignore[misc]
        if rule := entry.joint_rule:
            yield _Condition(
                rule.holds(*law.parameters),
                lambda row: (
                    f"for {self._name(row)}, the arguments of {self._call(row)} must be {rule.wording}"
                ),
                "",
            )
        low, high = law.bounds()
        if law.is_bounded:
            yield _Condition(
                low <= high if law.space.discrete else low < high,
                lambda row: (
                    f"{self._name(row)} has no possible value: it must be {self._range(row)}"
                ),
                "check the order of the bounds",
            )
        if not (fractional_counts and entry in (discrete.POISSON, discrete.BINOMIAL)):
            hint = _HINTS.get((entry, None), "")
            if entry in (discrete.POISSON, discrete.BINOMIAL):
                hint = "correct the data; WinBUGS allows fractions here, and so does --dialect bugs"
            yield _Condition(law.is_whole(x), lambda row: self._must_be(row, "whole"), hint)
        yield _Condition(
            law.is_within_bounds(x),
            lambda row: self._must_be(row, self._range(row)),
            _HINTS.get((entry, None), "correct the data, or choose a distribution that allows it"),
        )
        if value_rule := entry.value_rule:
            holds = value_rule.holds(x, *law.parameters)
            yield _Condition(holds, lambda row: self._must_be(row, value_rule.wording), "")

    def _must_be(self, row: int, wording: str) -> str:
        return f"{self._is(row)}, but under {self._call(row)} it must be {wording}"

    def _range(self, row: int) -> str:
        low, high = (self._shown(bound, row) for bound in self.law.bounds())
        if high in ("inf", "NA"):
            return f"{low} or more"
        return f"at most {high}" if low in ("-inf", "NA") else f"from {low} to {high}"

    def _bad_parameter(self, position: int, row: int) -> str:
        parameter, call = self.plate.distribution.parameters[position], self._statement(row)
        text = call.arguments[min(position, len(call.arguments) - 1)].span.text
        shown = self._shown(self.law.parameters[position], row)
        found = f"it is {shown}" if text == shown else f"{text} is {shown}"
        return (
            f"for {self._name(row)}, argument {parameter.name} of {call.name} must be "
            f"{parameter.rule.wording}, but {found}"
        )


def check_data(graph: Graph, fractional_counts: bool) -> None:
    """Refuses what is wrong whatever the unknowns are."""

    def known(expr: Expr, rows: int) -> Floats:
        return graph.store.known([expr], rows)[0]

    for plate in graph.plates:
        check_subscripts(graph, plate.law.scalars())
        if fault := PlateCheck(graph, plate, known).fault(fractional_counts):
            raise fault
        if (
            fractional_counts
            and plate.observed
            and (known(plate.law.is_whole(plate.value()), plate.rows) == 0).any()
        ):
            graph.notes.append(
                f"{plate.relation.target.name} has counts that are not whole, as WinBUGS allows"
            )


def fault_at(
    graph: Graph, state: Floats, plates: Sequence[Plate] | None = None, every_row: bool = False
) -> ModelError | None:
    """What makes a state impossible."""
    store = graph.store

    def evaluator(expr: Expr, rows: int) -> Floats:
        return values_at(store, [expr], rows, state)[0]

    for plate in graph.plates if plates is None else plates:
        density = evaluator(plate.log_density(), plate.rows)
        valued = every_row | ~np.isnan(state[0, plate.cells]).any(axis=1)
        for row in np.flatnonzero(~np.isfinite(density) & valued)[:1]:
            check = PlateCheck(graph, plate.take(np.array([row])), evaluator)
            return check.fault(fractional_counts=True) or check.impossible(
                0, density[row] == np.inf
            )
    return None
