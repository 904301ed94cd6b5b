"""Finds the indicators of variable selection, and the coefficients that they switch.

An indicator either multiplies its coefficients (Kuo and Mallick 1998; Dellaportas, Forster and
Ntzoufras 2002), or chooses between a narrow and a wide prior for them (George and McCulloch 1993).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from minibugs.algebra.calculus import combine, depending_on
from minibugs.algebra.expr import Expr, as_expr, reads_in, take
from minibugs.algebra.indexing import Floats, Ints, Mask, group_rows, join
from minibugs.algebra.nodes import Link, Term, touching
from minibugs.algebra.reach import Reach
from minibugs.algebra.schedule import memory_with, schedule, values_at
from minibugs.algebra.store import Kind, Store
from minibugs.catalog.continuous import FLAT, UNIFORM
from minibugs.catalog.distribution import Space
from minibugs.catalog.matrices import diagonal
from minibugs.catalog.multivariate import MULTINORMAL
from minibugs.graph.model import Plate
from minibugs.structure.centring import effects_of
from minibugs.structure.smoothness import ancestors, formulas_of, markov_blanket
from minibugs.structure.target import Target, has_parents

_FLAT = 1e-12
"""The precision that stands for that of a flat prior."""
_FEW, _MOST = 60, 2000
"""Coefficients. The matrix of their curvatures is dense, which beyond a few pays only if they meet
in one predictor. Where each has its own data, its indicator is better summed out."""
_MOST_FOR_A_COEFFICIENT, _MOST_FOR_AN_INDICATOR = 3, 30
"""An interaction may need several indicators, and a factor several coefficients. More of the first
are the labels of a mixture, and more of the second are random effects."""


class Switches(NamedTuple):
    """Indicators, and the coefficients that they switch or that stand beside those."""

    indicators: Ints
    opening: Floats
    """Values of the indicators at which no gate is zero. One may lie between its two states."""
    coefficients: Ints
    gate: Ints
    """For each coefficient, a cell with the factor that the indicators put on it."""
    mean: Ints
    precision: Ints
    """Cells with those of a normal density that is like its prior."""
    priors: list[Plate]

    def open_gates(self, store: Store) -> Floats:
        memory = memory_with(store, self.indicators, self.opening)
        return values_at(store, [store.read(self.gate)], len(self.gate), memory)[0]


def find_switches(target: Target, excluded: Ints) -> Switches | None:
    store = target.store
    whole = target.unknowns(plate for plate in target.priors if plate.law.space is Space.WHOLE)
    if not len(binary := np.setdiff1d(whole[store.states(whole) == 2], excluded)):
        return None
    plates = [
        p for p in target.priors if _has_normal_shape(p) and not np.isin(p.cells, excluded).any()
    ]
    if not len(candidates := target.unknowns(plates)):
        return None
    gate, pairs = _gates(target.split(candidates)[0], store.mask(binary), candidates)
    chosen = _choosing_priors(target, plates, binary)
    if len(np.unique(chosen[:, 0])) > 1 and not _meet(target, plates, chosen[:, 0]):
        chosen = chosen[:0]
    pairs = _in_small_groups(np.vstack([pairs, chosen]))
    switched, indicators = np.unique(pairs[:, 0]), np.unique(pairs[:, 1])
    if not 0 < len(switched) <= (_MOST if _meet(target, plates, switched) else _FEW):
        return None

    is_member = store.mask(join([switched, _companions(target, plates, switched)]))
    priors = [part for plate in plates for part in plate.where(is_member[plate.cells].any(axis=1))]
    cells, mean, precision = (join(each) for each in zip(*map(_normal_shape, priors), strict=True))
    parents = ancestors(target, join(link.cells() for plate in priors for link in plate.links))
    if np.isin(cells, parents).any() or (store.kind[cells] != Kind.UNKNOWN).any():
        return None
    gates = np.where(np.isin(cells, switched) & (gate[cells] > 0), gate[cells], store.constant(1.0))
    found = Switches(indicators, store.high[indicators], cells, gates, mean, precision, priors)
    return _opened(store, found, pairs)


def _has_normal_shape(plate: Plate) -> bool:
    """Whether it may be the prior of coefficients, which can be zero or less."""
    if plate.absorbed or (plate.law.store.low[plate.cells] >= 0).any():
        return False
    if plate.shape:
        return plate.distribution is MULTINORMAL and not plate.law.is_bounded
    return plate.distribution in (FLAT, UNIFORM) or bool(effects_of(_unbounded(plate)))


def _unbounded(plate: Plate) -> Plate:
    return replace(plate, law=replace(plate.law, truncation=None, censoring=None))


def _normal_shape(plate: Plate) -> tuple[Ints, Ints, Ints]:
    """Its cells, and cells with their rough means and precisions."""
    law = plate.law
    if plate.shape:
        return plate.cells, law.array(0).cells(), diagonal(law.array(1)).cells()
    if plate.distribution is FLAT:
        mean, precision = as_expr(0), as_expr(_FLAT)
    elif plate.distribution is UNIFORM:
        low, high = law.bounds()
        mean, precision = (low + high) / 2, 12 / (high - low) ** 2
    else:
        ((_, mean, precision),) = effects_of(_unbounded(plate))
    return plate.cells, law.store.define(mean, plate.rows), law.store.define(precision, plate.rows)


def _gated_reads(
    store: Store, formula: Expr, is_binary: Mask
) -> Iterator[tuple[Expr, tuple[Expr, ...]]]:
    """Each read, with the functions of indicators that multiply it."""
    is_given = store.kind[: len(is_binary)] == Kind.FIXED
    switching = depending_on([formula], lambda read: bool(is_binary[read.data].any()))
    switching -= depending_on([formula], lambda read: not (is_binary | is_given)[read.data].all())
    pending, seen = [(formula, tuple[Expr, ...]())], set[tuple[Expr, tuple[Expr, ...]]]()
    while pending:
        part, gates = visit = pending.pop()
        if visit in seen or part in switching:
            continue
        seen.add(visit)
        if part.is_read:
            yield part, gates if part.op == "ref" else ()
        elif part.op in ("mul", "times"):
            factors = _factors(part)
            gates += tuple(factor for factor in factors if factor in switching)
            pending += [(factor, gates) for factor in factors]
        elif part.op == "select" and part.args[0] in switching:
            test, chosen, other = part.args
            pending += [(chosen, (*gates, ~~test)), (other, (*gates, ~test))]
        else:
            pending += [
                (arg, gates if part.op in ("add", "neg", "div") else ()) for arg in part.args
            ]


def _factors(product: Expr) -> list[Expr]:
    if product.op not in ("mul", "times"):
        return [product]
    return [factor for arg in product.args for factor in _factors(arg)]


def _gates(target: Target, is_binary: Mask, candidates: Ints) -> tuple[Ints, Ints]:
    """For each cell, one that holds its gate, or 0; and the pairs of a cell and an indicator.

    A cell has a gate if, apart from its own prior, nothing reads it without one.
    """
    store, is_gated = target.store, target.store.mask(candidates)
    found: list[tuple[Ints, Term]] = []
    for rows, formula in formulas_of(target):
        for read, gates in _gated_reads(store, formula, is_binary):
            if not gates:
                is_gated[read.data] = False
            elif is_gated[read.data].any():
                found.append((read.column(rows), Term(rows, combine("mul", gates))))
    for plate in target.plates:
        for view in (value for value in plate.law.values if not isinstance(value, Expr)):
            is_gated[view.cell_sets] = False
    gate, pairs = np.zeros(len(is_gated), np.int64), [np.zeros((0, 2), np.int64)]
    for cells, (rows, value) in found:
        for read in (read for read in reads_in([value]) if read.op == "ref"):
            both = np.column_stack([cells, read.column(rows)])
            both = both[group_rows(both.T, rows)[0]]
            pairs.append(both[is_gated[both[:, 0]] & is_binary[both[:, 1]]])
        first = group_rows([cells], rows)[0]
        if len(first := first[is_gated[cells[first]]]):
            gate[cells[first]] = store.define(take([value], first)[0], len(first))
    return gate, np.vstack(pairs)


def _choosing_priors(target: Target, plates: list[Plate], binary: Ints) -> Ints:
    """Pairs of a coefficient and an indicator that its prior's spread depends on."""
    store, pairs = target.store, [np.zeros((0, 2), np.int64)]
    moved = target.flow.downstream(store.mask(binary))
    for plate in (plate for plate in plates if touching(plate.links, plate.rows, moved).any()):
        cells, mean, precision = (np.ravel(each) for each in _normal_shape(plate))
        if (store.kind[mean] == Kind.FIXED).all():
            flow = schedule(store, precision)
            row, source = Reach(flow, store.size, binary).of([Link(precision[:, None])])
            pairs.append(np.column_stack([cells[row], binary[source]]))
    return np.vstack(pairs)


