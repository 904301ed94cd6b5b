"""Turns the expressions of a statement into expressions over its rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from minibugs.algebra.expr import HOLE, ZERO, Expr, apply, const
from minibugs.algebra.indexing import Floats, Ints, expand
from minibugs.algebra.ops import WHOLE_TOLERANCE
from minibugs.algebra.store import Kind
from minibugs.algebra.views import Value, View, as_view, concatenate, elementwise
from minibugs.catalog.distribution import Distribution, Mismatch, describe_shape
from minibugs.catalog.distributions import BY_NAME, unsupported_family
from minibugs.catalog.functions import FUNCTIONS, Function
from minibugs.catalog.law import Law
from minibugs.errors import ModelError, Span, did_you_mean
from minibugs.graph.dialect import Dialect
from minibugs.graph.model import Graph, Site, show
from minibugs.graph.scope import (
    Random,
    Run,
    Scope,
    Selection,
    Slot,
    Split,
    require_within_limit,
    run_between,
    select_cells,
)
from minibugs.syntax.builder import GROUP
from minibugs.syntax.tree import Call, Expression, Loop, Number, Range, Variable

SpecialForm = Callable[["Lowering", Call], Value]


@dataclass
class Context:
    """What all the statements of a model are lowered against."""

    graph: Graph
    dialect: Dialect
    special_form: Callable[[str], SpecialForm | None]
    origins: dict[str, str] = field(default_factory=dict)
    """For each array in the data, the file that gave it."""
    defined: set[str] = field(default_factory=set)
    read: list[Ints] = field(default_factory=list)
    postponed: list[Callable[[], None]] = field(default_factory=list)
    """Work that needs the finished plates."""


@contextmanager
def located(span: Span, name: str) -> Iterator[None]:
    try:
        yield
    except Mismatch as mismatch:
        raise ModelError(f"in {name}, {mismatch}", span) from None


@dataclass(frozen=True)
class Lowering:
    context: Context
    scope: Scope

    def value(self, expression: Expression) -> Value:
        """An expression for a scalar, or a view for an array."""
        store = self.context.graph.store
        match expression:
            case Number(value=number):
                return const(number)
            case Variable(name=name, subscripts=None) if name in self.scope.counters:
                return const(self.scope.counters[name])
            case Variable():
                result = self._variable(expression)
            case Range(tight=tight) if tight and self.context.dialect.is_jags(expression.span):
                result = self.value(tight)
            case Range():
                run = self._run(expression)
                cells = np.where(run.used, store.constant(run.values), ZERO)[:, None]
                lengths = None if run.used.all() else run.lengths
                result = View(store, cells, run.which, cells.shape[2:], None, lengths)
            case Call():
                result = self._call(expression)
        if isinstance(result, View) and result.size == 1 and result.lengths is None:
            return result.item(0)
        return result

    def scalar(self, expression: Expression, what: str) -> Expr:
        value = self.value(expression)
        if isinstance(value, View):
            value = self._even(value, expression.span)
            bare = isinstance(expression, Variable) and expression.subscripts is None
            raise ModelError(
                f"{what} must be a single number, but {expression.span.text} is "
                f"{describe_shape(value.shape)}",
                expression.span,
                f"give it a subscript, as in {expression.span.text}[i]" if bare else "",
            )
        return value

    def array(self, expression: Expression, ragged: bool = False) -> View:
        view = as_view(self.context.graph.store, self.value(expression), self.scope.rows)
        return view if ragged else self._even(view, expression.span)

    def _even(self, view: View, span: Span) -> View:
        if view.lengths is None:
            return view
        lengths = view.lengths[view.which]
        if not lengths.all():
            raise ModelError(f"{span.text} is empty{self.scope.at(int(lengths.argmin()))}", span)
        raise Split(lengths)

    def fixed(self, expression: Expression, what: str) -> Floats:
        """A column of whole numbers that the data must decide."""
        value = self.scalar(expression, what)
        self._require_fixed(value, expression, what)
        return self._whole(value.column(self.scope.rows), expression, what)

    def _require_fixed(self, value: Value, expression: Expression, what: str) -> None:
        if not (value.is_constant if isinstance(value, Expr) else value.is_fixed):
            raise ModelError(
                f"{what} must be fixed by the data, but {expression.span.text} is not",
                expression.span,
                "use a fixed upper limit, and switch the extra terms off with step()",
            )

    def _whole(
        self, values: Floats, expression: Expression, what: str, rows: Ints | None = None
    ) -> Floats:
        nearest = np.round(values)
        with np.errstate(invalid="ignore"):
            wrong = ~(np.abs(values - nearest) <= WHOLE_TOLERANCE)
        if wrong.any():
            k = int(wrong.argmax())
            where = self._blame(expression, k if rows is None else int(rows[k]), values[k])
            raise ModelError(f"{what} must be a whole number, but {where}", expression.span)
        return nearest

    def _blame(self, expression: Expression, row: int, value: float) -> str:
        """Words such as "site[4] is 47"."""
        name, when = expression.span.text, self.scope.at(row)
        if isinstance(expression, Number):
            return f"it is {show(value)}"
        if isinstance(expression, Variable) and expression.name in self.scope.counters:
            when = ""
        elif isinstance(expression, Variable):
            single = Lowering(self.context, self.scope.take(np.array([row])))
            menus = single.selection(expression).menus
            if menus.size == 1:
                name, when = self.context.graph.names.element(int(menus.item())), ""
        return f"{name} is {show(value)}{when}"

    def _ends(self, expression: Range, what: str) -> tuple[Floats, Floats]:
        first, last = self.fixed(expression.first, what), self.fixed(expression.last, what)
        if expression.tight:
            self.context.dialect.record(expression.span, first, last)
        return first, last

    def _is_plain_range(self, expression: Expression) -> Range | None:
        while isinstance(expression, Call) and expression.name == GROUP:
            (expression,) = expression.arguments
        if not isinstance(expression, Range):
            return None
        return (
            None
            if expression.tight and self.context.dialect.is_jags(expression.span)
            else expression
        )

    def _run(self, expression: Range) -> Run:
        return run_between(*self._ends(expression, "the end of a range"), expression.span)

    def _run_of(self, view: View, expression: Expression, what: str) -> Run:
        self._require_fixed(view, expression, what)
        lengths = np.full(len(view.menus), view.size) if view.lengths is None else view.lengths
        row_of_menu = np.zeros(len(view.menus), np.int64)
        row_of_menu[view.which] = np.arange(view.rows)
        values = view.store.low[view.menus[:, 0]]
        whole = self._whole(values.ravel(), expression, what, row_of_menu.repeat(view.size))
        run = Run(whole.reshape(values.shape), view.which, lengths)
        if isinstance(expression, Range):
            last = run.values[np.arange(len(lengths)), lengths - 1]
            self.context.dialect.record(expression.span, run.values[run.which, 0], last[run.which])
        return run

    def inside(self, loop: Loop) -> Scope:
        """The scope within one more loop, or within an `if`."""
        if loop.counter is None:
            test = self.scalar(loop.over, "the test of an if")
            self._require_fixed(test, loop.over, "the test of an if")
            return self.scope.take(np.flatnonzero(test.column(self.scope.rows)))
        if plain := self._is_plain_range(loop.over):
            first, last = self._ends(plain, "a loop bound")
            lengths = np.maximum(last - first + 1, 0)
            require_within_limit(lengths.sum(), "this loop", loop.span)
            parent, position = expand(lengths.astype(np.int64))
            values = first[parent] + position
        else:
            run = self._run_of(self.array(loop.over, ragged=True), loop.over, "a loop's range")
            require_within_limit(run.lengths[run.which].sum(), "this loop", loop.span)
            parent, position = expand(run.lengths[run.which])
            values = run.values[run.which[parent], position]
        return Scope(len(parent), {**self.scope.take(parent).counters, loop.counter: values})

    def slot(self, subscript: Expression) -> Floats | Run | Value:
        """A subscript as fixed numbers or, if it is random, as it stands."""
        if plain := self._is_plain_range(subscript):
            return self._run(plain)
        value = self.value(subscript)
        if isinstance(value, View):
            return self._run_of(value, subscript, "a subscript") if value.is_fixed else value
        if not value.is_constant:
            return value
        column = value.column(self.scope.rows)
        return column if value.facts.whole else self._whole(column, subscript, "a subscript")

    def cells_of(self, variable: Variable) -> Ints:
        """The whole array, with as many axes as the variable has subscripts."""
        name, names = variable.name, self.context.graph.names
        if name not in names.cells:
            raise self._unknown_name(variable)
        array = names.cells[name]
        rank = array.ndim if variable.subscripts is None else len(variable.subscripts)
        if rank == array.ndim:
            return array
        extents = [extent for extent in array.shape if extent != 1]
        if len(extents) <= rank and (array.size == 1 or rank < array.ndim):
            return array.reshape([*extents, *[1] * (rank - len(extents))], order="F")
        origin = f" in {self.context.origins[name]}" if name in self.context.origins else ""
        raise ModelError(
            f"{name} is {describe_shape(array.shape)}{origin}, so it takes {array.ndim} "
            f"subscript{'s' * (array.ndim != 1)}, not {rank}",
            variable.span,
        )

    def _unknown_name(self, variable: Variable) -> ModelError:
        name, context = variable.name, self.context
        if name in context.defined:
            return ModelError(
                f"{name} has no elements, or its size depends on itself",
                variable.span,
                f"check the loops that define it, or declare its size, as in: var {name}[10]",
            )
        known = [*context.defined, *context.origins, *self.scope.counters]
        return ModelError(
            f"{name} is neither in the data nor defined in the model",
            variable.span,
            did_you_mean(name, known) or f"give {name} in a data file, or define it with ~ or <-",
        )

    def selection(
        self, variable: Variable, slots: Sequence[Floats | Run | Value | None] = ()
    ) -> Selection:
        array, rows = self.cells_of(variable), self.scope.rows
        subscripts = variable.subscripts or (None,) * array.ndim
        if array.size == 0:
            raise ModelError(f"{variable.name} is empty", variable.span)
        slots = slots or [subscript and self.slot(subscript) for subscript in subscripts]
        checked: list[Slot] = []
        for slot, subscript, extent in zip(slots, subscripts, array.shape, strict=True):
            if slot is None or subscript is None:
                checked.append(Run.whole(extent, rows))
            elif isinstance(slot, View):
                raise ModelError("a random vector can only subscript a vector", subscript.span)
            elif isinstance(slot, Expr):
                checked.append(Random(self._guarded(slot, variable, subscript, extent), extent))
            else:
                self.require_in_range(slot, variable, subscript, extent)
                checked.append(slot)
        return select_cells(array, checked, rows, variable.span)

    def _guarded(self, index: Expr, variable: Variable, subscript: Expression, extent: int) -> Expr:
        sites = self.context.graph.sites
        site = Site(subscript.span, variable.name, extent)
        sites.append(site)
        return apply("subscript", index, extent, len(sites))

    def require_in_range(
        self, slot: Floats | Run, variable: Variable, subscript: Expression, extent: float
    ) -> None:
        values = np.where(slot.used, slot.values, 1) if isinstance(slot, Run) else slot
        if values.min() >= 1 and values.max() <= extent:
            return
        wrong = (values < 1) | (values > extent)
        if isinstance(slot, Run):
            row = int(wrong.any(axis=1)[slot.which].argmax())
            value = values[slot.which[row]][wrong[slot.which[row]]][0]
            cause = f"{subscript.span.text} holds {show(value)}{self.scope.at(row)}"
        else:
            value = values[row := int(wrong.argmax())]
            cause = self._blame(subscript, row, value)
        name, origins = variable.name, self.context.origins
        size = describe_shape(self.context.graph.names.cells[name].shape) if extent < np.inf else ""
        if value < 1:
            hint = "subscripts start at 1; add 1 to codes that start at 0"
        elif name in origins:
            hint = f"{name} is {size} in {origins[name]}; check the loop bounds against the data"
        else:
            hint = f"the model makes {name} {size}; define more elements, or recode the subscript"
        allowed = f"run from 1 to {extent}" if size else "be 1 or more"
        raise ModelError(
            f"this subscript of {name} must {allowed}, but {cause}", subscript.span, hint
        )

    def _variable(self, variable: Variable) -> Value:
        store = self.context.graph.store
        slots = [subscript and self.slot(subscript) for subscript in variable.subscripts or ()]
        if len(slots) == 1 and isinstance(slots[0], View):
            return self._gathered(variable, slots[0])
        menus, which, shape, choice, lengths = self.selection(variable, slots)
        undefined = store.kind[menus] == Kind.UNDEFINED
        if undefined.any():
            if choice is None or undefined.all(axis=1).any():
                raise self._undefined(variable, menus, which, undefined)
            menus = np.where(undefined, HOLE, menus)
        self.context.read.append(menus)
        view = View(store, menus, which, shape, choice, lengths)
        return view if shape else view.item(0)

    def _gathered(self, variable: Variable, indices: View) -> View:
        """x[v], for a random vector v."""
        whole = self.array(variable._replace(subscripts=None)).menus[0]
        assert variable.subscripts and variable.subscripts[0]
        subscript = variable.subscripts[0]

        def element(index: Expr) -> Expr:
            choice = self._guarded(index, variable, subscript, whole.size) - 1
            return indices.store.pick(whole, const(0), choice)

        return elementwise(element, indices)

    def _undefined(
        self, variable: Variable, menus: Ints, which: Ints, undefined: np.ndarray
    ) -> ModelError:
        row = int(undefined.any(axis=(1, 2))[which].argmax())
        element = self.context.graph.names.element(int(menus[which[row]][undefined[which[row]]][0]))
        if origin := self.context.origins.get(variable.name):
            return ModelError(
                f"{element} is NA in {origin}, and the model gives it no distribution",
                variable.span,
                f"give {variable.name} a prior, so that its gaps are estimated, or drop that row",
            )
        return ModelError(
            f"{element} is used{self.scope.at(row)} but never defined",
            variable.span,
            f"define it with ~ or <-, or check the loops that define {variable.name}",
        )

    def _call(self, call: Call) -> Value:
        if call.name == GROUP:
            return self.value(call.arguments[0])
        with located(call.span, call.name):
            if form := self.context.special_form(call.name):
                return form(self, call)
            function = self._function(call)
            if not function.is_elementwise:
                return function.build(*self._arrays(function, call))
            values = [self.value(argument) for argument in call.arguments]
            if function.dialect:
                self.context.dialect.record_sign(call.span, values[0], self.scope.rows)
            return self.lifted(function.build, values)

    def lifted(self, function: Callable[..., Expr | View], values: Sequence[Value]) -> Value:
        """A scalar function, applied to each element if any operand is an array."""
        views = [value for value in values if isinstance(value, View)]
        for view in views[1:]:
            shapes = [[n for n in each.shape if n != 1] for each in (views[0], view)]
            if shapes[0] != shapes[1] or (view.length.data != views[0].length.data).any():
                raise Mismatch(
                    f"{describe_shape(views[0].shape)} meets {describe_shape(view.shape)}"
                )
        return elementwise(function, *values) if views else function(*values)  # type: ignore[arg-type]

    def _function(self, call: Call) -> Function:
        if call.name not in FUNCTIONS:
            raise unknown_call(call, "function", FUNCTIONS)
        entries = FUNCTIONS[call.name]
        fitting = [
            entry
            for entry in entries
            if len(entry.arguments) == len(call.arguments)
            or (entry.arguments == ("...",) and call.arguments)
        ]
        if not fitting:
            raise wrong_arity(call, [entry.arguments for entry in entries])
        return fitting[0 if len(fitting) == 1 or self.context.dialect.is_jags(call.span) else 1]

    def _arrays(self, function: Function, call: Call) -> list[Value]:
        if function.arguments == ("...",) and function.ragged:
            return [self.value(argument) for argument in call.arguments]
        names = function.arguments * (len(call.arguments) // len(function.arguments))
        return [
            self.array(argument, function.ragged)
            if name.endswith(("]", "..."))
            else self.scalar(argument, f"argument {name} of {call.name}")
            for name, argument in zip(names, call.arguments, strict=True)
        ]

    def distribution(self, call: Call) -> Distribution:
        if call.name not in BY_NAME:
            raise unknown_call(call, "distribution", BY_NAME)
        entries = BY_NAME[call.name]
        fitting = [entry for entry in entries if len(entry.parameters) == len(call.arguments)]
        if entries[0].name == "dsum" and call.arguments:
            return entries[0]
        if not fitting:
            raise wrong_arity(call, [[p.name for p in entry.parameters] for entry in entries])
        if len(fitting) == 1:
            return fitting[0]
        is_jags = self.context.dialect.is_jags(call.span)
        self.context.dialect.record(call.span, np.array(float(is_jags)))
        return fitting[0 if is_jags else 1]

    def law(self, call: Call) -> Law:
        entry = self.distribution(call)
        parameters: list[Value]
        if entry.name == "dsum":
            parameters = [concatenate([self.array(argument) for argument in call.arguments])]
        else:
            parameters = [
                self.array(argument, entry.ragged)
                if parameter.rank
                else self.scalar(argument, f"argument {parameter.name} of {call.name}")
                for parameter, argument in zip(entry.parameters, call.arguments, strict=True)
            ]
        return Law(entry, tuple(parameters), self.context.graph.store, self.scope.rows)


def unknown_call(
    call: Call, kind: str, known: dict[str, list[Function]] | dict[str, list[Distribution]]
) -> ModelError:
    if family := unsupported_family(call.name):
        return ModelError(f"{call.name} is not supported", call.span, f"minibugs lacks {family}")
    if kind == "distribution" and call.name in FUNCTIONS:
        hint = f"{call.name} is a function: write <- in place of ~"
    elif kind == "function" and call.name in BY_NAME:
        hint = f"{call.name} is a distribution: write ~ in place of <-"
    else:
        hint = did_you_mean(call.name, known) or did_you_mean("d" + call.name, known)
    return ModelError(
        f"there is no {kind} {call.name}",
        call.span,
        hint or "subscripts go in [ ], not ( )" * (kind == "function"),
    )


def wrong_arity(call: Call, signatures: Sequence[Sequence[str]]) -> ModelError:
    counts = " or ".join(dict.fromkeys(str(len(signature)) for signature in signatures))
    forms = " or ".join(dict.fromkeys(f"{call.name}({', '.join(s)})" for s in signatures))
    return ModelError(
        f"{call.name} takes {counts} argument{'s' * (counts != '1')}, not {len(call.arguments)}",
        call.span,
        f"write {forms}",
    )
