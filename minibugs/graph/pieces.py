"""Cuts the range of a variable wherever a formula of it jumps or bends, as at `step(t - lag)`.

A solver then sees only smooth pieces. It cannot miss a short pulse, and the place of a jump has a
derivative. That place must be where a linear function of the variable passes a threshold.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from minibugs.algebra.calculus import depending_on, linear_form
from minibugs.algebra.expr import Expr, const, postorder, rebuild, substitute, take
from minibugs.algebra.formulas import VARIABLE, is_symbol
from minibugs.algebra.indexing import Floats, Ints, expand
from minibugs.algebra.ops import equal, maximum, minimum, select
from minibugs.algebra.store import Store
from minibugs.algebra.views import View
from minibugs.catalog.arrays import in_order, ranks
from minibugs.graph.tracing import SWITCHES
from minibugs.limits import MAX_PIECES, require_within


@dataclass(frozen=True)
class Pieces:
    """Ranges that follow one another within each source. The expressions have a row for each."""

    store: Store
    source: Ints
    """Which of the ranges first given each is a piece of."""
    start: Expr
    end: Expr
    formulas: list[Expr]

    def __len__(self) -> int:
        return len(self.source)

    def take(self, rows: Ints) -> Pieces:
        start, end, *formulas = take([self.start, self.end, *self.formulas], rows)
        return Pieces(self.store, self.source[rows], start, end, formulas)

    def known(self, *exprs: Expr) -> Floats | None:
        """Their values, if the data decide them all."""
        values = np.array(self.store.known(exprs, len(self)))
        return None if np.isnan(values).any() else values


def smooth_pieces(pieces: Pieces) -> Pieces:
    """A switch that depends on another is reached in a later round."""
    pieces = replace(pieces, formulas=_with_plain_switches(pieces.formulas))
    while switches := _linear_switches(pieces.formulas):
        ends = pieces.known(pieces.start, pieces.end)
        lines = {switch: pieces.known(*line) for switch, line in switches.items()}
        fixed = {switch: line for switch, line in lines.items() if line is not None}
        comparisons = {switch: line for switch, line in switches.items() if switch.op != "floor"}
        if fixed and ends is not None and np.isfinite(ends).all():
            pieces = _cut_at_numbers(pieces, fixed, ends)
        elif comparisons:
            pieces = _cut_at_unknowns(pieces, comparisons)
        else:
            break
    return pieces


def _of_variable_alone(formulas: list[Expr]) -> set[Expr]:
    others = depending_on(formulas, lambda read: is_symbol(read) and read is not VARIABLE)
    return depending_on(formulas, lambda read: read is VARIABLE) - others


def _with_plain_switches(formulas: list[Expr]) -> list[Expr]:
    """Writes min, max and abs of a linear function as choices."""
    wanted = _of_variable_alone(formulas)

    def as_choice(part: Expr, args: tuple[Expr, ...]) -> Expr | None:
        if part not in wanted or part.op not in ("min", "max", "abs"):
            return None
        a, b = (args[0], -args[0]) if part.op == "abs" else args
        if any(each.op not in _STRAIGHT for each in postorder([part]) if each in wanted):
            return None
        return select(a < b, a, b) if part.op == "min" else select(a < b, b, a)

    return rebuild(formulas, as_choice)


_STRAIGHT = ("ref", "add", "neg", "mul", "times", "div", "min", "max", "abs")


def _linear_switches(formulas: list[Expr]) -> dict[Expr, tuple[Expr, Expr]]:
    """Each with the offset and slope of its line: a floor's argument, or b - a for a < b."""
    wanted, found = _of_variable_alone(formulas), {}
    for part in postorder(formulas):
        if part in wanted and part.op in SWITCHES:
            line = part.args[0] if part.op == "floor" else part.args[1] - part.args[0]
            if (form := linear_form(line, is_symbol)) and form.slopes:
                found[part] = form.offset, form.slopes[VARIABLE]
    return found


def _require_few(count: float) -> None:
    require_within(MAX_PIECES, count, "the steps in these formulas make {} pieces")


def _cut_at_numbers(pieces: Pieces, lines: dict[Expr, Floats], ends: Floats) -> Pieces:
    owners: list[Ints] = [np.arange(len(pieces))]
    cuts = [ends[0]]
    for switch, (offset, slope) in lines.items():
        owner, level = owners[0], np.zeros(len(pieces))
        if switch.op == "floor":
            low, high = np.sort(np.floor(offset + slope * ends), axis=0)
            _require_few((high - low).sum())
            owner, place = expand((high - low).astype(np.int64))
            level = low[owner] + place + 1
        crossing = (level - offset[owner]) / slope[owner]
        is_inside = (ends[0, owner] < crossing) & (crossing < ends[1, owner])
        owners.append(owner[is_inside])
        cuts.append(crossing[is_inside])
    places, start = np.unique([np.concatenate(owners), np.concatenate(cuts)], axis=1)
    _require_few(len(start))
    owner = places.astype(np.int64)
    end = np.where(np.diff(owner, append=-1) == 0, np.roll(start, -1), ends[1, owner])
    taken, middle = pieces.take(owner), {VARIABLE: const((start + end) / 2)}
    switches = take(list(lines), owner)
    frozen = dict(zip(switches, substitute(switches, middle), strict=True))
    return _frozen(replace(taken, start=const(start), end=const(end)), frozen)


def _cut_at_unknowns(pieces: Pieces, lines: dict[Expr, tuple[Expr, Expr]]) -> Pieces:
    """Piece k of a range follows k of its crossings, and may have length 0."""
    store, count, size = pieces.store, len(pieces), len(lines)
    _require_few(count * (size + 1))
    crossings = [
        store.define(select(equal(slope, 0), 0, -offset / slope), count)
        for offset, slope in lines.values()
    ]
    view = View.of(store, np.column_stack(crossings))
    owner, place = np.divmod(np.arange(count * (size + 1)), size + 1)
    taken, rank = pieces.take(owner), ranks(view).cells()[owner]
    cuts = (in_order(view) if size > 1 else view).cells()
    inner_start, inner_end = (
        minimum(maximum(store.read(cuts[owner, k.clip(0, size - 1)]), taken.start), taken.end)
        for k in (place - 1, place)
    )
    start = select(const(place == 0), taken.start, inner_start)
    end = select(const(place == size), taken.end, inner_end)
    frozen = {}
    for k, (switch, (_, slope)) in enumerate(lines.items()):
        switch, slope = take([switch, slope], owner)
        # In arithmetic, since a comparison would be taken for a jump of the density.
        order = store.read(rank[:, k]) if size > 1 else const(1)
        is_past = minimum(maximum(const(place + 1) - order, 0), 1)
        (level,) = substitute([switch], {VARIABLE: const(0)})
        frozen[switch] = select(equal(slope, 0), level, select(slope > 0, is_past, 1 - is_past))
    return _frozen(replace(taken, start=start, end=end), frozen)


def _frozen(pieces: Pieces, values: dict[Expr, Expr]) -> Pieces:
    return replace(pieces, formulas=substitute(pieces.formulas, values))