def _in_small_groups(pairs: Ints) -> Ints:
    pairs = np.unique(pairs, axis=0)
    for side, most in enumerate((_MOST_FOR_A_COEFFICIENT, _MOST_FOR_AN_INDICATOR)):
        pairs = pairs[np.bincount(pairs[:, side])[pairs[:, side]] <= most]
    return pairs


def _likelihood(target: Target, plates: list[Plate], cells: Ints) -> Target:
    """The rows that read the cells, but for those of the plates."""
    return replace(target, plates=[p for p in target.plates if p not in plates]).split(cells)[0]


def _meet(target: Target, plates: list[Plate], cells: Ints) -> bool:
    """Whether most of the coefficients share a row of the likelihood with the middle one."""
    if not len(cells):
        return False
    middle = cells[len(cells) // 2, None]
    met = np.isin(np.unique(cells), markov_blanket(_likelihood(target, plates, middle), middle))
    return bool(met.mean() > 0.5)


def _companions(target: Target, plates: list[Plate], switched: Ints) -> Ints:
    """Coefficients that are always in, such as an intercept, and must shift as others come in."""
    near = markov_blanket(_likelihood(target, plates, switched), switched)
    found = (np.intersect1d(p.cells, near) for p in plates if not has_parents(p))
    return join(
        cells for cells in found if len(np.setdiff1d(cells, switched)) <= _MOST_FOR_AN_INDICATOR
    )


def _opened(store: Store, switches: Switches, pairs: Ints) -> Switches | None:
    """An indicator that shuts one of its gates goes to its low value, or else halfway."""
    low, high = store.low[switches.indicators], store.high[switches.indicators]
    for other in (low, (low + high) / 2, high):
        shut = switches.coefficients[~(np.abs(switches.open_gates(store)) > 0)]
        if not len(shut):
            return switches
        is_shutting = np.isin(switches.indicators, pairs[np.isin(pairs[:, 0], shut), 1])
        switches = switches._replace(opening=np.where(is_shutting, other, switches.opening))
    return None
