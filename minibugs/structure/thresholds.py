"""An unknown that is only compared with thresholds is a finite one, whose chances are its cdf's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import ZERO, Expr, as_expr, const, postorder, rebuild, take
from minibugs.algebra.facts import COUNT, TRUTH
from minibugs.algebra.fingerprints import fingerprints
from minibugs.algebra.flow import Flow
from minibugs.algebra.indexing import (
    Floats,
    Ints,
    distinct,
    expand,
    group_rows,
    join,
    split_rows,
)
from minibugs.algebra.inline import inline
from minibugs.algebra.nodes import Computed, Map, Term, touching
from minibugs.algebra.ops import is_whole, maximum, minimum, require, select
from minibugs.algebra.store import Store
from minibugs.catalog.discrete import INTERVAL
from minibugs.catalog.distribution import INF, Space
from minibugs.catalog.law import Law
from minibugs.graph.model import Plate
from minibugs.graph.statements import can_be_censored, narrowed
from minibugs.structure.censoring import has_cheap_tails
from minibugs.structure.change_points import tabulated
from minibugs.structure.comparisons import INEQUALITIES, Cuts, compared_read, crossing, cuts_in
from minibugs.structure.renaming import Renaming
from minibugs.structure.smoothness import in_step_functions
from minibugs.structure.summing_out import MOST_STATES, Recoded
from minibugs.structure.target import Target, inlined_terms

_MOST_UNKNOWN_CUTS = 4
"""For one unknown. Their order is not known, so each doubles its states."""
_MANY_CUTS, _MANY_ROWS = 8, 64
"""With more of both, evaluating every row in every state costs far more than running sums."""


def recode_compared(
    target: Target, excluded: Ints, most_states: float
) -> tuple[Target, list[Recoded]]:
    """Puts finite stand-ins in place of the unknowns that are only compared with thresholds."""
    recoded: list[Recoded] = []
    intervals = [plate for plate in target.plates if plate.distribution is INTERVAL]
    stepped = join([in_step_functions(target), *(k.cells() for p in intervals for k in p.links)])
    wanted = np.setdiff1d(stepped, excluded)
    while priors := [plate for plate in target.priors if np.isin(plate.cells, wanted).any()]:
        prior, cells = priors[0], np.intersect1d(priors[0].cells, wanted)
        wanted = np.setdiff1d(wanted, cells)
        if prior.absorbed or not can_be_censored(prior.law):
            continue
        if prior.law.space is Space.WHOLE and target.store.states(cells).max() < INF:
            target, found = _finite_change_points(target, cells, excluded, most_states)
        elif prior.law.has_quantile and prior.distribution.tails and has_cheap_tails(prior.law):
            target, found = _with_stand_ins(target, cells, excluded, most_states)
        else:
            continue
        recoded += found
    return target, recoded


def _other_discrete(target: Target, cells: Ints, excluded: Ints) -> Ints:
    discrete = target.unknowns(plate for plate in target.priors if plate.law.space.discrete)
    return np.setdiff1d(discrete, join([cells, excluded]))


def _finite_change_points(
    target: Target, cells: Ints, excluded: Ints, most_states: float
) -> tuple[Target, list[Recoded]]:
    """They need no stand-ins, but only their likelihood as a table."""
    store, states = target.store, target.store.states(cells)
    if not _MANY_CUTS < states.max() <= most_states or states.sum() > MOST_STATES**2:
        return target, []
    if _rows_reading(target, cells) <= _MANY_ROWS * len(cells):
        return target, []
    step, low = np.arange(states.max()), store.low[cells]
    points = np.where(step < states[:, None], low[:, None] + step, INF)
    others = _other_discrete(target, cells, excluded)
    table = tabulated(target, cells, points, store.read(cells) - const(low), others)
    return (table, [Recoded(cells, cells[:, None], None)]) if table else (target, [])


def _rows_reading(target: Target, cells: Ints) -> int:
    inside = target.split(cells)[0]
    return sum(plate.rows for plate in inside.plates) + sum(term.rows for term in inside.terms)


def _with_stand_ins(
    target: Target, cells: Ints, excluded: Ints, most_states: float
) -> tuple[Target, list[Recoded]]:
    """The cells are of one statement."""
    cuts = cuts_in(_intervals_as_inequalities(target, cells), cells)
    if not len(cuts.cell):
        return target, []
    cells = distinct(cuts.cell)
    plain = _intervals_as_inequalities(target, cells)
    if np.isnan(cuts.value).any():
        return _by_indicators(plain, cells) or (target, [])
    others = _other_discrete(target, cells, excluded)
    return _by_intervals(plain, cuts, others, most_states) or (target, [])


def _intervals_as_inequalities(target: Target, cells: Ints) -> Target:
    """An observed dinterval of the cells says that they lie between two of its cut points."""
    store, own, plates, terms = target.store, target.store.mask(cells), [], list(target.terms)
    for plate in target.plates:
        if plate.distribution is not INTERVAL:
            plates.append(plate)
            continue
        is_hit = touching(Term(plate.rows, plate.law.scalar(0)).links, plate.rows, own)
        plates += plate.where(~is_hit)
        for part in plate.where(is_hit):
            (y,) = store.known([store.read(part.cells[:, 0])], part.rows)
            end = (y == 0) - 1 * (y == part.law.array(1).size)
            terms += [t for rows in split_rows(end) for t in _between(part.take(rows))]
    return Target(store, plates, terms) if len(terms) > len(target.terms) else target


def _between(plate: Plate) -> list[Term]:
    law, y = plate.law, plate.law.store.read(plate.cells[:, 0])
    t, cuts = law.scalar(0), law.array(1)
    conditions = [law.is_valid() & is_whole(y) & (y >= 0) & (y <= cuts.size)]
    if not y.equals(0):
        conditions.append(select(y < 1, -INF, cuts.at(y - 1)) < t)
    if not y.equals(cuts.size):
        conditions.append(t <= select(y >= cuts.size, INF, cuts.at(y)))
    return [Term(plate.rows, require(each)) for each in conditions]


def _without_priors(target: Target, cells: Ints) -> tuple[Target, Plate]:
    """The target less the cells' own plate, and that plate."""
    own = target.store.mask(cells)
    (prior,) = [part for plate in target.priors for part in plate.where(own[plate.cells[:, 0]])]
    plates = [part for plate in target.plates for part in plate.where(~own[plate.cells[:, 0]])]
    return replace(target, plates=plates), prior.take(np.argsort(prior.cells[:, 0]))


