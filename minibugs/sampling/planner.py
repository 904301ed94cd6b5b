"""Assigns an update to every unknown that the data inform. The rest are drawn forward."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Ints, Mask, join, matches
from minibugs.algebra.store import Kind, Store
from minibugs.catalog.conjugacy import WISHART
from minibugs.catalog.discrete import CATEGORICAL
from minibugs.catalog.distribution import Space
from minibugs.catalog.law import Law
from minibugs.graph.forward import draw_forward
from minibugs.graph.model import CUT, Graph, Plate
from minibugs.sampling import roles
from minibugs.sampling.settings import Strategy
from minibugs.sampling.updates.assignment import Assignment
from minibugs.sampling.updates.base import Update
from minibugs.sampling.updates.conditional import Conditional, factors_of
from minibugs.sampling.updates.direct import DirectDraw, conjugate_draw
from minibugs.sampling.updates.enumeration import Enumeration
from minibugs.sampling.updates.gaussian import gaussian_draw
from minibugs.sampling.updates.nuts import ACCEPTANCE, CAREFUL_ACCEPTANCE, Nuts
from minibugs.sampling.updates.repeated import Repeated
from minibugs.sampling.updates.slice import Exchange, RealSlice, WholeSlice
from minibugs.sampling.updates.walk import Walk
from minibugs.structure.centring import LARGEST_VECTOR
from minibugs.structure.collapse import collapse_layers, integrate_censored
from minibugs.structure.conjugate import Conjugate, find_conjugate
from minibugs.structure.coordinates import Chart, unconstrain
from minibugs.structure.counts import sum_out_with_counts
from minibugs.structure.gaussian import find_gaussian, gaussian_block
from minibugs.structure.summing_out import sum_out
from minibugs.structure.sums import FixedSum, fixed_sums
from minibugs.structure.target import Target, informed, target_of

_FEW_STATES = 16
_FEW_LEFTOVERS = 4
_MANY_PARAMETERS = 100
_FEW_LATENT = 50


class Afterwards(NamedTuple):
    """Unknowns that the sweep does without, and how to draw them given those that it has."""

    cells: Ints
    title: str
    make: Callable[[], Update]


@dataclass(eq=False)
class Plan:
    graph: Graph
    store: Store
    strategy: Strategy
    full: Target
    """The density of all the informed unknowns, as the model states it."""
    targets: list[Target] = field(default_factory=list)
    """What the sweep samples, after anything has been summed out."""
    sweep: list[Update] = field(default_factory=list)
    report: list[Update] = field(default_factory=list)
    """Draws that are made only when a draw is kept."""
    unneeded: list[Afterwards] = field(default_factory=list)
    """Unknowns that are not in the sweep, and that nothing monitored depends on."""
    forward: list[Plate] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    sums: list[FixedSum] = field(default_factory=list)
    forced: list[Ints] = field(default_factory=list)
    """Unknowns that have only one possible value."""
    has_jumps: bool = False

    @property
    def updates(self) -> list[Update]:
        return [part for update in (*self.sweep, *self.report) for part in (update, *update.parts)]

    @property
    def rival(self) -> Strategy | None:
        """The plan to try if this one mixes slowly."""
        if self.strategy is Strategy.CONJUGATE and self.sweep:
            return Strategy.GRADIENT
        return Strategy.GUARDED if self.strategy is Strategy.GRADIENT and self.has_jumps else None

    @property
    def needs_start(self) -> bool:
        """Finding one also shows whether the data are possible."""
        return bool(self.full.priors) and any(t.plates or t.terms for t in self.targets)

    @property
    def unread(self) -> Mask:
        """Observations that were merged into others, and that nothing else reads."""
        store, observed = self.store, [plate for plate in self.graph.plates if plate.observed]
        mask = store.mask(join(plate.cells for plate in observed)) & store.of_kind(Kind.FIXED)
        links = [link for owner in (*store.nodes, *self.graph.plates) for link in owner.links]
        for cells in (*(link.cells() for link in links), *(p.cells for p in self.full.plates)):
            mask[cells] = False
        return mask

    @property
    def state(self) -> Ints:
        """The model's unknowns that a chain carries from sweep to sweep."""
        return join(update.cells for update in self.sweep)


