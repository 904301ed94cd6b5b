"""One set of chains on one plan, with its draws. A run makes one or more of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.graph.initial_values import Given
from minibugs.mcmc import tuning
from minibugs.mcmc.chains import ChainGroup
from minibugs.mcmc.convergence import Verdict, judge, settled_apart
from minibugs.mcmc.estimands import Estimands
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.policy import Alternative, Assessment
from minibugs.mcmc.problems import (
    frozen_unknowns,
    has_proper_priors,
    problems_of,
    rare_events,
    runaway_nodes,
)
from minibugs.mcmc.starts.labels import Relabelling
from minibugs.mcmc.starts.modes import Mode
from minibugs.mcmc.trace import Trace
from minibugs.mcmc.updates.tempering import RUNGS
from minibugs.structure.ridges import may_have_ridges

_TEMPERING = Alternative(
    Strategy.TEMPERED, crosses_modes=True, relative_cost=2 * RUNGS, may_be_faster=False
)


@dataclass(eq=False)
class Attempt:
    """Warmed-up chains, and the draws that they have made for some estimands."""

    chains: ChainGroup
    relabellings: Sequence[Relabelling] = ()
    set_up_work: float = 0.0
    has_unreached_modes: bool = False
    """Whether the search found modes that its plan is not known to cross between."""
    has_jumps: bool = False
    """Whether its chains jump between modes, each with a tuning that is already learned."""
    modes: Sequence[Mode] = ()
    """Those modes, unless the chains were restored from a saved fit."""
    trace: Trace | None = None
    estimands: Estimands | None = None
    _verdicts: dict[int, Verdict] = field(default_factory=dict)
    """By the chains' number of sweeps. Only the last two are kept."""

    @property
    def strategy(self) -> Strategy:
        return self.chains.sampler.plan.strategy

    def record(self, trace: Trace, estimands: Estimands) -> None:
        """Drops any earlier draws."""
        self.trace, self.estimands, self._verdicts = trace, estimands, {}

    def labelled_states(self) -> Floats:
        """Each chain's, in the labelling that is summarised."""
        states = np.array([self.chains.sampler.state(memory) for memory in self.chains.memories])
        for relabelling in self.relabellings:
            states = relabelling.ordered(states)
        return states

    def states(self) -> list[Given]:
        cells = self.chains.sampler.slots.cells
        return [Given(cells, own[: len(cells)]) for own in self.labelled_states()]

    def verdict(self) -> Verdict:
        assert self.trace is not None and self.estimands is not None
        workers, key = self.chains.workers, self.trace.burnin + self.trace.sweeps
        if key not in self._verdicts:
            try:
                verdict = judge(self.trace.draws, self.estimands, hurried=workers.must_stop)
            except KeyboardInterrupt:
                workers.interrupted = True
                verdict = judge(self.trace.draws, self.estimands, hurried=True)
            self._verdicts = {**dict(list(self._verdicts.items())[-1:]), key: verdict}
        return self._verdicts[key]

    def assessment(self) -> Assessment:
        trace, estimands, verdict = self.trace, self.estimands, self.verdict()
        assert trace is not None and estimands is not None
        earlier = list(self._verdicts.values())[:-1]
        return Assessment(
            self.strategy,
            trace.warm_up,
            trace.sweeps,
            trace.work + tuning.SUMMARY_COST * trace.diverged.size * len(estimands.judged),
            self.set_up_work,
            verdict.ess,
            verdict.tail_ess,
            verdict.rhat,
            earlier[0].ess if earlier else 0.0,
            trace.divergence_rate,
            verdict.sd_error,
            has_unseen_event=bool(len(verdict.constant)),
            has_heavy_tail=bool(len(verdict.heavy)),
            are_apart=settled_apart(trace.draws, estimands, verdict) is not None,
            is_frozen=bool(len(frozen_unknowns(trace)))
            or self._misses_modes()
            or self._is_stalled(),
            can_retune=self.chains.sampler.learns_from_draws and not self.has_jumps,
            has_jumps=self.has_jumps,
            has_run_away=bool(runaway_nodes(self.chains)),
        )

    def _is_stalled(self) -> bool:
        """Not if other updates keep the chains moving."""
        plan, memories = self.chains.sampler.plan, self.chains.memories
        is_stalled = any(each.is_stalled(memory) for each in plan.updates() for memory in memories)
        return is_stalled and self.verdict().ess < tuning.STUCK

    def _misses_modes(self) -> bool:
        """Several chains start in different modes, so that R-hat sees to this. One cannot."""
        return self.has_unreached_modes and len(self.chains) == 1

    def rare_events(self) -> list[str]:
        assert self.trace is not None and self.estimands is not None
        return rare_events(self.trace.draws, self.estimands, self.verdict())

    def problems(self, is_fixed: bool) -> list[str]:
        assert self.trace is not None and self.estimands is not None
        found = problems_of(self.trace, self.estimands, self.verdict(), is_fixed)
        if self._misses_modes():
            found.append(
                f"the posterior has several modes, and one chain on the {self.strategy} plan may "
                "not visit them in proportion; use more chains, or leave the plan to the run"
            )
        return found


def alternatives_to(attempt: Attempt) -> list[Alternative]:
    """The other plans that could do better than its own, the most promising first."""
    chains = attempt.chains
    sampler, plan = chains.sampler, chains.sampler.plan
    if attempt.has_jumps:
        cures = {Strategy.CENTRED: may_have_ridges(plan.full), Strategy.CAREFUL: False}
        return [
            Alternative(strategy, mends_divergences=True, may_be_faster=may_be_faster)
            for strategy, may_be_faster in cures.items()
            if attempt.modes
        ]
    if plan.draws_independently:
        return []
    found = []
    if not plan.densities:
        continuous = int(np.sum(~plan.store.is_whole(plan.state)))
        price = tuning.expected_gradient_price(max(continuous, 1), sampler.density_cost)
        found.append(Alternative(Strategy.GRADIENT, price, crosses_modes=True))
    for rival in (rival for stage in plan.stages for rival in stage.rivals):
        found.append(Alternative(rival, chains.sweep_cost, mends_divergences=True))
    if plan.densities:
        found.append(Alternative(Strategy.CAREFUL, mends_divergences=True, relative_cost=3))
        has_effects = any(density.chart.centrings for density in plan.densities)
        if has_effects or may_have_ridges(plan.full):
            found.append(Alternative(Strategy.CENTRED, mends_divergences=True))
        found.append(Alternative(Strategy.CONJUGATE, mends_divergences=True))
        if len(plan.stages) == 1 and has_proper_priors(plan):
            found.append(_TEMPERING)
    return found
