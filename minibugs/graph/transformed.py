"""Observations that are a formula of the data, as in `z[i] <- log(y[i]); z[i] ~ dnorm(m, t)`."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from minibugs.graph.model import Graph
from minibugs.syntax.builder import GROUP
from minibugs.syntax.dependence import names_above, on_the_right
from minibugs.syntax.tree import Call, Expression, Number, Program, Relation, Variable, names_in

_INVERSES = {"log": "exp", "logit": "ilogit", "probit": "phi", "cloglog": "icloglog"}
_INVERSES |= {inverse: name for name, inverse in _INVERSES.items()} | {"-": "-", GROUP: GROUP}
_OPPOSITES = {"+": "-", "-": "+", "*": "/", "/": "*"}


def transformations(program: Program, graph: Graph) -> list[Relation]:
    """The `<-` statements, in the data block too, that give random nodes their values."""
    random = [(r.target.name, cells) for r, cells in graph.definitions if r.stochastic]
    names = {name for name, _ in random}
    found = [r for r in program.data_relations if not r.stochastic and r.target.name in names]
    return found + [
        relation
        for relation, cells in graph.definitions
        if not relation.stochastic
        and any(name == relation.target.name and np.isin(cells, own).any() for name, own in random)
    ]


def data_behind(program: Program, name: str, given: Collection[str]) -> set[str]:
    """Those of the given arrays that an array's values come from. It may be one of them."""
    relations = (*program.data_relations, *program.relations)
    formulas = (r for r in relations if not r.stochastic and r.target.name not in given)
    return names_above([name], formulas, on_the_right) & set(given)


def inverted(program: Program, relation: Relation) -> Relation | None:
    """The statement that gives the data from the node, if it is plain which and how."""
    everything = (*program.constants, *program.data_relations, *program.relations)
    defined = {r.target.name for r in everything}
    counters = {loop.counter for loop in relation.loops}
    operands = [v for v in _operands(relation.value) if v.subscripts or v.name not in counters]
    if relation.target.subscripts:  # a single number beside an array is a constant
        operands = [each for each in operands if each.subscripts]
    if len(operands) != 1 or (source := operands[0]).name in defined:
        return None
    if sum(each.name == source.name for each in _operands(relation.value)) > 1:
        return None
    if (names_in([relation.target]) & counters) - names_in([source]):
        return None  # one datum gives several elements
    rest: Expression | None = relation.link or relation.target
    part = relation.value
    while isinstance(part, Call) and rest is not None:
        position = next(k for k, x in enumerate(part.arguments) if source in _operands(x))
        rest, part = _undone(part, position, rest), part.arguments[position]
    return None if rest is None else replace(relation, target=source, value=rest, link=None)


def _operands(expression: Expression) -> list[Variable]:
    if isinstance(expression, Call):
        return [each for argument in expression.arguments for each in _operands(argument)]
    return [expression] if isinstance(expression, Variable) else []


def _undone(call: Call, position: int, result: Expression) -> Expression | None:
    """One argument of a call, in terms of its result and its other argument."""

    def of(name: str, *arguments: Expression) -> Call:
        return Call(name, arguments, call.span)

    if len(call.arguments) == 1:
        if call.name == "sqrt":  # by way of the log, since nothing has a negative root
            return of("exp", of("*", Number(2.0, call.span), of("log", result)))
        return of(_INVERSES[call.name], result) if call.name in _INVERSES else None
    if call.name not in _OPPOSITES:
        return None
    other = call.arguments[1 - position]
    if position == 1 and call.name in ("-", "/"):
        return of(call.name, other, result)
    return of(_OPPOSITES[call.name], result, other)
