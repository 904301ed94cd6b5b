"""Turns the expressions of a statement into expressions over its rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from minibugs.algebra.expr import Expr, const
from minibugs.algebra.views import Value, View, as_view
from minibugs.catalog.arrays import lifted
from minibugs.catalog.function import Function
from minibugs.graph.context import located
from minibugs.graph.lookup import function_of
from minibugs.graph.model import show
from minibugs.graph.running import running_reduction
from minibugs.graph.special_forms import special_form
from minibugs.graph.subscripts import Subscripts
from minibugs.syntax.builder import GROUP, SUBSCRIPTED
from minibugs.syntax.tree import Call, Expression, Number, Range, Variable

CONSTANTS_OF_R = {"TRUE": 1.0, "FALSE": 0.0, "Inf": np.inf}


def _is_finite_data(value: Value) -> bool | None:
    """None if it is not data."""
    if isinstance(value, Expr):
        return value.facts.finite if value.is_constant else None
    return bool(np.isfinite(value.store.low[value.cell_sets]).all()) if value.is_fixed else None


class Lowering(Subscripts):
    """The translator of one statement's syntax into expressions over its rows.

    It is built in three layers: `Operands`, then `Subscripts`, and then calls and operators
    here."""

    def value(self, expression: Expression) -> Value:
        match expression:
            case Number(value=number):
                return const(number)
            case Variable(name=name, subscripts=None) if name in self.scope.counters:
                return const(self.scope.counters[name])
            case Variable(name=name, subscripts=None) if self.is_constant_of_r(name):
                return const(CONSTANTS_OF_R[name])
            case Variable():
                result = self.variable(expression)
            case Range(tight=tight):  # only JAGS has ranges as values
                result = self.value(tight) if tight else self.range_view(expression)
            case Call():
                result = self._call(expression)
        if isinstance(result, View) and result.size == 1 and result.lengths is None:
            return result.item(0)
        return result

    def is_constant_of_r(self, name: str) -> bool:
        """No word is reserved, so the model and the data come first."""
        context = self.context
        return name in CONSTANTS_OF_R and not (name in context.defined or name in context.origins)

    def _call(self, call: Call) -> Value:
        if call.name == GROUP:
            return self.value(call.arguments[0])
        if call.name == SUBSCRIPTED:
            from minibugs.graph.slicing import subscripted_result

            return subscripted_result(self, call)
        with located(call.span, call.name if call.name[0].isalpha() else call.span.text):
            if form := special_form(call.name, self.context):
                return form(self, call)
            function, call = function_of(call, self.context)
            if (running := running_reduction(self, call)) is not None:
                return running
            if not function.is_elementwise:
                return function.build(*self._arrays(function, call))
            values = [self.value(argument) for argument in call.arguments]
            if function.dialect:
                self.context.dialect.record_sign(
                    call.span, as_view(self.store, values[0], self.scope.rows)
                )
            result = lifted(function.build, values)
        if isinstance(result, View):  # WinBUGS has no arithmetic on arrays
            self.context.dialect.marks.add("jags")
        self._note_if_not_finite(call, values, result)
        return result

    def _note_if_not_finite(self, call: Call, values: Sequence[Value], result: Value) -> None:
        """Records where NaN or infinity arises. That is a fault only if it reaches a density."""
        if _is_finite_data(result) is not False or not all(map(_is_finite_data, values)):
            return
        if isinstance(result, Expr):
            numbers = result.column(self.scope.rows)[:, None]
        else:
            numbers = self.store.low[result.cells()]
        row, position = np.argwhere(~np.isfinite(numbers))[0]
        outcome = show(numbers[row, position], nan="not a number")
        words = f"{call.span.text} on line {call.span.line} is {outcome}{self.scope.at(row)}"
        self.context.graph.non_finite.setdefault(call.span, words)

    def _arrays(self, function: Function, call: Call) -> list[Value]:
        if function.arguments == ("...",):
            return [self.value(argument) for argument in call.arguments]
        names = function.arguments * (len(call.arguments) // len(function.arguments))

        def operand(name: str, argument: Expression) -> Value:
            if "[]" in name:
                return self.vector(argument, function.ragged)
            if "[,]" in name:
                return self.array(argument)
            value = self.scalar(argument, f"argument {name.removesuffix('[1]')} of {call.name}")
            return as_view(self.store, value, self.scope.rows) if "[1]" in name else value

        return [operand(*pair) for pair in zip(names, call.arguments, strict=True)]
