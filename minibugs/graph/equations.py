"""`ode`, `ode.solution`, `ode.block` and `piecewise`, as OpenBUGS and MultiBUGS write them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from minibugs.algebra.calculus import depending_on
from minibugs.algebra.equations import Equations, just_after
from minibugs.algebra.expr import ZERO, Expr, Facts, const, take
from minibugs.algebra.facts import REAL
from minibugs.algebra.formulas import VARIABLE, symbols
from minibugs.algebra.indexing import Ints, expand, offsets
from minibugs.algebra.nodes import Link
from minibugs.algebra.ops import maximum, select
from minibugs.algebra.store import Kind, Store
from minibugs.algebra.views import Value, View
from minibugs.catalog.arrays import in_order, ranks
from minibugs.catalog.distribution import describe_shape, require_shape
from minibugs.errors import ModelError
from minibugs.graph.context import Context, located
from minibugs.graph.free_variables import formula_in, tolerance_of
from minibugs.graph.lookup import wrong_arity
from minibugs.graph.model import show
from minibugs.graph.pieces import Pieces, smooth_pieces
from minibugs.graph.subscripts import Subscripts
from minibugs.graph.tracing import SWITCHES, Tracer, closed
from minibugs.limits import MAX_EQUATIONS, require_within
from minibugs.syntax.tree import Call, Variable

_STEPS_IF_FORCED, _STEPS_IF_SWITCHED = 32, 1024
"""The fewest steps for rates that depend on the time, and for those that jump at unknown times."""

_NAMED_SYSTEMS: dict[str, tuple[int, int, Callable[..., list[Expr]]]] = {
    "diff.exponential": (1, 1, lambda x, k: [-k * x]),
    "diff.lotvol": (2, 4, lambda x, y, a, b, c, d: [x * (a - b * y), y * (d * x - c)]),
}
"""The numbers of components and of parameters, and the rates as formulas of both."""


class _Part(NamedTuple):
    """The cells of some rows of a call, whose arrays have the same sizes."""

    results: Ints
    times: Ints
    origins: Ints
    jumps: Ints
    """Of shape (row, block, component)."""
    rates: Ints
    variables: Ints
    """The components of the state, and then the time."""


def piecewise(lowering: Subscripts, call: Call) -> Value:
    if len(call.arguments) != 1:
        raise wrong_arity(call, [["v[]"]])
    store, values = lowering.store, lowering.vector(call.arguments[0], ragged=True).static()
    selector = store.variables(values.rows, Facts(0.0, whole=True, finite=True))
    chosen = store.pick(values.cell_sets[:, 0], const(values.which), store.read(selector))
    store.high[selector] = values.length.column(values.rows) - 1
    lowering.context.free_variables.append(selector)
    lowering.context.selectors.append(selector)
    return chosen


def solution_of_equations(lowering: Subscripts, call: Call) -> Value:
    has_blocks = call.name == "ode.block"
    first, origin = ("inits[,]", "origins[]") if has_blocks else ("init[]", "origin")
    third = "theta[]" if call.name in _NAMED_SYSTEMS else "D(C[], t)"
    if len(call.arguments) != 5:
        raise wrong_arity(call, [[first, "times[]", third, origin, "tol"]])
    store, context, rows = lowering.store, lowering.context, lowering.scope.rows
    rates, state, time = _rates_and_variables(lowering, call)
    require_within(MAX_EQUATIONS, state.shape[1], "this has {} equations", call.span)
    times, origins = (lowering.vector(call.arguments[k]).cells() for k in (1, 3))
    if time.shape[1] > 1 or (origins.shape[1] > 1 and not has_blocks):
        hint = "for several origins, write ode.block"
        raise ModelError("the time and the origin must be single numbers", call.span, hint)
    _require_order(lowering, call, times, origins)
    jumps = _jumps(lowering, call, origins.shape[1], state.shape[1])
    results = store.variables(times.size * state.shape[1], Facts()).reshape(*times.shape, -1)
    key = call.span, state.shape[1]
    if key not in context.formulas:
        context.formulas[key] = _System(context, call)
    system = context.formulas[key]
    assert isinstance(system, _System)
    system.parts.append(_Part(results, times, origins, jumps, rates, np.hstack([state, time])))
    system.tolerance = min(system.tolerance, tolerance_of(lowering, call.arguments[4]))
    return View.of(store, results.reshape(rows, *results.shape[1:]))


def _rates_and_variables(lowering: Subscripts, call: Call) -> list[Ints]:
    """The cells of the rates, of the state and of the time."""
    if call.name not in _NAMED_SYSTEMS:
        return formula_in(lowering, call, 2, "D(C[1:n], t)")
    (size, count, rates_of), theta = _NAMED_SYSTEMS[call.name], lowering.vector(call.arguments[2])
    require_shape("theta", theta, (count,))
    store, rows = lowering.store, lowering.scope.rows
    variables = store.variables(rows * (size + 1), REAL).reshape(rows, -1)
    lowering.context.free_variables.append(variables.ravel())
    rates = rates_of(*map(store.read, variables.T[:size]), *theta.items())
    cells = np.column_stack([store.define(rate, rows) for rate in rates])
    return [cells, variables[:, :size], variables[:, size:]]


def _require_order(lowering: Subscripts, call: Call, times: Ints, origins: Ints) -> None:
    store = lowering.store
    wanted, starts = (
        np.where(store.kind[cells] == Kind.FIXED, store.low[cells], np.nan)
        for cells in (times, origins)
    )
    for row, k in np.argwhere(just_after(starts[:, 1:]) < starts[:, :-1])[:1]:
        raise ModelError(
            f"the origins must not fall, but {show(starts[row, k + 1])} follows "
            f"{show(starts[row, k])}{lowering.scope.at(row)}",
            call.arguments[3].span,
            "list the blocks in the order of time",
        )
    for row, k in np.argwhere(just_after(wanted) < starts[:, :1])[:1]:
        raise ModelError(
            f"the time {show(wanted[row, k])} is before the origin, "
            f"{show(starts[row, 0])}{lowering.scope.at(row)}",
            call.arguments[1].span,
            "equations are solved forwards; start them at the first time or before it",
        )


def _jumps(lowering: Subscripts, call: Call, blocks: int, size: int) -> Ints:
    """After the first block, an element that is left out or undefined is 0."""
    argument, store = call.arguments[0], lowering.store
    found = lowering.selection(argument) if isinstance(argument, Variable) and blocks > 1 else None
    if found and found.choice is None and found.lengths is None:
        cells, shape = found.cell_sets[found.which, 0], found.shape
        lowering.context.read.append(cells)
    else:
        view = lowering.array(argument)
        cells, shape = view.cells(), view.shape
    given, rest = divmod(cells.shape[1], size)
    if rest or given > blocks or (len(shape) > 1 and shape[-1] != size and given > 1):
        raise ModelError(
            f"there {'is 1 equation' if size == 1 else f'are {size} equations'}, but "
            f"{argument.span.text} is {describe_shape(shape)}",
            argument.span,
            "give one initial value for each equation"
            + (", in a row for each origin" if call.name == "ode.block" else ""),
        )
    is_undefined = store.kind[cells] == Kind.UNDEFINED
    if is_undefined[:, :size].any():
        lowering.value(argument)  # which says what is missing
    jumps = np.where(is_undefined, ZERO, cells).reshape(len(cells), given, size)
    return np.pad(jumps, ((0, 0), (0, blocks - given), (0, 0)), constant_values=ZERO)


@dataclass
class _System:
    """All the rows of a call, which share one solver even if their times and blocks differ."""

    context: Context
    call: Call
    parts: list[_Part] = field(default_factory=list)
    tolerance: float = np.inf

    def __call__(self) -> None:
        with located(self.call.span, self.call.name):
            self._define(self.context.graph.store)

    def _define(self, store: Store) -> None:
        parts, size = self.parts, self.parts[0].rates.shape[1]
        most = max(part.times.shape[1] for part in parts)
        times = np.vstack(
            [np.pad(p.times, ((0, 0), (0, most - p.times.shape[1])), "edge") for p in parts]
        )
        counts = np.concatenate([np.full(len(p.origins), p.origins.shape[1]) for p in parts])
        row, block = expand(counts)
        origins = np.concatenate([part.origins.ravel() for part in parts])
        variables = np.vstack([part.variables for part in parts])[row]
        own = dict(zip([*symbols("state", size), VARIABLE], variables.T, strict=True))
        tracer = Tracer(self.context, self.call, own, (block, counts[row]))
        tracer.require_constant(np.append(times, origins), "the times and the origins")
        jump_cells = np.vstack([part.jumps.reshape(-1, size) for part in parts])
        tracer.require_constant(jump_cells[block == 0], "the initial values")
        rates = tracer.formulas(np.vstack([part.rates for part in parts])[row])
        jumps = tracer.formulas(jump_cells)

        view = View.of(store, times)
        rising, start = in_order(view).cells(), store.read(origins)
        following = np.where(block + 1 < counts[row], np.roll(origins, -1), rising[row, -1])
        end = maximum(store.read(following), start)
        pieces = smooth_pieces(Pieces(store, np.arange(len(row)), start, end, rates))
        is_first = const(np.diff(pieces.source, prepend=-1) > 0)
        jumps = [select(is_first, jump, 0) for jump in take(jumps, pieces.source)]
        solved = self._solved(pieces, jumps, row[pieces.source], rising)
        self._assign(store, solved.reshape(len(times), most, size), ranks(view).cells())

    def _solved(self, pieces: Pieces, jumps: list[Expr], row: Ints, times: Ints) -> Ints:
        """Rows with fewer pieces than others get more, which never start."""
        store, counts = pieces.store, np.bincount(row)
        formulas, parameters = closed(store, [*pieces.formulas, *jumps], len(pieces))
        is_real = np.arange(counts.max()) < counts[:, None]
        piece = offsets(counts)[:-1, None] + np.minimum(
            np.arange(counts.max()), counts[:, None] - 1
        )
        starts = store.define(pieces.start, len(pieces))[piece]
        starts = np.where(is_real, starts, store.constant(np.inf))
        forced = depending_on(formulas.exprs[: len(jumps)], lambda read: read is VARIABLE)
        is_switched = any(part.op in SWITCHES for part in forced)
        fewest = _STEPS_IF_SWITCHED if is_switched else _STEPS_IF_FORCED if forced else 1
        system = Equations(formulas, piece.shape[1], times.shape[1], self.tolerance, fewest)
        links = [Link(parameters[piece].reshape(len(times), -1)), Link(starts), Link(times)]
        return store.call(system.routine(), links, len(times), times.shape[1] * len(jumps))

    def _assign(self, store: Store, solved: Ints, rank: Ints) -> None:
        """Each result is the solution at the rank of its time."""
        lengths = np.concatenate([np.full(len(p.times), p.times.shape[1]) for p in self.parts])
        (row, place), size = expand(lengths), solved.shape[2]
        cell_set = (row[:, None] * size + np.arange(size)).ravel()
        cell_sets = solved.transpose(0, 2, 1).reshape(-1, solved.shape[1])
        value = store.pick(
            cell_sets, const(cell_set), store.read(rank[row, place].repeat(size)) - 1
        )
        store.assign(np.concatenate([part.results.ravel() for part in self.parts]), value)
