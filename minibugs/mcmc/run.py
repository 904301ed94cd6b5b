"""The state of one run of the sampler, which its phases work on."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.blas import serial_algebra
from minibugs.graph.initial_values import Given
from minibugs.graph.model import Graph
from minibugs.mcmc import policy
from minibugs.mcmc.attempt import Attempt
from minibugs.mcmc.chains import ChainGroup
from minibugs.mcmc.compiler import Compiler
from minibugs.mcmc.estimands import Estimands
from minibugs.mcmc.generated import GeneratedQuantities
from minibugs.mcmc.options import Event, Settings, Strategy
from minibugs.mcmc.sampler import Sampler
from minibugs.mcmc.trace import Trace
from minibugs.mcmc.workers import Workers


class Run:
    """The chains of one fit, on every plan that has been tried, and a log of what was done."""

    def __init__(
        self, compiler: Compiler, settings: Settings, seed: np.random.SeedSequence, started: float
    ) -> None:
        """The time limit counts from `started`, on the clock of `time.perf_counter`."""
        self.compiler, self.settings, self.seed = compiler, settings, seed
        deadline = started + settings.time_limit
        self.workers = Workers(not settings.one_of_many, deadline, settings.progress)
        self.attempts: list[Attempt] = []
        self.current = 0
        """The attempt that is being worked on, or that was chosen."""
        self.estimands: Estimands | None = None
        """What it is to record, once it is warm."""
        self.events: list[Event] = []
        self.notes: list[str] = []
        self.has_given_starts = self.is_searched = self.is_warm = False
        self.regroupings = 0
        self.unstartable: set[Strategy] = set()
        """Plans whose density rounding has spoiled wherever a start was sought."""
        self.sweeps_owed = settings.draws or 0
        """Of a fixed length."""

    @property
    def attempt(self) -> Attempt:
        return self.attempts[self.current]

    @property
    def chains(self) -> ChainGroup:
        return self.attempt.chains

    @property
    def reported(self) -> Attempt:
        """The attempt whose draws are the answer so far. None is dropped for a worse one."""
        drawn = [each for each in self.attempts if each.estimands is self.estimands and each.trace]
        if self.attempt in drawn and not self.workers.must_stop:
            return self.attempt
        if len(drawn) > 1:
            return drawn[policy.best_so_far([each.assessment() for each in drawn])]
        if drawn:
            return drawn[0]
        assert self.estimands is not None
        empty = replace(self.attempt)
        empty.record(self.new_trace(self.estimands, self.settings.thin, seed=0), self.estimands)
        return empty

    @contextmanager
    def working(self) -> Iterator[None]:
        """Within it, Ctrl-C ends the work and keeps the draws."""
        try:
            with serial_algebra() if self.chains.sampler.plan.sweep else nullcontext():
                yield
        except KeyboardInterrupt:
            self.workers.interrupted = True

    @contextmanager
    def event(self, kind: str, detail: str = "") -> Iterator[None]:
        """Logs what is done within it. Events of one kind in a row become one."""
        began, attempt, before = time.perf_counter(), self.attempt, self.chains.sweeps
        try:
            yield
        finally:
            seconds = time.perf_counter() - began
            sweeps = self.chains.sweeps - (before if self.attempt is attempt else 0)
            plan = str(self.attempt.strategy)
            if self.events and self.events[-1][:2] == (kind, plan) and not detail:
                last = self.events.pop()
                seconds, sweeps = seconds + last.seconds, sweeps + last.sweeps
            self.events.append(Event(kind, plan, seconds, sweeps, detail))

    def spawn(self) -> np.random.SeedSequence:
        return self.seed.spawn(1)[0]

    def add(self, attempt: Attempt) -> None:
        """It becomes the present one."""
        self.attempts.append(attempt)
        self.current = len(self.attempts) - 1

    def note(self, notes: Sequence[str]) -> None:
        self.notes = list(dict.fromkeys([*self.notes, *notes]))

    def chains_at(self, sampler: Sampler, givens: Sequence[Given]) -> ChainGroup:
        """Untuned chains at these values, with guesses for the rest."""
        memories = [sampler.new_chain(self.spawn()) for _ in givens]
        if sampler.plan.needs_start:
            for memory, given in zip(memories, givens, strict=True):
                rng = np.random.default_rng(self.spawn())
                start = self.compiler.starter.find(given, rng, partial(sampler.start, memory))
                self.note(start.notes)
        return ChainGroup(sampler, memories, self.workers)

    def chains_from(self, sampler: Sampler, source: Sampler, states: Floats) -> ChainGroup:
        """Untuned chains at the states of another sampler.

        What only the source had integrated out is drawn back. A guess could lead to another mode.
        """
        plan, known = sampler.plan, source.plan.state
        redrawn = join(update.cells for update in plan.sweep if update.needs_no_start)
        cells, values = known, states[:, : len(known)]
        if len(missing := np.setdiff1d(plan.state, join([known, redrawn]))):
            cells = join([known, missing])
            quantities = self.compiler.quantities(plan.graph, source.plan, known, cells)
            values = quantities(quantities.memories(self.spawn()), states)
        return self.chains_at(sampler, [Given(cells, own) for own in values])

    def _quantities(self, graph: Graph, cells: Ints, most_extra: int = 0) -> GeneratedQuantities:
        plan = self.chains.sampler.plan
        return self.compiler.quantities(graph, plan, plan.state, cells, most_extra)

    def new_trace(self, estimands: Estimands, thin: int, seed: int | None = None) -> Trace:
        """Of the present attempt."""
        quantities = self._quantities(estimands.graph, estimands.cells, estimands.most_extra)
        own = self.spawn() if seed is None else np.random.SeedSequence(seed)
        return Trace(self.chains, quantities, thin, self.attempt.relabellings, own)

    def aim_at(self, estimands: Estimands) -> None:
        """Says what is to be recorded, and compiles what that needs."""
        self.estimands = estimands
        self._quantities(estimands.graph, estimands.cells, estimands.most_extra)

    def record(self, estimands: Estimands, thin: int) -> None:
        """Begins a new trace of the present chains, and forgets any other attempts."""
        self.attempts, self.current, self.estimands = [replace(self.attempt)], 0, estimands
        self.attempt.record(self.new_trace(estimands, thin), estimands)

    def present(self, graph: Graph, cells: Ints) -> Floats:
        """Each chain's values of these cells."""
        quantities = self._quantities(graph, cells)
        return quantities(quantities.memories(self.spawn()), self.attempt.labelled_states())

    def resume(self, sweeps: int | None) -> None:
        """Readies it for so many more sweeps, or with None to converge, with a new time limit."""
        if self.estimands is not None and (reported := self.reported) in self.attempts:
            self.current = self.attempts.index(reported)
        self.settings, self.sweeps_owed = replace(self.settings, draws=sweeps), sweeps or 0
        self.workers.interrupted = False
        self.workers.deadline = time.perf_counter() + self.settings.time_limit
