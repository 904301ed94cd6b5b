"""Finds the row of a plate that breaks a rule of its distribution, and says which rule."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import OPS, Expr, postorder
from minibugs.algebra.indexing import Floats, Mask, join
from minibugs.algebra.schedule import values_at
from minibugs.algebra.store import Kind
from minibugs.algebra.views import Value
from minibugs.errors import ModelError
from minibugs.graph.context import located
from minibugs.graph.model import CUT, Graph, Plate, Site, show
from minibugs.syntax.dependence import names_above
from minibugs.syntax.tree import Call, Expression, Relation

Evaluator = Callable[[Expr, int], Floats]
"""An expression's values in that many rows, with NaN where they are not known."""

_CAUSE = "say where NaN or infinity arose"


class _Condition(NamedTuple):
    holds: Expr
    words: Callable[[int], str]
    hint: str = ""
    argument: int | None = None
    """Which of the distribution's arguments to point at."""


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
            site = graph.sites[int(part.args[2].data.flat[0]) - 1]
            values = np.ravel(part.args[0].data)
            checked = OPS["subscript"].evaluate(values, site.extent, 0)
            raise subscript_error(site, values[np.isnan(checked)][0])


def _cause_of_non_number(graph: Graph, relation: Relation) -> str:
    """Where NaN or infinity arose in the statement, or in the formulas behind it."""
    names: set[str] = set()
    behind = [relation]
    for each in behind if graph.non_finite else ():
        for span, words in graph.non_finite.items():
            if span.source is each.span.source and each.span.start <= span.start < each.span.end:
                return words
        new = each.names_read() - names
        names |= new
        behind += [r for r, _ in graph.definitions if r.target.name in new and not r.stochastic]
    return ""


def require_numbers(graph: Graph, values: Floats) -> None:
    """Refuses NaN from a data block, which would pass for a gap in the data."""
    for relation, cells in graph.definitions:
        for cell in cells[np.isnan(values[cells])][:1]:
            raise ModelError(
                f"{graph.names.element(cell)} is not a number",
                relation.span,
                _cause_of_non_number(graph, relation),
            )