def _above_and_up_to(law: Law, lower: Expr, upper: Expr) -> Law:
    least = lower + 1 if law.space.discrete else lower
    return replace(law, censoring=narrowed(law.censoring, least, upper))


def _log_mass(law: Law) -> Expr:
    low, high = law.bounds()
    is_open = low <= high if law.space.discrete else low < high
    return select(is_open, law.log_probability_of_range(), -INF)


def _log_mass_of_side(law: Law, cut: Expr, is_above: Expr) -> Expr:
    """One tail is cheaper than a difference of two."""
    if law.distribution.is_symmetric and not law.is_bounded:
        return law.symmetric_tail(cut, is_above) + require(law.is_valid())
    sides = (cut, as_expr(INF)), (as_expr(-INF), cut)
    return select(is_above, *(_log_mass(_above_and_up_to(law, *side)) for side in sides))


class _AtPoints(Renaming):
    """Inlines the new cells, so that a node which compares them reads their stand-ins."""

    def node(self, node: Computed) -> Computed:
        node = super().node(node)
        if not isinstance(node, Map):
            return node
        piece, *others = inline(self.store, node.exprs, len(node.cells))
        return node if others else replace(node, exprs=tuple(piece.exprs))


def _by_intervals(
    target: Target, cuts: Cuts, others: Ints, most_states: float
) -> tuple[Target, list[Recoded]] | None:
    """With fixed cuts, the stand-in numbers the intervals between them."""
    store, cells = target.store, distinct(cuts.cell)
    ends, states = _ends(store, cells, cuts)
    if states.max() > most_states:
        return None
    numbers = store.variables(len(cells), COUNT)
    store.high[numbers] = states - 1
    row, state = const(np.arange(len(cells))), store.read(numbers)
    points = _inner_points(ends, states, bool(store.is_whole(cells).all()))
    if states.max() > _MANY_CUTS and _rows_reading(target, cells) > _MANY_ROWS * len(cells):
        table = tabulated(target, cells, points, state, others)
        if table is None and len(cuts.cell) > _MANY_ROWS * len(cells):
            return None
        target = table or target
    target, prior = _without_priors(target, cells)
    point = store.pick(store.constant(np.where(points < INF, points, points[:, :1])), row, state)
    flow = replace(target, plates=[*target.plates, prior]).flow
    renaming = _AtPoints(store, flow, cells, store.define(point, len(cells)))
    ends[:, 0], ends[np.arange(len(cells)), states] = -INF, INF  # the law knows its own support
    target, table_cells = renaming.target(target), store.constant(ends)
    lower, upper = (store.pick(table_cells, row, state + k) for k in (0, 1))
    law = renaming.plate(prior).law
    within = _above_and_up_to(law, lower, upper)
    has_one_cut = (states == 2).all()
    mass = _log_mass_of_side(law, const(ends[:, 1]), state) if has_one_cut else _log_mass(within)
    masses = inlined_terms(store, Term(len(cells), mass))
    recoded = Recoded(cells, numbers[:, None], within.draw)
    return replace(target, terms=[*target.terms, *masses]), [recoded]


