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

from minibugs.algebra.indexing import Floats, Mask, join
from minibugs.algebra.schedule import schedule
from minibugs.graph.initial_values import NOTHING_GIVEN, Given
from minibugs.sampling import pilot
from minibugs.sampling.chains import LEAST_BURNIN, Chains
from minibugs.sampling.compiler import Compiler
from minibugs.sampling.convergence import STUCK, Verdict, Watch, judge
from minibugs.sampling.scouting import Scouts
from minibugs.sampling.settings import Progress, Settings, Strategy
from minibugs.sampling.threads import Crew, serial_algebra
from minibugs.sampling.trace import Trace

_QUICK_WORK = 1e8
"""Instructions that take no time to speak of, and so may be spent on more draws than are needed."""
_PATIENT_WORK = 2e10
_SUMMARY_COST = 800
_FEW_DIVERGENCES = 0.002
_POORLY_TUNED, _ROUNDS_WHEN_TUNED = 5, 4
_SWEEPS_TO_BE_STUCK = 4000
_SWEEPS_TO_GIVE_UP = 200_000
_REVISITS = 2
"""The wild steps of a burn-in can throw a chain out of its mode."""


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
        self.crew, self._progress = Crew(self._tick, threaded=settings.thorough), progress
        self.chains: Chains
        self.notes: list[str] = []
        self.seconds = 0.0
        """Spent on the posterior, which writing machine code and finding a first start are not."""
        self.trace = self._new_trace(0)
        self.runaways = ""
        self._verdict: Verdict | None = None
        self._is_judged = False
        self._tried: set[Strategy] = set()
        self._goal: tuple[str, Chains, float, float, float] | None = None

    @property
    def draws(self) -> Floats:
        return self.trace.draws

    @property
    def thin(self) -> int:
        return self.trace.thin

    @property
    def burnin(self) -> int:
        return self.trace.burnin

    @property
    def runs_to_convergence(self) -> bool:
        return self.settings.draws is None

    @property
    def is_independent(self) -> bool:
        return not self.chains.sampler.plan.sweep

    @property
    def has_divergences(self) -> bool:
        return self.trace.divergences > _FEW_DIVERGENCES

    def judged(self) -> Verdict:
        if self._verdict is None or not self._is_judged:
            try:
                self._verdict = judge(self.draws, self.watch, hurried=self.crew.interrupted)
            except KeyboardInterrupt:
                self.crew.interrupted = True
                self._verdict = judge(self.draws, self.watch, hurried=True)
            self._is_judged = True
        return self._verdict

    def run_from(self, earlier: Session) -> bool:
        """Goes on from a converged run on other inputs, with its tuning. Tells if that worked."""
        self.chains, self.watch = Chains(earlier.chains.sampler, self.crew), earlier.watch
        seeds, memories = self._seed.spawn(self.settings.chains), earlier.chains.memories
        if not all(map(self.chains.add_copy, memories, seeds)):
            return False
        self.crew.deadline = time.perf_counter() + self.settings.max_time
        with self._working():
            self.trace = self._new_trace(self.chains.retune())
            self._extend(self._first_round())
            for _ in range(_ROUNDS_WHEN_TUNED):
                verdict = self.judged()
                is_poor = verdict.shortfall > _POORLY_TUNED or self.crew.must_stop
                if is_poor or not self._go_on(verdict):
                    break
            self.runaways = self.chains.runaways()
        return self.crew.must_stop or (self.judged().has_mixed and not self.has_divergences)

    def run(self, inits: Sequence[Given]) -> None:
        count = self.settings.chains
        givens = [inits[k % len(inits)] if inits else NOTHING_GIVEN for k in range(count)]
        self.chains = self._started(self.settings.strategy, givens)
        self.watch = replace(self.watch, must_vary=self.watch.must_vary & self._are_free())
        scouts = Scouts(self.watch)
        if self.runs_to_convergence:
            self.crew.deadline = time.perf_counter() + self.settings.max_time
        with self._working():
            if (
                self.runs_to_convergence
                and count > 1
                and self.settings.thorough
                and not self.is_independent
            ):
                self._aim("finding starts", self.chains, 0)
                scouts.choose_starts(self.chains, self._starter, None if inits else self._seed)
            self._warm_up()
            if self.settings.draws is None:
                self._converge(scouts, least_finds=1 if inits else 2)
                for _ in range(_REVISITS):
                    if not self._revisit(scouts):
                        break
                    self._converge(scouts, least_finds=1)
            else:
                self._extend(self.settings.draws)
            self.runaways = self.chains.runaways()

    def _are_free(self) -> Mask:
        """Which watched cells depend on anything but discrete unknowns with one possible value."""
        graph, forced = self.compiler.graph, join(self.chains.sampler.plan.forced)
        cells = self.compiler.shown[self.watch.columns]
        if not len(forced):
            return np.ones(len(cells), bool)
        free = graph.store.mask(np.setdiff1d(graph.unknowns(), forced))
        return np.asarray(schedule(graph.store, cells).downstream(free)[cells])

    def resume(self, sweeps: int) -> None:
        self.crew.interrupted, self.crew.deadline = False, float("inf")
        with self._working():
            self._extend(sweeps)

    @contextmanager
    def _working(self) -> Iterator[None]:
        with nullcontext() if self.is_independent else serial_algebra():
            start, compiling = time.perf_counter(), self.compiler.seconds
            try:
                yield
            except KeyboardInterrupt:
                self.crew.interrupted = True
            self.seconds += time.perf_counter() - start - (self.compiler.seconds - compiling)

    def _started(self, strategy: Strategy | None, givens: Sequence[Given]) -> Chains:
        sampler, self._starter = self.compiler(strategy)
        chains = Chains(sampler, self.crew)
        for given, seed in zip(givens, self._seed.spawn(len(givens)), strict=True):
            chains.add(self._starter, given, seed)
        self.notes += [note for note in self._starter.take_notes() if note not in self.notes]
        self._tried.add(sampler.plan.strategy)
        return chains

    def _new_trace(self, burnin: int) -> Trace:
        width = len(self.compiler.shown) + len(self.compiler.hidden)
        return Trace(self.settings.chains, width, self.settings.thin, burnin)

    def _burn_in(self, chains: Chains, less: int = 0) -> None:
        sweeps = self.settings.burnin
        if sweeps is None:
            usual = np.clip(
                2e9 * self.settings.thorough / chains.sampler.sweep_cost, LEAST_BURNIN, 1000
            )
            sweeps = int(usual) if chains.sampler.plan.sweep else 0
        self._aim("burn-in", chains, sweeps)
        chains.burn_in(sweeps - less)
        self.trace = self._new_trace(sweeps)

    def _successor(self, strategy: Strategy, starts: Sequence[Given] = ()) -> Chains:
        """Burned-in chains that go on from these starts, and then from the present states."""
        chains = self._started(strategy, [*starts, *self.chains.states()[len(starts) :]])
        self._burn_in(chains)
        return chains

    def _warm_up(self) -> None:
        """Where a plan has a rival, a pilot run shows whether that is worth trying."""
        chains, rival = self.chains, self.chains.sampler.plan.rival
        sweeps = min(
            pilot.SWEEPS, 300 if self.settings.burnin is None else self.settings.burnin // 2
        )
        if self.settings.strategy or rival is None or sweeps < 50:
            self._burn_in(chains)
            return
        self._burn_in(chains, less=0 if chains.nuts or self.settings.burnin is None else sweeps)
        price = pilot.measured_price(chains, self.watch, sweeps)
        margin = 3 if chains.nuts else 2  # near a tie, a second burn-in costs more than it gains
        if price > margin * pilot.expected_gradient_price(chains) and not self.crew.must_stop:
            other = self._successor(rival)
            if pilot.measured_price(other, self.watch, sweeps) < price:
                self.chains = other

    def _extend(self, sweeps: int, most_draws: float = np.inf) -> None:
        chains, trace = self.chains, self.trace
        count = trace.make_room(sweeps, most_draws)
        self._aim("sampling", chains, sweeps)
        fresh = chains.draw(count, trace.thin)
        tally = chains.take_tally(fresh.shape[1] * trace.thin)
        trace.add(fresh, tally.divergences)
        trace.work += len(fresh) * count * (trace.thin * tally.cost + chains.sampler.report_cost)
        self._is_judged = False

    def _converge(self, scouts: Scouts, least_finds: int) -> None:
        """Draws in rounds. Where that goes badly, tries each remedy once and keeps what is best."""
        may_cull = True
        self._extend(self._first_round())
        while len(self.trace) and not self.crew.must_stop:
            verdict, trace = self.judged(), self.trace
            had_its_chance = trace.sweeps >= (
                1000 if trace.work > _PATIENT_WORK / 4 else _SWEEPS_TO_BE_STUCK
            )
            is_stuck = had_its_chance and verdict.ess < STUCK
            is_slow = had_its_chance and trace.work * verdict.shortfall > _PATIENT_WORK / 4
            if is_stuck and may_cull:
                may_cull = False
                if scouts.drop_negligible(self.chains, least_finds):
                    self.notes.append(
                        "a chain was stuck in a mode of negligible probability, and was restarted"
                    )
                    self._burn_in(self.chains)
                    self._extend(self._first_round())
            elif (self.has_divergences or (not verdict.has_mixed and (is_stuck or is_slow))) and (
                remedy := self._remedy()
            ):
                self._try(remedy)
            elif not self._go_on(verdict):
                return

    def _revisit(self, scouts: Scouts) -> bool:
        """If the chains agree but never went where a scout found much mass, starts some there."""
        if self.crew.must_stop or not self.judged().has_mixed:
            return False
        missed = scouts.missed(self.draws)[: self.settings.chains // 2]
        if missed:
            self.chains = self._successor(self.chains.sampler.plan.strategy, missed)
        return bool(missed)

    def _try(self, strategy: Strategy) -> None:
        before, score = (self.chains, self.trace, self.judged()), self._score()
        self.chains = self._successor(strategy)
        self._extend(max(self._first_round(), min(before[1].sweeps, _SWEEPS_TO_BE_STUCK)))
        if len(self.trace) < 100 or self._score() < score:
            self.chains, self.trace, self._verdict = before
            self._is_judged = True

    def _score(self) -> tuple[bool, float]:
        return not self.has_divergences, max(
            0, self.judged().ess - 2 * self.settings.chains
        ) / self.trace.work

    def _first_round(self) -> int:
        sampler, count, thin = self.chains.sampler, self.settings.chains, self.settings.thin
        cost = (
            thin * sampler.sweep_cost
            + sampler.report_cost
            + _SUMMARY_COST * len(self.watch.columns)
        )
        total = np.clip(_QUICK_WORK * self.settings.thorough / cost, 1600, 20_000)
        return thin * max(100, int(total / count))

    def _go_on(self, verdict: Verdict) -> bool:
        """Samples as much more as seems needed, unless that is nothing or there is no hope."""
        sweeps = self.trace.sweeps
        work = self.trace.work + _SUMMARY_COST * self.draws[
            :, :, self.watch.columns[:1]
        ].size * len(self.watch.columns)
        is_tired = sweeps >= _SWEEPS_TO_GIVE_UP or work > _PATIENT_WORK / (
            8 if verdict.has_mixed else 1
        )
        if verdict.has_mixed:
            if not (len(verdict.constant) or len(verdict.heavy)) or is_tired:
                return False
            more = 3 * sweeps  # a rare event, or the end of a long tail, may yet show
        elif verdict.ess < STUCK and is_tired and sweeps >= _SWEEPS_TO_BE_STUCK:
            return False
        else:
            more = int(sweeps * np.clip(1.2 * verdict.shortfall - 1, 0.25, 3))
        if verdict.rhat > 1.1:
            self.trace.forget_first_half()  # the starts may not be forgotten yet
        self._extend(more, np.inf if verdict.has_mixed else 4 * max(5000, 10 * verdict.ess))
        return True

    def _remedy(self) -> Strategy | None:
        if self.settings.strategy is Strategy.SLICE or self.is_independent:
            return None
        if self.chains.nuts:
            has_centring = any(update.centrings for update in self.chains.nuts)
            remedies = [Strategy.CAREFUL, Strategy.CENTRED][: 1 + has_centring]
        else:
            remedies = [Strategy.GRADIENT] * (self.settings.strategy is None)
        return next((remedy for remedy in remedies if remedy not in self._tried), None)

    def _aim(self, phase: str, chains: Chains, sweeps: float) -> None:
        self._goal = phase, chains, chains.sweeps, sweeps, time.perf_counter()

    def _tick(self) -> None:
        if self._progress and self._goal:
            phase, chains, before, sweeps, start = self._goal
            fraction = min(1.0, (chains.sweeps - before) / sweeps) if sweeps else 0.0
            left = (time.perf_counter() - start) * (1 / fraction - 1) if fraction > 0.01 else None
            last = self._verdict if len(self.trace) else chains.glimpse(self.watch)
            self._progress(Progress(phase, fraction, left, last and last.rhat, last and last.ess))
