"""One run of the sampler: which plan, how long, and what to do when it goes badly.

Every choice rests on the draws and on counts of operations, so a seed decides the result.
Only the time limit looks at the clock.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.diagnostics import effective_size
from minibugs.graph.initial_values import NOTHING_GIVEN, Given
from minibugs.graph.model import Graph
from minibugs.limits import MAX_STORED_VALUES
from minibugs.sampling.chains import Chains, windows
from minibugs.sampling.convergence import STUCK, Verdict, Watch, judge
from minibugs.sampling.planner import make_plan
from minibugs.sampling.sampler import Sampler
from minibugs.sampling.scouting import choose_starts, scout_count
from minibugs.sampling.settings import Progress, Settings, Strategy
from minibugs.sampling.starts import Starter
from minibugs.sampling.threads import Crew, serial_algebra
from minibugs.sampling.updates.nuts import CAREFUL_ACCEPTANCE
from minibugs.sampling.updates.trajectory import Word

_QUICK_WORK = 1e8
"""Instructions that take no time to speak of, and so may be spent on more draws than are needed."""
_PATIENT_WORK = 2e10
_SUMMARY_COST = 800
_PILOT = 300
_FEW_DIVERGENCES = 0.005
_MOST_SWEEPS_FOR_RARE_EVENT = 500_000


class Compiler:
    """Compiles a graph's plans as they are needed, and keeps them."""

    def __init__(self, graph: Graph, shown: Ints, hidden: Ints) -> None:
        self.graph, self.shown, self.hidden = graph, shown, hidden
        self._built: dict[Strategy | None, tuple[Sampler, Starter]] = {}

    def __call__(self, strategy: Strategy | None) -> tuple[Sampler, Starter]:
        if strategy not in self._built:
            plan = make_plan(self.graph, self.shown, strategy)
            built = (
                Sampler(plan, self.shown, self.hidden),
                Starter(self.graph, plan.full, plan.sums),
            )
            self._built[strategy] = self._built[plan.strategy] = built
        return self._built[strategy]