class PlateCheck:
    """The rules of one plate's distribution, tried on its rows, with the words for a broken one."""

    def __init__(self, graph: Graph, plate: Plate, evaluator: Evaluator) -> None:
        self.graph, self.plate, self.law, self.evaluator = graph, plate, plate.law, evaluator

    def fault(self) -> ModelError | None:
        """The first rule that is certainly broken."""
        if self.plate.distribution is CUT:
            return None
        with located(self.plate.relation.value.span, self.plate.distribution.name):
            for condition in (*self._on_parameters(), *self._on_value()):
                if not condition.holds.equals(1):
                    broken = self.evaluator(condition.holds, self.plate.rows) == 0
                    if broken.any():
                        return self._error(int(broken.argmax()), condition)
        return None

    def impossible(self, row: int, infinite: bool = False) -> ModelError:
        """The error for a row whose density is zero, or infinite, though it breaks no rule."""
        what = "an infinite density" if infinite else "probability zero"
        return ModelError(
            f"{self._is(row)}, which has {what} under {self._call(row)}",
            self._statement(row).span,
            "move it off the boundary of the support" if infinite else self._cause(row),
        )

    def _error(self, row: int, condition: _Condition) -> ModelError:
        call, words = self._statement(row), condition.words(row)
        span = (
            call.span
            if condition.argument is None
            else self._argument(condition.argument, row).span
        )
        if condition.hint is not _CAUSE:
            return ModelError(words, span, condition.hint)
        return ModelError(words, span, self._cause(row) or self._infinite_datum(row))

    def _infinite_datum(self, row: int) -> str:
        """One that the statement reads, itself or through formulas."""
        graph, store = self.graph, self.graph.store
        formulas = [r for r, _ in graph.definitions if not r.stochastic]
        read = names_above(self._relation(row).names_read(), formulas)
        for name in sorted(read & graph.given & graph.names.cells.keys()):
            cells = graph.names.cells[name]
            for cell in cells[np.isinf(graph.data_at(cells))][:1]:
                return f"{graph.names.element(int(cell))} is {show(store.low[cell])} in the data"
        return ""

    def _cause(self, row: int) -> str:
        relations = [r for r, cells in self.graph.definitions if self.plate.cells[row, 0] in cells]
        causes = (_cause_of_non_number(self.graph, r) for r in [*relations, self.plate.relation])
        return next(filter(None, causes), "")

    def _relation(self, row: int) -> Relation:
        return self.graph.definition(int(self.plate.cells[row, 0])) or self.plate.relation

    def _statement(self, row: int) -> Call:
        relation = self._relation(row)
        assert isinstance(relation.value, Call)
        return relation.value

    def _is_as_written(self, row: int) -> bool:
        """Whether the law has the distribution and the order of arguments of its statement."""
        call = self._statement(row)
        return not call.keywords and call.name in self.plate.distribution.names

    def _argument(self, position: int, row: int) -> Expression:
        call, entry = self._statement(row), self.plate.distribution
        if not self._is_as_written(row) or len(call.arguments) < len(entry.written):
            return call
        return call.arguments[position - len(entry.parameters) + len(entry.written)]

    def _name(self, row: int) -> str:
        if self.graph.names.array_of(int(self.plate.cells[row, 0])) is None:
            return self.plate.relation.target.span.text
        return self.graph.names.block(self.plate.cells[row])

    def _shown(self, value: Value, row: int) -> str:
        if isinstance(value, Expr):
            return show(self.evaluator(value, self.plate.rows)[row])
        length = int(value.length.column(value.rows)[row])
        items = [self._shown(value.item(k), row) for k in range(min(length, 9))]
        return f"c({', '.join(items)}{', ...' if length > 9 else ''})" if length != 1 else items[0]

    def _is(self, row: int) -> str:
        return f"{self._name(row)} is {self._described(self.plate.value(), row)}"

    def _described(self, value: Value, row: int) -> str:
        shown = self._shown(value, row)
        return "not a number" if shown == "NA" else shown

    def _call(self, row: int) -> str:
        call = self._statement(row)
        if not self._is_as_written(row):
            return call.span.text
        unwritten = len(self.law.parameters) - len(self.plate.distribution.written)
        shown = [self._shown(value, row) for value in self.law.parameters[unwritten:]]
        if len(shown) == len(call.arguments):
            shown = [
                a.span.text if "NA" in s else s for s, a in zip(shown, call.arguments, strict=True)
            ]
        return f"{call.name}({', '.join(shown)})"

    def _on_parameters(self) -> Iterator[_Condition]:
        law, entry = self.law, self.plate.distribution
        for k, (own, value) in enumerate(zip(law.rules(), law.parameters, strict=True)):
            if isinstance(value, Expr) and self._needs_finite(value):
                words = partial(self._bad_parameter, k, "a finite number")
                yield _Condition(abs(value) < np.inf, words, _CAUSE, k)
            words = partial(self._bad_parameter, k, own.wording)
            hint = entry.advice.get(entry.parameters[k].name, "")
            yield _Condition(own.holds(value), words, hint, k)
        if rule := entry.joint_rule:
            yield _Condition(rule.holds(*law.parameters), partial(self._bad_together, rule.wording))
        if law.is_bounded:
            low, high = law.bounds()
            has_room = low <= high if law.space.discrete else low < high
            yield _Condition(has_room, self._no_room, "check the bounds, and their order")

    def _needs_finite(self, value: Expr) -> bool:
        entry = self.plate.distribution
        return not value.facts.finite and entry.proper and not entry.function

    def _on_value(self) -> Iterator[_Condition]:
        law, entry, x = self.law, self.plate.distribution, self.plate.value()
        if isinstance(x, Expr) and self._needs_finite(x):
            yield _Condition(abs(x) < np.inf, partial(self._must_be, "a finite number"), _CAUSE)
        hint = entry.value_advice
        lenient = "correct the data; WinBUGS allows fractions here, and so does --dialect bugs"
        yield _Condition(
            law.is_whole(x),
            partial(self._must_be, "a whole number"),
            lenient if entry.may_be_fractional else hint,
        )
        yield _Condition(law.is_within_bounds(x), self._out_of_range, hint)
        if isinstance(x, Expr) and self.plate.observed:
            low, high = law.bounds()
            if not (low.is_constant and high.is_constant):
                is_reachable = (x >= low.facts.low) & (x <= high.facts.high)
                yield _Condition(is_reachable, self._out_of_range, hint)
        if rule := entry.value_rule:
            yield _Condition(
                rule.holds(x, *law.parameters), partial(self._must_be, rule.wording), hint
            )

    def _bad_together(self, wording: str, row: int) -> str:
        return f"for {self._name(row)}, the arguments of {self._call(row)} must be {wording}"

    def _no_room(self, row: int) -> str:
        return f"{self._name(row)} has no possible value: it must be {self._range(row)}"

    def _out_of_range(self, row: int) -> str:
        return self._must_be(self._range(row), row)

    def _must_be(self, wording: str, row: int) -> str:
        return f"{self._is(row)}, but under {self._call(row)} it must be {wording}"

    def _range(self, row: int) -> str:
        lower, upper = self.law.bounds()
        low, high = self._bound(lower, "lower", row), self._bound(upper, "upper", row)
        if high == "inf":
            words = f"{low} or more"
        else:
            words = f"at most {high}" if low == "-inf" else f"from {low} to {high}"
        x = self.plate.value()
        value = self.evaluator(x, self.plate.rows)[row] if isinstance(x, Expr) else np.nan
        most, least = upper.facts.high, lower.facts.low
        if self._is_unknown(upper, row) and (value > most or least >= most):
            words += f", and {high} is at most {show(most)}"
        if self._is_unknown(lower, row) and (value < least or least >= most):
            words += f", and {low} is at least {show(least)}"
        return words

    def _is_unknown(self, expr: Expr, row: int) -> bool:
        return bool(np.isnan(self.evaluator(expr, self.plate.rows)[row]))

    def _bound(self, bound: Expr, side: str, row: int) -> str:
        """Its value or, where unknowns decide it, the text that the model has for it."""
        if not self._is_unknown(bound, row):
            return self._shown(bound, row)
        texts = []
        if self._is_as_written(row):
            support = self.law.support()[0 if side == "lower" else 1]
            places = [k for k, value in enumerate(self.law.parameters) if value is support]
            texts += [self._argument(k, row).span.text for k in places[:1]]
        limits = (getattr(bounds, side) for bounds in self._relation(row).bounds)
        texts += [limit.span.text for limit in limits if limit]
        if len(texts) > 1:
            return f"{'max' if side == 'lower' else 'min'}({', '.join(texts)})"
        return texts[0] if texts else f"its {side} bound"

    def _bad_parameter(self, position: int, wording: str, row: int) -> str:
        shown = self._described(self.law.parameters[position], row)
        argument = self._argument(position, row)
        text = shown if argument is self._statement(row) else argument.span.text
        return (
            f"for {self._name(row)}, argument {self.plate.distribution.parameters[position].name} "
            f"of {self._statement(row).name} must be {wording}, "
            f"but {'it' if text == shown else text} is {shown}"
        )


