"""Lowers an expression as the kind of operand that its place needs: scalar, array or fixed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from minibugs.algebra.expr import ZERO, Expr
from minibugs.algebra.indexing import Floats, Ints
from minibugs.algebra.ops import WHOLE_TOLERANCE
from minibugs.algebra.store import Store
from minibugs.algebra.views import Split, Value, View, as_view, concatenate
from minibugs.catalog.derived import in_standard_form
from minibugs.catalog.discrete import SUM
from minibugs.catalog.distribution import LIKE_VALUE, Distribution, Mismatch, describe_shape
from minibugs.catalog.law import Law
from minibugs.errors import ModelError, Span
from minibugs.graph.context import Context, located
from minibugs.graph.lookup import distribution_of
from minibugs.graph.model import show
from minibugs.graph.scope import Scope
from minibugs.syntax.tree import Call, Expression, Number, Variable

_SWITCH_OFF = "use a fixed upper limit, and switch the extra terms off with step()"


@dataclass(frozen=True)
class Operands(ABC):
    """The first layer of `Lowering`: an expression as a scalar, an array or a fixed number."""

    context: Context
    scope: Scope

    @abstractmethod
    def value(self, expression: Expression) -> Value:
        """An expression for a scalar, or a view for an array."""

    @abstractmethod
    def element_named(self, variable: Variable) -> str | None:
        """A name such as `site[4]`, if the variable is one fixed element in the scope's one row."""

    @property
    def store(self) -> Store:
        return self.context.graph.store

    def in_rows(self, rows: Ints) -> Self:
        return replace(self, scope=self.scope.take(rows))

    def scalar(self, expression: Expression, what: str) -> Expr:
        value = self.value(expression)
        if isinstance(value, Expr):
            return value
        self._require_even(value, expression.span)
        text, hint = expression.span.text, ""
        if isinstance(expression, Variable) and expression.subscripts is None:
            counters = [*self.scope.counters][-len(value.shape) :] or ["1"]
            hint = f"give it a subscript, as in {text}[{', '.join(counters)}]"
        raise ModelError(
            f"{what} must be a single number, but {text} is {describe_shape(value.shape)}",
            expression.span,
            hint or "check that each array in it has its subscripts",
        )

    def array(self, expression: Expression, ragged: bool = False) -> View:
        view = as_view(self.store, self.value(expression), self.scope.rows)
        if not ragged:
            self._require_even(view, expression.span)
        return view

    def vector(self, expression: Expression, ragged: bool = False) -> View:
        """Where a vector is needed, JAGS takes any array by column."""
        return self.array(expression, ragged).by_column()

    def _require_even(self, view: View, span: Span) -> None:
        """Rows whose vectors differ in length must be split."""
        if view.lengths is None:
            return
        lengths = view.lengths[view.which]
        if not lengths.all():
            when = self.scope.at(int(lengths.argmin()))
            raise ModelError(f"{span.text} is empty{when}", span, "ranges never count down")
        raise Split(lengths)

    def fixed(self, expression: Expression, what: str) -> Floats:
        """A column of whole numbers that the data must decide."""
        value = self.scalar(expression, what)
        self.require_fixed(value, expression, what)
        return self.whole_column(value, expression, what)

    def require_fixed(
        self, value: Value, expression: Expression, what: str, hint: str = _SWITCH_OFF
    ) -> None:
        if not (value.is_constant if isinstance(value, Expr) else value.is_fixed):
            raise ModelError(
                f"{what} must be fixed by the data, but {expression.span.text} is not",
                expression.span,
                hint,
            )

    def whole_column(self, value: Expr, expression: Expression, what: str) -> Floats:
        column = value.column(self.scope.rows)
        return column if value.facts.whole else self.whole(column, expression, what)

    def whole(
        self, values: Floats, expression: Expression, what: str, rows: Ints | None = None
    ) -> Floats:
        """The values rounded. `rows` has the row of each, unless there is one for each row."""
        nearest = np.round(values)
        wrong = ~(np.abs(values - nearest) <= WHOLE_TOLERANCE)
        if wrong.any():
            k = int(wrong.argmax())
            where = self.blame(expression, k if rows is None else int(rows[k]), values[k])
            raise ModelError(
                f"{what} must be a whole number, but {where}",
                expression.span,
                "check the data, or use round() or trunc()",
            )
        return nearest

    def blame(self, expression: Expression, row: int, value: float) -> str:
        """Words such as "site[4] is 47"."""
        name, when = expression.span.text, self.scope.at(row)
        if isinstance(expression, Number) or name == show(value):
            name, when = "it", ""
        elif name in self.scope.counters:
            when = ""
        elif isinstance(expression, Variable) and (
            element := self.in_rows(np.array([row])).element_named(expression)
        ):
            name, when = element, ""
        return f"{name} is {show(value, nan='not a number')}{when}"

    def law(self, call: Call, shape: tuple[int, ...] = ()) -> Law:
        """`shape` is that of the value, for a distribution that takes its size from there."""
        entry, call = distribution_of(call, self.context)
        law = self.law_as_written(entry, call, shape)
        if not entry.equivalent:
            return law
        with located(call.span, call.name):
            self._require_valid(law, call)
            return in_standard_form(law)

    def law_as_written(self, entry: Distribution, call: Call, shape: tuple[int, ...]) -> Law:
        """The call has its arguments in the entry's order."""
        if entry is SUM:
            terms = concatenate([self.array(argument) for argument in call.arguments])
            return Law(entry, (terms,), self.store, self.scope.rows)
        parameters: list[Value] = [
            (self.vector if parameter.rank == 1 else self.array)(argument, entry.ragged)
            if parameter.rank
            else self.scalar(argument, f"argument {parameter.name} of {call.name}")
            for parameter, argument in zip(entry.written, call.arguments, strict=True)
        ]
        if LIKE_VALUE in entry.parameters:
            parameters.insert(0, View.of(self.store, np.full(shape or 1, ZERO), self.scope.rows))
        return Law(entry, tuple(parameters), self.store, self.scope.rows)

    def _require_valid(self, law: Law, call: Call) -> None:
        """Refuses fixed parameters in the terms in which they are written, before they change."""

        def broken(holds: Expr) -> Ints:
            return np.flatnonzero(self.store.known([holds], law.rows)[0] == 0)[:1]

        entry = law.distribution
        values = law.parameters[len(law.parameters) - len(call.arguments) :]
        for parameter, value, argument in zip(entry.written, values, call.arguments, strict=True):
            for row in broken(parameter.rule.holds(value)):
                words = f"argument {parameter.name} of {call.name} must be {parameter.rule.wording}"
                if isinstance(value, Expr):
                    number = self.store.known([value], law.rows)[0][row]
                    words += f", but {self.blame(argument, row, number)}"
                raise ModelError(words, argument.span)
        if rule := entry.joint_rule:
            for row in broken(rule.holds(*law.parameters)):
                raise Mismatch(f"the arguments must be {rule.wording}{self.scope.at(row)}")