def make_plan(graph: Graph, wanted: Ints, strategy: Strategy | None) -> Plan:
    """With no strategy, the one that the model's structure suggests."""
    informed_cells = informed(graph, wanted)
    needed = graph.flow().upstream(graph.store.mask(wanted))
    cuts = [
        part
        for p in graph.plates
        if p.distribution is CUT
        for part in p.where(informed_cells[p.cells[:, 0]])
    ]
    full = target_of(graph, informed_cells)
    store = graph.store.copy()
    plan = Plan(graph, store, strategy or _suggested(full), full)
    stages = [_Stage(plan, part.on(store), needed) for part in _cut_into_stages(full, cuts)]
    copies = (
        [DirectDraw(cut.cells, cut.law.on(store), "copied through cut()") for cut in cuts]
        if cuts
        else []
    )
    for number, stage in enumerate(stages):
        updates = stage.updates()
        plan.sweep += [*copies, Repeated(updates)] if number else updates
    if len(stages) == 1:
        plan.sweep += copies
    if len(plan.sweep) == 1 and isinstance(plan.sweep[0], Nuts):
        plan.sweep[0].is_alone = True
    moved = store.mask(join([*(u.cells for u in plan.updates), *(u.cells for u in plan.unneeded)]))
    moved[join(plan.forced)] = True
    assert moved[full.unknowns()].all(), "an unknown has no update"
    for plate in graph.unknown_plates:
        first = plate.targets[:, 0]
        plan.forward += plate.where(needed[plate.targets].any(axis=1) & ~informed_cells[first])
    for plate in plan.forward:
        draw_forward(plate.on(store))
    return plan


def _suggested(target: Target) -> Strategy:
    """Conjugate draws win where they cover nearly everything and no discrete unknown slows them."""
    blocked = target.read_indirectly()
    continuous = [plate for plate in target.priors if not plate.law.space.discrete]
    covered = [
        target.unknowns([c.prior])
        for p in continuous
        if (c := find_conjugate(target, p, blocked)[0])
    ]
    cells = target.unknowns(continuous)
    gaussian = find_gaussian(target, target.store.mask())[0]
    left = np.setdiff1d(cells, join([*covered, gaussian]))
    if latent := len(target.unknowns()) - len(cells):
        is_wide = len(cells) > _MANY_PARAMETERS or latent <= _FEW_LATENT
        return Strategy.CONJUGATE if not len(left) and is_wide else Strategy.GRADIENT
    few_left = len(left) <= _FEW_LEFTOVERS and len(gaussian) > 2 * len(left)
    return Strategy.CONJUGATE if not len(left) or few_left else Strategy.GRADIENT


def _cut_into_stages(target: Target, cuts: list[Plate]) -> list[Target]:
    """Parts of the target, each of which lies below a cut of those before it."""
    if not cuts:
        return [target]
    flow, labels = target.flow, target.components()
    depth = np.zeros(len(labels), np.int64)
    for _ in cuts:
        for cut in cuts:
            read = join(link.cells() for link in cut.links)
            above = labels[np.flatnonzero(flow.upstream(target.store.mask(read))[: len(labels)])]
            below = np.setdiff1d(labels[cut.cells], above)
            depth[below] = np.maximum(depth[below], depth[above].max(initial=0) + 1)
    unknowns = target.unknowns()
    levels = depth[labels[unknowns]]
    return [
        target.split(unknowns[levels == level])[0] for level in range(levels.max(initial=0) + 1)
    ]


