"""A plan: what is removed from a posterior, and the updates that sample what is left."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import NO_CELLS, Ints, join
from minibugs.algebra.store import Kind, Store
from minibugs.catalog.distribution import Space
from minibugs.density.log_density import LogDensity
from minibugs.graph.model import Graph, Plate
from minibugs.mcmc import tuning
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.updates.base import Update
from minibugs.mcmc.updates.nuts import Nuts
from minibugs.structure.lattice import Move
from minibugs.structure.target import Target, has_parents


class Removed(NamedTuple):
    """Unknowns that a rewrite summed or integrated out, and how to draw them back."""

    cells: Ints
    title: str
    make: Callable[[], Update]
    """The update is an exact draw, given the state and all that was removed later."""


@dataclass(eq=False)
class Draft:
    """The plan for one target, as the rules fill it in. Rewrites come before any update."""

    strategy: Strategy
    target: Target
    mutual: Ints
    """Pairs of unknowns that are each other's parents."""
    large_counts: Ints = field(default_factory=lambda: NO_CELLS)
    """Discrete unknowns that may move along the gradient, if no rewrite removes them."""
    reserved: Ints = field(default_factory=lambda: NO_CELLS)
    """Cells under a constraint that only single-site and special updates understand."""
    indicators: Ints = field(default_factory=lambda: NO_CELLS)
    """Those of them that switch coefficients."""
    removed: list[Removed] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    density: LogDensity | None = None
    """That of the unknowns which move along the gradient."""
    nuts: Nuts | None = None
    """The update that moves them, unless it serves large counts."""
    exchanged: list[tuple[Ints, list[Move] | None]] = field(default_factory=list)
    """Lines of cells under fixed sums, with their moves if they are counts."""
    forced: list[Ints] = field(default_factory=list)
    """Unknowns that have only one possible value."""
    rivals: list[Strategy] = field(default_factory=list)
    """Plans that may well mix better."""

    def __post_init__(self) -> None:
        self.stated = self.target
        """The target before any rewrite."""

    @property
    def store(self) -> Store:
        return self.target.store

    @property
    def assigned(self) -> Ints:
        return join(update.cells for update in self.updates)

    @property
    def excluded(self) -> Ints:
        """The cells that an ordinary rule must leave alone."""
        return join([self.reserved, self.assigned])

    def unassigned(self, but: Ints = NO_CELLS) -> list[Plate]:
        """The rows of priors that have no update yet, and none of these cells."""
        unknown = self.store.mask(self.target.unknowns())
        taken = unknown & self.store.mask(join([self.assigned, but]))
        return [
            part
            for plate in self.target.priors
            for part in plate.where(
                unknown[plate.cells].any(axis=1) & ~taken[plate.cells].any(axis=1)
            )
        ]


Rule = Callable[[Draft], None]


@dataclass(frozen=True, eq=False)
class Plan:
    """How a graph's informed unknowns are sampled. It does not depend on what is monitored."""

    graph: Graph
    strategy: Strategy
    full: Target
    """The density of all the informed unknowns, as the model states it, on the plan's own store."""
    stages: list[Draft]
    """One, or one for each part between cuts."""
    sweep: list[Update]
    lock: threading.Lock = field(default_factory=threading.Lock)
    """Held by whoever adds to its store, as making the draw of a removed unknown does."""

    @property
    def store(self) -> Store:
        return self.full.store

    @property
    def removed(self) -> list[Removed]:
        return [each for stage in self.stages for each in stage.removed]

    @cached_property
    def forced(self) -> Ints:
        """Unknowns that have only one possible value, such as the last free share of a simplex."""
        found = [cells for stage in self.stages for cells in stage.forced]
        for plate in self.full.priors:
            if plate.law.space in (Space.SIMPLEX, Space.ZERO_SUM):
                is_unknown = self.store.kind[plate.cells] == Kind.UNKNOWN
                found.append(plate.cells[is_unknown & (is_unknown.sum(axis=1, keepdims=True) == 1)])
        return join(found)

    @property
    def densities(self) -> list[LogDensity]:
        return [stage.density for stage in self.stages if stage.density]

    def updates(self) -> Iterator[Update]:
        """Those of the sweep, and all within them."""
        return (each for update in self.sweep for each in update.walk())

    @property
    def samplers(self) -> dict[str, Ints]:
        """The methods that it uses, NUTS first, each with its cells."""
        names = dict.fromkeys(update.sampler for update in self.updates() if update.sampler)
        return {
            name: join(update.cells for update in self.updates() if update.sampler == name)
            for name in sorted(names, key=lambda name: (name != "NUTS", name != "gibbs"))
        }

    @cached_property
    def state(self) -> Ints:
        """The unknowns that a chain carries from sweep to sweep."""
        cells = np.unique(join(update.cells for update in self.sweep))
        return cells[cells < self.graph.store.size]

    @cached_property
    def parameters(self) -> Ints:
        """A few of those, which best tell where a chain is: the top of the hierarchy first."""
        return telling_parameters(self.full, self.sweep, self.state)

    @property
    def draws_independently(self) -> bool:
        """Whether each sweep is an exact draw, so that no start and no other plan can matter."""
        return len(self.sweep) <= 1 and all(update.needs_no_start for update in self.sweep)

    @property
    def needs_start(self) -> bool:
        """Finding one also shows whether the data are possible."""
        targets = (stage.target for stage in self.stages)
        return bool(self.full.priors) and any(each.plates or each.terms for each in targets)


def telling_parameters(target: Target, updates: Sequence[Update], state: Ints) -> Ints:
    """The leading ones, but for those whose own modes the updates cross."""
    others = np.setdiff1d(state, join(each.cells for each in updates if each.crosses_modes))
    return leading_parameters(target, others if len(others) else state)


def leading_parameters(target: Target, cells: Ints) -> Ints:
    """Small arrays with fixed priors, then other small ones, then a few cells of each large one."""
    among, most = target.store.mask(cells), tuning.LEADING_PARAMETERS
    arrays = [(plate.cells[among[plate.cells]], has_parents(plate)) for plate in target.priors]
    arrays.sort(key=lambda each: (len(each[0]) > most, each[1], len(each[0])))
    chosen = join(own if len(own) <= most else own[:: -(-len(own) // 3)] for own, _ in arrays)
    return chosen[:most]
