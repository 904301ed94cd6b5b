"""Treats the iterations that a JAGS user asks for as a ceiling on the sweeps that are made.

Such a user asks for a long burn-in and much thinning because JAGS mixes slowly. Here the sweeps
that would be discarded first serve to measure how fast the chains forget their state. Once that is
known, no more are made than it takes to forget. Until then, every one is made.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, join, split_rows
from minibugs.graph.model import Graph
from minibugs.mcmc import policy, tuning
from minibugs.mcmc.estimands import Estimands, plain_estimands
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.phases import drawing, warming
from minibugs.mcmc.run import Run

INDEPENDENT = 0.05
"""The autocorrelation at which draws count as independent. They are then worth 90% of that."""
DEPENDENT = 0.25
"""Kept draws that are correlated by more, beyond chance, show that the measurement was wrong."""
CHANCE = 4.5
"""Standard errors. The largest of 10,000 autocorrelations seldom exceeds that."""
MEASURED_ESS, MEASURED_ESS_OF_A_CHAIN = 200, 50
"""A correlation time is trusted once each chain has run for 50 times as long (Sokal 1997), and all
together have brought its error down to about a third."""
SHARE_FOR_MEASURING = 0.1
"""Of a thinned run, if the burn-in was too short to measure anything. It may be spent in vain."""
MOST_MEASURED_UNKNOWNS, MOST_MEASURED_VALUES = 400, 400_000
"""Of a chain, to bound what diagnostics cost. The check of the kept draws looks at them all."""
COSTLY_WORK, CHEAPER = 6e9, 0.5
"""Two seconds. For more, Gibbs sampling is tried, if it would take no more than that share."""
AMPLE_ESS = 10 * tuning.ESS_GOAL
"""Nothing is gained by more, however many draws are asked for."""
MOST_TRIED = 20_000
"""Sweeps of that trial. They can measure a correlation time of 400."""


def autocorrelations(draws: Floats) -> Floats:
    """At lag 1, for draws of shape (chain, draw, cell), and 0 for a constant.

    It is taken about the mean of all chains, so chains that disagree give nearly 1.
    """
    with np.errstate(all="ignore"):
        x = draws - draws[:1, :1]
        x -= x.mean(axis=(0, 1))
        products = np.einsum("ijk,ijk->k", x[:, 1:], x[:, :-1])
        return np.asarray(np.nan_to_num(products / np.einsum("ijk,ijk->k", x, x)))


def lag_to_forget(correlation: float) -> float:
    """For an autoregression of order 1 with this autocorrelation."""
    if correlation <= INDEPENDENT:
        return 1.0
    return math.log(INDEPENDENT) / math.log(correlation) if correlation < 1 else math.inf


def measured_gap(seen: policy.Assessment, chains: int) -> int | None:
    """The sweeps between independent draws, or None if these draws cannot tell."""
    ess = min(seen.ess, seen.tail_ess)
    is_in_doubt = seen.rhat > tuning.UNFORGOTTEN_RHAT or seen.is_frozen or seen.is_undecided
    if is_in_doubt or ess < max(MEASURED_ESS, MEASURED_ESS_OF_A_CHAIN * chains):
        return None
    time = chains * seen.sweeps / ess
    return math.ceil(lag_to_forget((time - 1) / (time + 1)))


def is_good_enough(
    cheap: policy.Assessment, present: policy.Assessment, chains: int, asked: int
) -> bool:
    """Whether a plan with cheaper sweeps should make the sweeps that are asked for.

    It should if it gives ample effective draws, or if the present plan is too slow to measure and
    pays more for each.
    """
    if measured_gap(cheap, chains) and cheap.ess * asked / cheap.sweeps >= AMPLE_ESS:
        return True
    is_sound = cheap.ess >= tuning.MEASURED_ESS and not (cheap.is_frozen or cheap.is_undecided)
    return is_sound and not measured_gap(present, chains) and cheap.price < CHEAPER * present.price


class Ceiling:
    """Moves the warmed-up chains of a run by the iterations that are asked for, or by fewer."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.gap: int | None = None if run.chains.sampler.plan.sweep else 1
        """Sweeps that leave two draws practically independent, once that is measured."""
        self._has_tried_gibbs = self._has_chosen_gibbs = False

    def cure_if_stuck(self) -> Iterator[None]:
        """Chains that hardly moved in the warm-up's pilot get the help of a run to convergence.

        Short scripts leave no room for that, so it is part of the warm-up, if it costs little.
        """
        attempt = self._run.attempt
        if attempt.trace and attempt.assessment().ess < tuning.MEASURED_ESS:
            most = min(int(COSTLY_WORK / self._work(1)), MOST_TRIED)
            if most >= tuning.RETUNING * tuning.USUAL_BURNIN:
                yield from self._measure(most)

    def discard(self, iterations: int) -> Iterator[None]:
        """Stands for so many iterations that nothing records."""
        run = self._run
        if self._is_worth_measuring(iterations):
            iterations -= yield from self._measure(iterations)
        yield from drawing.update(run, self._spacing(1, max(iterations, 0)))

    def record(self, estimands: Estimands, draws: int, thin: int) -> Iterator[None]:
        """Leaves the run with a trace of so many draws, each `thin` sweeps apart or fewer.

        The spacing is fixed before the first of them. If they prove dependent after all, they
        count as more warm-up, and others are drawn further apart.
        """
        run = self._run
        if thin > 1 and self._is_worth_measuring(draws * thin):
            yield from self._measure(int(SHARE_FOR_MEASURING * draws * thin))
        if self._may_try_gibbs(sweeps := draws * self._spacing(draws, thin)):
            with self._keeping_one_attempt():
                yield from self._pilot(self._first_pilot())
                yield from self._try_gibbs(sweeps, draws * thin)
        while True:
            spacing = self._spacing(draws, thin)
            run.record(estimands, spacing)
            yield from drawing.draw(run, draws * spacing)
            assert run.attempt.trace is not None
            if spacing == thin or run.workers.must_stop:
                return
            worst = autocorrelations(run.attempt.trace.draws).max(initial=0)
            if worst < DEPENDENT + CHANCE / math.sqrt(draws * len(run.chains)):
                return
            self.gap = math.ceil(min(spacing * max(2, lag_to_forget(worst)), 1e15))

    def _work(self, sweeps: float) -> float:
        return sweeps * self._run.chains.sweep_cost * len(self._run.chains)

    def _is_worth_measuring(self, sweeps: int) -> bool:
        return self.gap is None and self._work(sweeps) > tuning.QUICK_WORK

    def _spacing(self, draws: int, thin: int) -> int:
        """Sweeps that take no time to speak of are made, whether or not they are needed."""
        if self.gap is None:
            return thin
        return min(thin, max(self.gap, int(tuning.QUICK_WORK / self._work(draws))))

    def _measure(self, most: int) -> Generator[None, None, int]:
        """Looks for the gap within so many sweeps, and gives the number that it made.

        Chains that prove slow are helped as in a run to convergence, by other plans or a longer
        warm-up, where there is room for those.
        """
        run, made, sweeps = self._run, 0, self._first_pilot()
        if most < sweeps:
            return 0
        with self._keeping_one_attempt():
            while (sweeps := min(sweeps, most - made)) >= tuning.FIRST_LOOK:
                yield from self._pilot(sweeps)
                made += sweeps
                if run.workers.must_stop:
                    break
                has_room = most - made >= tuning.RETUNING * tuning.USUAL_BURNIN
                has_room &= not self._has_chosen_gibbs
                history = warming.history_of(run, may_switch=has_room)
                action = policy.next_action(replace(history, may_retune=has_room))
                run.current = action.attempt
                seen = history.attempts[run.current]
                self.gap = measured_gap(seen, len(run.chains))
                if self.gap is not None and not (has_room and seen.is_faulty):
                    break
                if isinstance(action, policy.Switch | policy.Regroup) and has_room:
                    self.gap = None
                    yield from _change(run, action)
                    made, sweeps = made + run.chains.sweeps, tuning.PILOT_SWEEPS
                elif isinstance(action, policy.Extend) and self.gap is None:
                    sweeps = max(seen.sweeps, tuning.PILOT_SWEEPS)
                    if self._may_try_gibbs(min(sweeps, most - made)):
                        yield from self._try_gibbs(most - made, most - made)
                    elif action.forget_first_half and run.attempt.trace:
                        run.attempt.trace.forget(seen.sweeps // 2)
                else:
                    break
        return made

    def _first_pilot(self) -> int:
        return max(tuning.PILOT_SWEEPS, 2 * MEASURED_ESS // len(self._run.chains))

    @contextmanager
    def _keeping_one_attempt(self) -> Iterator[None]:
        """Within it, pilots record the unknowns, and other plans may be tried."""
        run = self._run
        run.record(_carried_unknowns(run), 1)
        try:
            yield
        finally:
            # An attempt with no draws was cut short in its warm-up.
            run.attempts, run.current = [run.attempt if run.attempt.trace else run.attempts[0]], 0

    def _may_try_gibbs(self, sweeps: int) -> bool:
        """A sweep by NUTS can cost fifty of JAGS's. But only its plan may cross between modes."""
        run, plan = self._run, self._run.chains.sampler.plan
        if self._has_tried_gibbs or self._work(sweeps) < COSTLY_WORK or not plan.densities:
            return False
        has_modes = run.attempt.has_jumps or run.attempt.has_unreached_modes
        is_chosen = run.settings.strategy is not None or plan.strategy is Strategy.TEMPERED
        return not (has_modes or is_chosen)

    def _try_gibbs(self, sweeps: int, asked: int) -> Iterator[None]:
        """In place of so many sweeps of the present attempt, which has made a pilot."""
        run, before, work = self._run, self._run.current, self._work(sweeps)
        if run.workers.must_stop:
            return
        self._has_tried_gibbs, present = True, run.attempt.assessment()
        try:
            yield from warming.switch(run, policy.Switch(before, Strategy.CONJUGATE))
            if self._work(sweeps) < CHEAPER * work and not run.workers.must_stop:
                affordable = int(min(SHARE_FOR_MEASURING * work / self._work(1), asked, MOST_TRIED))
                yield from self._pilot(max(affordable, self._first_pilot()))
            # A discrete unknown that has stuck in some chain may be one that NUTS sums out.
            if (trace := run.attempt.trace) and trace.has_moved.all():
                cheap = run.attempt.assessment()
                gap = measured_gap(cheap, len(run.chains))
                is_cheaper = self._work(min(asked, sweeps * (gap or asked))) < CHEAPER * work
                if is_cheaper and is_good_enough(cheap, present, len(run.chains), asked):
                    self._has_chosen_gibbs, self.gap = True, gap
        finally:
            kept = run.attempt if self._has_chosen_gibbs else run.attempts[before]
            run.attempts, run.current = [kept], 0

    def _pilot(self, sweeps: int) -> Iterator[None]:
        run = self._run
        if run.attempt.trace is None:
            estimands = _carried_unknowns(run)
            run.attempt.record(run.new_trace(estimands, thin=1), estimands)
        trace = run.attempt.trace
        assert trace is not None
        with run.event("pilot"):
            run.workers.begin("burn-in", run.chains.memories, sweeps)
            yield from trace.extend(
                sweeps, max(tuning.FEWEST_DRAWS, MOST_MEASURED_VALUES / len(trace.cells))
            )


def _change(run: Run, action: policy.Switch | policy.Regroup) -> Iterator[None]:
    if isinstance(action, policy.Switch):
        return warming.switch(run, action)
    return warming.regroup(run, action, run.settings.burnin)


def _carried_unknowns(run: Run) -> Estimands:
    """A discrete array that never changes leaves them undecided: it may only be slow to jump."""
    plan = run.chains.sampler.plan
    cells = np.union1d(plan.parameters, _some_of_each_array(plan.graph, plan.state))
    may_stick = plan.store.is_whole(cells) & ~np.isin(cells, plan.forced)
    return replace(plain_estimands(plan.graph, cells), is_event=may_stick)


def _some_of_each_array(graph: Graph, cells: Ints) -> Ints:
    arrays = [cells[places] for places in split_rows(graph.names.array_numbers(cells))]
    most = math.ceil(MOST_MEASURED_UNKNOWNS / len(arrays))
    return join(each[:: math.ceil(len(each) / most)] for each in arrays)
