"""Users' own functions and distributions, as entries of one model's catalog."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from minibugs.algebra.expr import OPS, Expr, Facts, apply, as_expr, reads_in, rebuild, take
from minibugs.algebra.indexing import split_rows
from minibugs.algebra.ops import log, log_complement, maximum, minimum
from minibugs.algebra.store import Store
from minibugs.algebra.views import Split, Value, View
from minibugs.catalog.distribution import (
    INF,
    LIKE_VALUE,
    Distribution,
    Rule,
    Space,
    describe_shape,
    real,
    squeezed,
)
from minibugs.catalog.tails import Tails
from minibugs.errors import ModelError
from minibugs.graph.bodies import DefinitionBody
from minibugs.graph.context import Context
from minibugs.graph.definition_checks import OF_THE_VALUE, check_definitions
from minibugs.graph.keywords import by_name
from minibugs.graph.lowering import Lowering
from minibugs.syntax.tree import Call, Definition, Expression, Variable


def add_definitions(context: Context, definitions: Sequence[Definition]) -> None:
    functions: dict[str, Callable[..., Value]] = {}
    distributions: dict[str, list[Distribution]] = {}
    context.functions = functions
    context.distributions = ChainMap(distributions, context.distributions)  # type: ignore[arg-type]
    for definition in check_definitions(definitions):
        if definition.result:
            functions[definition.name] = partial(_function_value, definition)
        else:
            distributions[definition.name] = _Parts(definition, context).entries()


@contextmanager
def _within(definition: Definition, where: str = "") -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        message = f"in {definition.name}{where}, {error.message}"
        raise ModelError(message, error.span or definition.span, error.hint) from None


def _function_value(definition: Definition, lowering: Lowering, call: Call) -> Value:
    assert definition.result is not None
    parameters = {parameter.name: parameter for parameter in definition.parameters}
    given = by_name(call, list(parameters))
    for name in [name for name in parameters if name not in given | definition.defaults][:1]:
        hint = f"write {call.name}({', '.join(parameters)})"
        raise ModelError(f"{call.name} needs its argument {name}", call.span, hint)
    arguments = {name: _argument(lowering, parameters[name], x) for name, x in given.items()}
    with _within(definition, f", as called on line {call.span.line}"):
        body = DefinitionBody(
            definition, lowering.context, lowering.store, lowering.scope.rows, arguments
        )
        for name in (name for name in parameters if name not in given):
            body.values[name] = body.value(definition.defaults[name])
        return body.value(definition.result)


def _argument(lowering: Lowering, parameter: Variable, argument: Expression) -> Value:
    """As in R, an array may be given for a parameter that has no brackets."""
    rank = len(parameter.subscripts or ())
    if rank == 1:
        return lowering.vector(argument)
    value = lowering.array(argument) if rank else lowering.value(argument)
    if isinstance(value, View) and value.lengths is not None:
        return lowering.array(argument)
    return value


class _Parts:
    """The parts of a distribution, as functions of its value and parameters.

    Parts that need no working cells are lowered once, and their arguments substituted after that.
    Otherwise the distribution gets a LIKE_VALUE, which brings it a store at each use.
    """

    def __init__(self, definition: Definition, context: Context) -> None:
        self.definition, self.context = definition, context
        self.x, *self.parameters = definition.parameters
        self.given = {relation.target.name for relation in definition.body}
        self._places: list[Expr] = []
        self._templates = self._traced()

    def _variable(self, part: str) -> Variable:
        first = next(r for r in self.definition.body if r.target.name == part)
        return Variable(part, None, first.target.span)

    def _traced(self) -> dict[str, Expr] | None:
        if any(parameter.subscripts for parameter in self.definition.parameters):
            return None
        store, names = Store(), [parameter.name for parameter in self.definition.parameters]
        self._places = [store.read(store.variables(1, Facts())) for _ in names]
        arguments = dict(zip(names, self._places, strict=True))
        body = DefinitionBody(
            self.definition, self.context, store, 1, arguments, keeps_variates=True
        )
        parts = self.given & {*OF_THE_VALUE, "lower", "upper", "valid", "draw"}
        try:
            values = {part: body.value(self._variable(part)) for part in sorted(parts)}
        except ModelError:
            return None  # it may need data where there are placeholders; a real fault will recur
        templates = {part: value for part, value in values.items() if isinstance(value, Expr)}
        is_plain = len(templates) == len(values) and set(reads_in(templates.values())) <= set(
            self._places
        )
        return templates if is_plain else None

    def value(self, part: str, x: Value | None, *given: Value) -> Value:
        if self._templates is None:
            like, *parameters = given
            assert isinstance(like, View)
            with _within(self.definition):
                return self._lowered(part, like, like if x is None else x, *parameters)
        arguments = dict(zip(self._places, (x, *given), strict=True))

        def filled_in(each: Expr, args: tuple[Expr, ...]) -> Any:
            is_variate = each.op in OPS and OPS[each.op].random
            return apply(each.op, *args) if is_variate else arguments.get(each)

        return rebuild([self._templates[part]], filled_in)[0]

    def _lowered(self, part: str, like: View, *given: Value) -> Value:
        names = (parameter.name for parameter in self.definition.parameters)
        arguments = dict(zip(names, given, strict=True))
        try:
            body = DefinitionBody(self.definition, self.context, like.store, like.rows, arguments)
            return body.value(self._variable(part))
        except Split as split:
            groups = split_rows(split.keys)
        size = like.size if part == "draw" else 1
        cells = like.store.allocate(like.rows * size).reshape(like.rows, size)
        for rows in groups:
            own = [x.take(rows) if isinstance(x, View) else take([x], rows)[0] for x in given]
            value = self._lowered(part, like.take(rows), *own)
            for k, item in enumerate(value.items()[:size] if isinstance(value, View) else [value]):
                like.store.assign(cells[rows, k], item)
        return View.of(like.store, cells) if size > 1 else like.store.read(cells[:, 0])

    def scalar(self, part: str, x: Value | None, *given: Value) -> Expr:
        value = self.value(part, x, *given)
        if isinstance(value, View):
            raise ModelError(
                f"{part} must be a single number, but it is {describe_shape(value.shape)}",
                self._variable(part).span,
                "add its terms up with sum()" if part == "log.density" else "",
            )
        return value

    def _flag(self, part: str, default: bool) -> bool:
        if part not in self.given:
            return default
        with _within(self.definition):
            value = DefinitionBody(self.definition, self.context, Store(), 1, {}).value(
                self._variable(part)
            )
        if not (isinstance(value, Expr) and (value.equals(0) or value.equals(1))):
            raise ModelError(f"{part} must be TRUE or FALSE", self._variable(part).span)
        return value.equals(1)

    def _support(self, *given: Value) -> tuple[Expr, ...]:
        ends = (("lower", -INF), ("upper", INF))
        return tuple(
            self.scalar(part, None, *given) if part in self.given else as_expr(open_end)
            for part, open_end in ends
        )

    def _tails(self, x: Value, *given: Value) -> Tails:
        chances = {
            part: minimum(maximum(self.scalar(part, x, *given), 0), 1)
            for part in self.given & {"cdf", "survival"}
        }
        lower, upper = (
            log(chances[own]) if own in chances else log_complement(chances[other])
            for own, other in (("cdf", "survival"), ("survival", "cdf"))
        )
        return lower, upper

    def _draw(self, *given: Value) -> Value:
        if not self.x.subscripts:
            return self.scalar("draw", None, *given)
        value, like = self.value("draw", None, *given), given[0]
        assert isinstance(like, View)
        if not isinstance(value, View) or squeezed(value.shape) != squeezed(like.shape):
            words = f"draw must be {describe_shape(like.shape)}, as the value is"
            raise ModelError(words, self._variable("draw").span)
        return value

    def _shape(self, like: View, *_: Value) -> tuple[int, ...]:
        return (like.size,) if self.x.subscripts else ()

    def entries(self) -> list[Distribution]:
        is_discrete, is_vector = self._flag("discrete", False), bool(self.x.subscripts)
        continuous, discrete = (
            (Space.VECTOR, Space.COUNTS) if is_vector else (Space.REAL, Space.WHOLE)
        )
        parameters = tuple(real(p.name, rank=len(p.subscripts or ())) for p in self.parameters)
        rule = None
        if "valid" in self.given:
            condition = next(r.value for r in self.definition.body if r.target.name == "valid")
            holds = partial(self.scalar, "valid", None)
            rule = Rule(f"such that {condition.span.text}", lambda *given: ~~holds(*given))
        entry = Distribution(
            (self.definition.name,),
            (LIKE_VALUE, *parameters) if self._templates is None else parameters,
            "",
            partial(self.scalar, "log.density"),
            discrete if is_discrete else continuous,
            support=self._support,  # type: ignore[arg-type]
            draw=self._draw if "draw" in self.given else None,
            tails=self._tails if self.given & {"cdf", "survival"} else None,
            joint_rule=rule,
            proper=self._flag("normalised", True),
            shape=self._shape if self._templates is None else None,
            is_users_own=True,
        )
        return [entry]