def check_data(graph: Graph) -> None:
    """Refuses what is wrong whatever the unknowns are."""

    def known(expr: Expr, rows: int) -> Floats:
        return graph.store.known([expr], rows)[0]

    for plate in graph.plates:
        check_subscripts(graph, plate.law.scalars())
        if fault := PlateCheck(graph, plate, known).fault():
            raise fault
        law = plate.law
        if law.is_bounded or not law.distribution.normalised:
            with located(plate.relation.value.span, law.distribution.name):
                law.require_summable()
        if law.fractional and PlateCheck(graph, _strict(plate), known).fault():
            name = plate.relation.target.name
            graph.note(
                plate.relation.span, f"{name} has counts that are not whole, as WinBUGS allows"
            )


def _strict(plate: Plate) -> Plate:
    return replace(plate, law=replace(plate.law, fractional=False))


def note_unused_observations(graph: Graph, read: Mask) -> None:
    """A loop that stops short of the data drops observations without any other sign."""
    used = read | graph.store.mask(join(cells for _, cells in graph.definitions))
    statements = {r.target.name: r for r, _ in reversed(graph.definitions) if r.stochastic}
    for name in sorted(graph.given & statements.keys()):
        cells = graph.names.cells[name]
        if used[cells].all():
            continue
        reached = tuple(slice(axis.max(initial=-1) + 1) for axis in np.nonzero(used[cells]))
        spare = graph.store.kind[cells] != Kind.UNDEFINED
        graph.unused_count += int((spare & ~used[cells]).sum())
        spare[reached] = False
        if spare.any() and used[cells].any():
            graph.note(
                statements[name].target.span,
                f"the data give {graph.names.block(cells.ravel())}, but the model uses nothing "
                f"past {graph.names.element(int(cells[reached].max()))}",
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
            infinite = density[row] == np.inf
            return check.fault() or check.impossible(0, infinite)
    return None
