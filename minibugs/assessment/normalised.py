"""A model's joint density with all its constants, whose integral is the marginal likelihood."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from minibugs.algebra.indexing import NO_CELLS, Floats, Ints, join
from minibugs.algebra.schedule import values_at
from minibugs.assessment.function import CellFunction
from minibugs.assessment.sample import Sample
from minibugs.assessment.tricks import is_trick
from minibugs.catalog.discrete import SUM
from minibugs.catalog.distribution import Space
from minibugs.catalog.multivariate import MULTINOMIAL
from minibugs.codegen.slots import Slots, places_of
from minibugs.codegen.unit import Table
from minibugs.density.log_density import LogDensity
from minibugs.errors import ModelError
from minibugs.graph.model import CUT, Graph, Plate
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.plan import Draft
from minibugs.mcmc.planner import rewrite
from minibugs.mcmc.rules.constraints import solve_sums
from minibugs.mcmc.rules.discrete import remove_one_hots
from minibugs.mcmc.starts.labels import Relabelling
from minibugs.structure.target import has_parents, informed, target_of

_DRAWS_FOR_CENTRING, _CENTRING_ROUNDS = 1000, 2
"""The centring only affects efficiency, so a rough fit will do. Each round starts from the
coordinates of the last."""


def _obstacle(graph: Graph, plate: Plate) -> tuple[str, str] | None:
    """Why the plate leaves the model without a marginal likelihood, and what to do."""
    law, name = plate.law, graph.names.listing(plate.cells)
    if plate.distribution is CUT:
        return "cut() leaves it without a joint density", "take the cut out"
    if is_trick(graph, plate):
        hint = "write the log likelihood with dloglik, or a constraint with T(,) or sort()"
        return f"the zeros or ones trick in {name} has a constant that is not known", hint
    if plate.distribution is SUM and not all(
        graph.store.facts(x.cell_sets).whole for x in plate.links
    ):
        return f"the dsum for {name} is of real numbers", "give the total a distribution"
    if plate.observed or plate.censored:
        return None
    if not plate.distribution.proper or law.space is Space.ZERO_SUM:
        return f"the prior of {name} is improper", "give it a proper prior, or compare by LOO"
    if np.isin(plate.cells, graph.mutual).any():
        return f"the priors of {name} read one another", "put them in order with sort()"
    if law.censoring and (plate.shape or has_parents(plate)):
        return f"the bounds on {name} leave its prior with an unknown total", "write T(,)"
    is_partition = plate.distribution.name == "dCRP"
    if is_partition or (law.space is Space.COUNTS and plate.distribution is not MULTINOMIAL):
        return f"{plate.distribution.name} is not supported", "compare by LOO"
    return None


def log_prior_total(graph: Graph, model: str) -> float:
    """That of the priors as they are written: I(,) does not scale what it leaves to 1.

    Refuses a model that has no marginal likelihood.
    """
    graph, total = graph.copy(), 0.0
    is_informed = informed(graph)
    for plate in (plate for plate in graph.plates if is_informed[plate.cells].any()):
        if obstacle := _obstacle(graph, plate):
            message = f"{model} has no marginal likelihood: {obstacle[0]}"
            raise ModelError(message, plate.relation.span, obstacle[1])
        if plate.law.censoring and not (plate.observed or plate.censored):
            masses = plate.law.log_probability_of_range()
            total += values_at(graph.store, [masses], plate.rows, graph.store.memory())[0].sum()
    return total


class JointDensity:
    """Of the data and of the unknowns that cannot be summed or integrated out: its `cells`.

    It is a function of real points. Continuous unknowns have their unconstrained coordinates, and
    a whole number is spread evenly over the unit interval around it.
    """

    def __init__(self, graph: Graph, kept: Ints = NO_CELLS, rewritten: bool = True) -> None:
        self.graph = working = graph.copy()
        draft = Draft(Strategy.GRADIENT, target_of(working, informed(working)), graph.mutual, kept)
        if rewritten:
            remove_one_hots(draft)
        solve_sums(draft)
        if rewritten:
            rewrite(draft)
        self._target, store = draft.target, working.store
        self.cells = np.unique(draft.target.unknowns())
        self.discrete = self.cells[store.is_whole(self.cells)]
        self._relabellings: Sequence[Relabelling] = ()
        self._density: LogDensity | None = None
        if priors := [plate for plate in draft.target.priors if not plate.law.space.discrete]:
            self._density = LogDensity(draft.target, priors, relative=True)
            self._memory = self._density.compile(working)
        else:
            self._function = CellFunction(working, sums=[draft.target.all_terms()])
        # The Jacobian of a Cholesky factor has a 2 for each row, which a sampler has no use for.
        self._constant = math.log(2) * sum(
            p.rows * p.shape[0] for p in priors if p.law.space is Space.MATRIX
        )
        self._slots = Slots.of(store, self.discrete)

    def keep_to(self, relabellings: Sequence[Relabelling]) -> None:
        """Moves all the mass into the labelling that the draws are in. Its keys must be kept."""
        self._relabellings = relabellings

    def points(self, sample: Sample, rng: np.random.Generator) -> Floats:
        """Of shape (chain, draw, coordinate). The coordinates are first fitted to the draws."""
        values = np.concatenate(sample.values(self.cells))
        whole = values[:, places_of(self.discrete, self.cells)]
        points = whole + rng.uniform(-0.5, 0.5, whole.shape)
        if density := self._density:
            slots = Slots.of(self.graph.store, self.cells)
            states = Table(slots.addresses(self._memory.code.stride), slots.with_logs(values))
            some = Table(states.addresses, states.rows[:: 1 + len(values) // _DRAWS_FOR_CENTRING])
            for _ in range(_CENTRING_ROUNDS):
                with np.errstate(all="ignore"):
                    density.refit_centrings(self._memory, some)
            points = np.hstack([points, density.unconstrain(self._memory, states)])
        return points.reshape(*sample.shape, -1)

    @np.errstate(all="ignore")
    def __call__(self, points: Floats) -> Floats:
        store, (whole, real) = self.graph.store, np.hsplit(points, [len(self.discrete)])
        whole = np.rint(whole)
        within = whole.clip(store.low[self.discrete], store.high[self.discrete])
        is_possible = (whole == within).all(axis=1)
        if not (density := self._density):
            logs = self._function(within[:, places_of(self._function.inputs, self.discrete)])[:, 0]
            return np.where(is_possible & (logs < np.inf), logs, -np.inf)
        addresses = join([self._slots.addresses(self._memory.code.stride), density.coordinates])
        table = Table(addresses, np.hstack([self._slots.with_logs(within), real]))
        logs = density.whole_value(self._memory, table) + self._constant
        for each in self._relabellings:
            values = density.constrain(self._memory, table)
            keys = values[:, places_of(each.slots.cells[each.key], density.cells)]
            is_possible &= (np.argsort(np.argsort(keys), axis=1) == each.ranks).all(axis=1)
            logs += math.lgamma(each.count + 1)
        return np.where(is_possible & (logs < np.inf), logs, -np.inf)