def _ends(store: Store, cells: Ints, cuts: Cuts) -> tuple[Floats, Ints]:
    """For each cell, the ends of its intervals, padded with infinity; and how many those are."""
    below = store.low[cells] - store.is_whole(cells)
    place = np.searchsorted(cells, cuts.cell)
    is_inside = (cuts.value > below[place]) & (cuts.value < store.high[cuts.cell])
    owner = join([np.arange(len(cells)), place[is_inside], np.arange(len(cells))])
    value = np.concatenate([below, cuts.value[is_inside], store.high[cells]])
    first, _ = group_rows([owner, value], len(owner))
    first = first[np.lexsort((value[first], owner[first]))]
    counts = np.bincount(owner[first])
    ends = np.full((len(cells), counts.max()), INF)
    ends[expand(counts)] = value[first]
    return ends, counts - 1


def _inner_points(ends: Floats, states: Ints, are_whole: bool) -> Floats:
    """A value within each interval, and infinity in the padding."""
    lower, upper = ends[:, :-1], ends[:, 1:]
    with np.errstate(invalid="ignore"):
        near = np.where(upper < INF, upper - 1 - abs(upper), 0)
        low = np.where(lower > -INF, lower, near)
        points = (low + np.where(upper < INF, upper, low + 1 + abs(low))) / 2
    is_used = np.arange(points.shape[1]) < states[:, None]
    return np.where(is_used, np.ceil(points) if are_whole else points, INF)


class _Indicators(Renaming):
    """Replaces each comparison of some unknowns by a new binary one: "is above this cut"."""

    def __init__(self, store: Store, flow: Flow[Computed], cells: Ints) -> None:
        shape = len(cells), _MOST_UNKNOWN_CUTS
        self.bits = store.variables(int(np.prod(shape)), TRUTH).reshape(shape)
        self.cuts, self.counts = np.full(shape, ZERO), np.zeros(len(cells), np.int64)
        self._keys, self._cells = np.zeros((*shape, 2), np.uint64), cells
        self._own = store.mask(cells)
        super().__init__(store, flow, cells, np.full(len(cells), ZERO))

    def exprs(self, exprs: Sequence[Expr]) -> list[Expr]:
        return super().exprs(rebuild(exprs, self._replaced))

    def _replaced(self, part: Expr, args: tuple[Expr, ...]) -> Expr | None:
        if part.op not in INEQUALITIES:
            return None
        part = args[0] < args[1] if part.op == "lt" else args[0] <= args[1]
        read = compared_read(part, self._own)
        if read is None or (found := crossing(part, read)) is None:
            return part
        rows = max(each.data.size for each in postorder([part]) if each.op != "pick")
        is_own, bits = self._own[read.column(rows)], np.full(rows, ZERO)
        (cut,) = super().exprs(take([found.cut], np.flatnonzero(is_own)))
        bits[is_own] = self._bits_for(np.searchsorted(self._cells, read.column(rows)[is_own]), cut)
        is_above = self.store.read(bits)
        return select(const(is_own), is_above if found.rises else ~is_above, part)

    def _bits_for(self, owner: Ints, cut: Expr) -> Ints:
        """Comparisons with the same cut share a bit."""
        keys = fingerprints(cut, len(owner))
        is_same = (self._keys[owner] == keys[:, None]).all(axis=2)
        new = np.flatnonzero(~is_same.any(axis=1))
        new = new[group_rows([owner[new], *keys[new].view(np.int64).T], len(new))[0]]
        if len(new):
            new, added = new[np.argsort(owner[new])], np.bincount(owner[new])
            slot = np.minimum(self.counts[owner[new]] + expand(added)[1], _MOST_UNKNOWN_CUTS - 1)
            self._keys[owner[new], slot] = keys[new]
            self.cuts[owner[new], slot] = self.store.define(take([cut], new)[0], len(new))
            self.counts[: len(added)] += added
        slot = (self._keys[owner] == keys[:, None]).all(axis=2).argmax(axis=1)
        return np.asarray(self.bits[owner, slot])


def _by_indicators(target: Target, cells: Ints) -> tuple[Target, list[Recoded]] | None:
    """With cuts that are unknown too, each has a binary stand-in."""
    store, flow = target.store, target.flow
    target, prior = _without_priors(target, cells)
    renaming = _Indicators(store, flow, cells)
    target, whole_law = renaming.target(target), renaming.plate(prior).law
    if renaming.counts.max() > _MOST_UNKNOWN_CUTS or not renaming.counts.all():
        return None
    terms, recoded = list(target.terms), []
    for rows in split_rows(renaming.counts):
        bits, cuts = (x[rows, : renaming.counts[rows[0]]] for x in (renaming.bits, renaming.cuts))
        pairs = [(store.read(b), store.read(c)) for b, c in zip(bits.T, cuts.T, strict=True)]
        lower, upper, law = as_expr(-INF), as_expr(INF), whole_law.take(rows)
        for is_above, cut in pairs:
            lower = maximum(lower, select(is_above, cut, -INF))
            upper = minimum(upper, select(is_above, INF, cut))
        within = _above_and_up_to(law, lower, upper)
        (is_above, cut), *others = pairs
        mass = _log_mass(within) if others else _log_mass_of_side(law, cut, is_above)
        terms += inlined_terms(store, Term(len(rows), mass))
        recoded.append(Recoded(cells[rows], bits, within.draw))
    return replace(target, terms=terms), recoded