class Session:
    def __init__(
        self,
        compiler: Compiler,
        watch: Watch,
        settings: Settings,
        seed: np.random.SeedSequence,
        progress: Callable[[Progress], None] | None = None,
    ) -> None:
        self.compiler, self.watch, self.settings, self._seed = compiler, watch, settings, seed
        self.crew, self._progress = Crew(self._tick, settings.threaded), progress
        self.notes: list[str] = []
        self.seconds = 0.0
        """Spent on the posterior, which writing machine code and finding starts are not."""
        self.thin, self.burnin = settings.thin, 0
        self.draws: Floats = np.zeros(
            (settings.chains, 0, len(compiler.shown) + len(compiler.hidden))
        )
        self.verdict: Verdict | None = None
        self.divergences = 0.0
        self._tried: set[Strategy] = set()
        self._goal: tuple[str, Chains, float, float, float] | None = None

    @property
    def runs_to_convergence(self) -> bool:
        return self.settings.draws is None

    @property
    def is_independent(self) -> bool:
        return not self.chains.sampler.plan.sweep

    def run(self, inits: Sequence[Given]) -> None:
        count = self.settings.chains
        givens = [inits[k % len(inits)] if inits else NOTHING_GIVEN for k in range(count)]
        if self.runs_to_convergence:
            self.crew.deadline = time.perf_counter() + self.settings.max_time
        self.chains = self._started(self.settings.strategy, givens)
        forced = np.isin(
            self.compiler.shown[self.watch.columns], join(self.chains.sampler.plan.forced)
        )
        self.watch = replace(self.watch, must_vary=self.watch.must_vary & ~forced)
        with self._working():
            self._warm_up(scouting=self.runs_to_convergence and count > 1, at_large=not inits)
            if self.settings.draws is None:
                self._converge()
            else:
                self.extend(self.settings.draws)

    @contextmanager
    def _working(self) -> Iterator[None]:
        with serial_algebra() if self.chains.sampler.plan.sweep else nullcontext():
            start = time.perf_counter()
            try:
                yield
            except KeyboardInterrupt:
                self.crew.interrupted = True
            self.seconds += time.perf_counter() - start

    def _started(self, strategy: Strategy | None, givens: Sequence[Given]) -> Chains:
        sampler, self.starter = self.compiler(strategy)
        chains = Chains(sampler, self.crew)
        for given, seed in zip(givens, self._seed.spawn(len(givens)), strict=True):
            chains.add(self.starter, given, seed)
        self.notes += [note for note in self.starter.take_notes() if note not in self.notes]
        self._tried.add(sampler.plan.strategy)
        return chains

    def _successor(self, strategy: Strategy) -> Chains:
        """Chains of another plan, which go on from the present ones' states and are burned in."""
        start = time.perf_counter()
        self.compiler(strategy)
        self.seconds -= time.perf_counter() - start
        chains = self._started(strategy, self.chains.states())
        self._burn_in(chains)
        return chains

    def _burn_in(self, chains: Chains, less: int = 0) -> None:
        """Divergences are met with shorter steps."""
        sweeps, cost = self.settings.burnin, chains.sampler.sweep_cost
        if sweeps is None:
            sweeps = int(np.clip(2e9 / cost, 250, 1000)) if chains.sampler.plan.sweep else 0
        self.burnin, stretches = sweeps, windows(sweeps - less, many=bool(chains.nuts))
        self._aim("burn-in", chains, sweeps)
        if len(stretches) > 4:
            chains.adapt(stretches[:-1])
            if chains.take_tally(stretches[-2].sweeps)[1] > 4 * _FEW_DIVERGENCES:
                self._shorten_steps(chains)
            stretches = stretches[-1:]
        chains.adapt(stretches)
        chains.take_tally(sweeps)

    def _shorten_steps(self, chains: Chains) -> None:
        for update in chains.nuts:
            for memory in chains.memories:
                update.words(memory)[Word.ACCEPTANCE_GOAL] = CAREFUL_ACCEPTANCE

    def _warm_up(self, scouting: bool, at_large: bool) -> None:
        chains, plan = self.chains, self.chains.sampler.plan
        if scouting and plan.sweep:
            self._aim("finding starts", chains, 0)
            scouts = self._seed.spawn(scout_count(chains) if at_large else 0)
            choose_starts(chains, self.starter, scouts, self.watch)
        rival = plan.rival
        long_enough = self.settings.burnin is None or self.settings.burnin >= _PILOT // 2
        if self.settings.strategy or rival is None or not long_enough:
            self._burn_in(chains)
            return
        # A pilot shows how well the first plan mixes. It is the end of the burn-in, if it can be.
        pilot = min(_PILOT, (self.settings.burnin or 1000) // 2)
        self._burn_in(chains, less=0 if chains.nuts else pilot)
        price = self._price(chains, pilot)
        if (
            price > _gradient_price(chains.sampler) * (3 if chains.nuts else 1)
            and not self.crew.must_stop
        ):
            other = self._successor(rival)
            if self._price(other, pilot) < price:
                self.chains = other

    def _price(self, chains: Chains, sweeps: int) -> float:
        """The instructions that one effective draw costs."""
        columns = self.watch.columns[:: 1 + len(self.watch.columns) // 100]
        draws = chains.draw(sweeps)[:, :, columns].transpose(2, 0, 1)
        cost = chains.take_tally(sweeps)[0] + chains.sampler.report_cost
        moving = draws[
            np.isfinite(draws).all(axis=(1, 2))
            & (draws.min(axis=(1, 2), initial=np.inf) < draws.max(axis=(1, 2), initial=-np.inf))
        ]
        if draws.shape[2] < sweeps or not len(moving):
            return cost
        return float(cost * max(1, draws[0].size / effective_size(moving).min()))

    def extend(self, sweeps: int) -> None:
        """Adds draws. If they would outgrow the limit on memory, all are thinned."""
        chains, width = self.chains, max(1, self.draws.shape[0] * self.draws.shape[2])
        while (self.draws.shape[1] + sweeps // self.thin) * width > max(
            MAX_STORED_VALUES, 100 * width
        ):
            self.draws, self.thin = self.draws[:, (self.draws.shape[1] + 1) % 2 :: 2], 2 * self.thin
        self._aim("sampling", chains, sweeps)
        fresh = chains.draw(max(1, sweeps // self.thin), self.thin)
        rate = chains.take_tally(fresh.shape[1] * self.thin)[1]
        kept = self.draws.shape[1]
        self.divergences = (self.divergences * kept + rate * fresh.shape[1]) / max(
            1, kept + fresh.shape[1]
        )
        self.draws, self.verdict = (
            np.concatenate([self.draws, fresh], axis=1) if kept else fresh,
            None,
        )

    def resume(self, sweeps: int) -> None:
        self.crew.interrupted, self.crew.deadline = False, float("inf")
        with self._working():
            self.extend(sweeps)

    def judged(self) -> Verdict:
        self.verdict = self.verdict or judge(self.draws, self.watch)
        return self.verdict

    @property
    def has_divergences(self) -> bool:
        return self.divergences > _FEW_DIVERGENCES

    def _converge(self) -> None:
        while True:
            sampler, count = self.chains.sampler, self.settings.chains
            cost = count * (sampler.sweep_cost + sampler.report_cost / self.thin)
            first = _QUICK_WORK / (
                cost + count * _SUMMARY_COST * len(self.watch.columns) / self.thin
            )
            self.extend(
                self.thin
                * int(np.clip(first / self.thin, max(100, 1600 / count), max(1000, 20_000 / count)))
            )
            remedy = self._sample_until_done(cost)
            if remedy is None:
                return
            self.chains = self._successor(remedy)
            self.draws, self.thin, self.divergences = self.draws[:, :0], self.settings.thin, 0.0

    def _sample_until_done(self, cost: float) -> Strategy | None:
        """Gives another plan to try, if this one is not getting anywhere."""
        while self.draws.shape[1] and not self.crew.must_stop:
            verdict, sweeps = self.judged(), self.draws.shape[1] * self.thin
            remedy = self._remedy()
            if remedy and (self.has_divergences or (verdict.ess < 4 * STUCK and sweeps >= 8000)):
                return remedy
            if verdict.has_mixed:
                seen_enough = (
                    sweeps >= _MOST_SWEEPS_FOR_RARE_EVENT or sweeps * cost > _PATIENT_WORK / 4
                )
                if not len(verdict.constant) or seen_enough:
                    return None
                self.extend(3 * sweeps)
            elif (
                verdict.ess < STUCK
                and sweeps >= 8000
                and (sweeps * cost > _PATIENT_WORK or sweeps > 1e6)
            ):
                return None
            else:
                if (
                    verdict.rhat > 1.1 and self.draws.shape[1] > 1
                ):  # the start may not be forgotten yet
                    self.burnin += self.draws.shape[1] // 2 * self.thin
                    self.draws = self.draws[:, self.draws.shape[1] // 2 :]
                more = int(sweeps * np.clip(1.2 * verdict.shortfall - 1, 0.25, 3))
                while (self.draws.shape[1] + more // self.thin) > 4 * max(5000, 10 * verdict.ess):
                    self.draws, self.thin = (
                        self.draws[:, (self.draws.shape[1] + 1) % 2 :: 2],
                        2 * self.thin,
                    )
                self.extend(more)
        return None

    def _remedy(self) -> Strategy | None:
        plan = self.chains.sampler.plan
        if self.settings.strategy is Strategy.SLICE or not plan.sweep:
            return None
        if self.chains.nuts:
            return Strategy.CAREFUL if Strategy.CAREFUL not in self._tried else None
        fresh = self.settings.strategy is None and Strategy.GRADIENT not in self._tried
        return Strategy.GRADIENT if fresh else None

    def _aim(self, phase: str, chains: Chains, sweeps: float) -> None:
        self._goal = phase, chains, chains.sweeps, sweeps, time.perf_counter()
        self._last = self.verdict

    def _tick(self) -> None:
        if self._progress and self._goal:
            phase, chains, before, sweeps, start = self._goal
            fraction = min(1.0, (chains.sweeps - before) / sweeps) if sweeps else 0.0
            left = (time.perf_counter() - start) * (1 / fraction - 1) if fraction > 0.01 else None
            last = self._last
            self._progress(Progress(phase, fraction, left, last and last.rhat, last and last.ess))


def _gradient_price(sampler: Sampler) -> float:
    """What an effective draw would probably cost by NUTS."""
    size = len(sampler.plan.state)
    return 8 * size**0.25 * (2 * sampler.density_cost + 10 * size + 600)