class _Stage:
    """Plans one target. Each step takes the unknowns that it can; slice sampling takes the rest."""

    def __init__(self, plan: Plan, target: Target, needed: Mask) -> None:
        self.plan, self.target, self.store, self.needed = plan, target, plan.store, needed
        self.strategy, self._labels = plan.strategy, target.components()
        sums = fixed_sums(target)
        plan.sums += sums
        self.special = join([plan.graph.mutual, *(each.lines for each in sums)])
        """Cells that only single-site updates understand."""
        self.taken: list[Ints] = [each.lines for each in sums]
        self.makers: list[Callable[[], list[Update]]] = []
        """Updates are made last, when it is known which cells have become computed."""
        self.afterwards: list[Afterwards] = []
        for each in sums:
            if each.lines.shape[1] > 1:
                self.makers.append(partial(self._exchange, each.lines))
            else:
                plan.forced.append(each.lines.ravel())
        if self.strategy is Strategy.CONJUGATE:
            self._draw_independent()
            self._walk()
            self._gaussian()
            self._conjugate(self.store.mask(self.target.unknowns()))
        elif self.strategy is not Strategy.SLICE:
            self._draw_independent()
            self._by_gradient()
        self._single_sites()
        plan.targets.append(self.target)

    def updates(self) -> list[Update]:
        """Also adds to the plan's report whatever the monitors need drawn back."""
        needed, labels = self.needed, self._labels
        wanted = np.zeros(len(labels), bool)  # of each component
        report: list[Afterwards] = []
        unneeded = []
        for later in self.afterwards:
            # A draw may read whatever was removed from its component after it.
            own = later.cells[later.cells < len(needed)]
            is_helper = len(own) < len(later.cells) and bool(report)
            if is_helper or needed[own].any() or wanted[labels[own]].any():
                wanted[labels[own]] = True
                report.append(later)
            else:
                unneeded.append(later)
        self.plan.report += [later.make() for later in reversed(report)]
        self.plan.unneeded += reversed(unneeded)
        return [update for make in self.makers for update in make()]

    def _excluded(self) -> Mask:
        return self.store.mask(join([self.special, *self.taken]))

    def _open(self, wanted: Mask | None = None) -> list[Plate]:
        """The plates' rows that have no update yet, and whose cells are all wanted."""
        store, parts = self.store, []
        out = store.mask(join(self.taken))
        unknown = store.mask(self.target.unknowns())
        if wanted is not None:
            out |= unknown & ~roles.widened(wanted, store.size)
        for plate in self.target.priors:
            parts += plate.where(unknown[plate.cells].any(axis=1) & ~out[plate.cells].any(axis=1))
        return parts

    def _conjugates(self, wanted: Mask | None = None) -> list[Conjugate]:
        blocked = self.target.read_indirectly() | self._excluded()
        found = (
            find_conjugate(self.target, plate, roles.widened(blocked, self.store.size))[0]
            for plate in self._open(wanted)
        )
        return [each for each in found if each]

    def _draw_independent(self) -> None:
        """Unknowns with a closed-form posterior of their own need no chain."""
        if any(plate.distribution is CUT for plate in self.plan.graph.plates):
            return
        for found in self._conjugates():
            if found.is_closed:
                cells = self.target.unknowns([found.prior])
                self.target = self.target.split(cells)[1]
                title = f"independent {found.family.title} draws"
                self.afterwards.append(Afterwards(cells, title, partial(conjugate_draw, found)))

    def _walk(self) -> None:
        if summed := sum_out(self.target, self._excluded()):
            self.plan.forced.append(summed.paths.forced)
            self.taken.append(summed.paths.cells)
            self.makers.append(
                lambda: [Walk(self.store, summed.paths, "joint draw of each linked group")]
            )

    def _sum_out(self) -> None:
        store, title = self.store, "summed out"
        summed, counts = sum_out_with_counts(self.target, self._excluded())
        for cells, draw in counts:
            self.afterwards.append(
                Afterwards(cells, title, partial(Assignment, store, cells, draw, title))
            )
        if summed:
            self.target, paths = summed
            self.plan.forced.append(paths.forced)
            self.afterwards.append(
                Afterwards(paths.cells, title, partial(Walk, store, paths, title))
            )

    def _gaussian(self) -> None:
        cells, quadratics = find_gaussian(self.target, self._excluded())
        if len(cells) < 2 and any(
            self.store.mask(found.prior.cells)[cells].all() for found in self._conjugates()
        ):
            return
        block = gaussian_block(self.store, cells, quadratics) if len(cells) else None
        if block and (make := gaussian_draw(self.store, block)):
            self.taken.append(cells)
            self.makers.append(lambda: [make()])

    def _conjugate(self, wanted: Mask) -> list[Ints]:
        found = self._conjugates(wanted)
        self.makers.append(lambda: [conjugate_draw(each) for each in found])
        cells = [self.target.unknowns([each.prior]) for each in found]
        self.taken += cells
        return cells

    def _by_gradient(self) -> None:
        store = self.store
        jumps, walls = roles.behind_jumps(self.target), roles.behind_walls(self.target)
        self.target, censored = integrate_censored(self.target, self._excluded())
        for plate in censored:
            self._draw_afterwards(plate.cells, plate.law, "censored, so integrated out")
        self._sum_out()
        self.target, layers = collapse_layers(self.target, self._excluded())
        for cells, law in layers[::-1]:
            self._draw_afterwards(cells, law, "conjugate layer, integrated out")
        discrete = self.target.unknowns(p for p in self.target.priors if p.law.space.discrete)
        unsuited = roles.beside(self.target, discrete) if len(discrete) else store.mask()
        unsuited = roles.widened(unsuited, store.size) | roles.widened(walls, store.size)
        unsuited |= self._excluded()
        jumps = roles.widened(jumps, store.size)
        if self.strategy is Strategy.GUARDED:
            unsuited |= jumps
        wisharts = [p for p in self.target.priors if p.distribution in WISHART.priors]
        careful = self.strategy is Strategy.CAREFUL
        matrices = store.mask(
            join(p.cells for p in wisharts if not careful or p.shape[0] > LARGEST_VECTOR)
        )
        pinned = self._conjugate(unsuited | matrices)
        priors = [plate for plate in self._open(~unsuited) if not plate.law.space.discrete]
        if not priors:
            return
        self.plan.has_jumps |= bool(jumps[self.target.unknowns(priors)].any())
        self.target, chart = unconstrain(
            self.target,
            priors,
            self.strategy is not Strategy.CENTRED,
            store.mask(join([*pinned, self.special])),
        )
        self.plan.charts.append(chart)
        if len(chart.coordinates):
            self.makers.append(
                lambda: [Nuts(self.target, chart, CAREFUL_ACCEPTANCE if careful else ACCEPTANCE)]
            )
        if careful:
            self.makers.append(partial(self._slices, chart))

    def _draw_afterwards(self, cells: Ints, law: Law, title: str) -> None:
        self.afterwards.append(Afterwards(cells, title, partial(DirectDraw, cells, law, title)))

    def _single_sites(self) -> None:
        plates = self._open()
        for plate in (plate for plate in plates if plate.law.space is Space.WHOLE):
            self.makers.append(partial(self._discrete, plate))
        if continuous := [plate for plate in plates if not plate.law.space.discrete]:
            self.target, chart = unconstrain(self.target, continuous, jointly=False)
            self.plan.charts.insert(0, chart)
            self.makers.append(partial(self._slices, chart))

    def _conditional(self, elements: Ints, cells: Ints | None = None) -> Conditional:
        """`cells` are the model's unknowns, where the elements are their coordinates."""
        mutual, ignored = self.plan.graph.mutual, None
        cells = elements if cells is None else cells
        if len(mutual) and cells.shape == (len(elements),) and np.isin(cells, mutual).any():
            mutual = mutual[np.argsort(mutual[:, 0], kind="stable")]
            element, pair = matches(mutual[:, 0], cells)
            ignored = np.column_stack([element, mutual[pair, 1]])
        return Conditional(
            self.store, factors_of(self.target.split(elements.ravel())[0]), elements, ignored
        )

    def _exchange(self, lines: Ints) -> list[Update]:
        return [Exchange(self._conditional(lines), lines)]

    def _slices(self, chart: Chart) -> list[Update]:
        parts = [part for part in chart.parts if len(part.coordinates)]
        return [
            RealSlice(self._conditional(p.coordinates, p.cells), p.coordinates, p.cells.ravel())
            for p in parts
        ]

    def _discrete(self, plate: Plate) -> list[Update]:
        cells = plate.cells[:, 0]
        few = self.store.states(cells).max() <= _FEW_STATES
        kind = Enumeration if few or plate.distribution is CATEGORICAL else WholeSlice
        return [kind(self._conditional(cells), cells)]
