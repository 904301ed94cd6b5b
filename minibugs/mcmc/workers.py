"""Runs chains on threads, watches the clock, and turns Ctrl-C into a request to stop."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TypeVar

from minibugs.codegen.unit import Header, Memory
from minibugs.mcmc import tuning
from minibugs.mcmc.options import Progress

T = TypeVar("T")
_TICK = 0.1
"""Seconds between looks at the clock, and between reports of progress."""
_MOST_THREADS = 64
"""Further chains wait their turn."""


class Workers:
    """The threads of one run, with its time limit and the state of its progress."""

    def __init__(
        self,
        threaded: bool = False,
        deadline: float = math.inf,
        progress: Callable[[Progress], None] | None = None,
    ) -> None:
        """The deadline is on the clock of `time.perf_counter`."""
        self.threaded, self.deadline, self._progress = threaded, deadline, progress
        self.interrupted = False
        self.diagnostics: tuple[float | None, float | None] = None, None
        """The latest R-hat and ESS, to show with the progress."""
        self.begin("", [], 0)

    @property
    def is_late(self) -> bool:
        return time.perf_counter() > self.deadline

    @property
    def must_stop(self) -> bool:
        return self.interrupted or self.is_late

    def halfway(self) -> Callable[[], bool]:
        """Tells later whether half of the time that is now left has gone."""
        moment = (time.perf_counter() + self.deadline) / 2
        return lambda: time.perf_counter() > moment

    def begin(self, phase: str, memories: Sequence[Memory], sweeps: float) -> None:
        """Names the work that follows, in which each chain will make so many sweeps."""
        self._phase, self._memories, self._sweeps = phase, memories, sweeps
        self._began, self._sweeps_before = time.perf_counter(), self._sweeps_made()
        self._next_report = self._began + _TICK

    def _sweeps_made(self) -> float:
        return float(min((each.header[Header.SWEEPS] for each in self._memories), default=0))

    def _report(self) -> None:
        if self._progress and (now := time.perf_counter()) > self._next_report:
            self._next_report = now + _TICK / 2
            fraction = min(1.0, (self._sweeps_made() - self._sweeps_before) / max(self._sweeps, 1))
            left = (now - self._began) * (1 / fraction - 1) if fraction > 0.01 else None
            self._progress(Progress(self._phase, fraction, left, *self.diagnostics))

    def each(
        self, memories: Sequence[Memory], work: Callable[[int], T], instructions: float
    ) -> list[T]:
        """Does work(k) for every chain. Machine code checks its stop flag at every sweep."""
        for memory in memories:
            memory.header[Header.STOP] = self.must_stop
        try:
            is_parallel = self.threaded and len(memories) > 1
            if instructions < (tuning.WORTH_THREADS if is_parallel else tuning.WORTH_WATCHING):
                self._report()
                return [work(k) for k in range(len(memories))]
            return self._on_threads(memories, work)
        finally:
            for memory in memories:
                memory.header[Header.STOP] = 0

    def _on_threads(self, memories: Sequence[Memory], work: Callable[[int], T]) -> list[T]:
        with ThreadPoolExecutor(min(len(memories), _MOST_THREADS) if self.threaded else 1) as pool:
            futures = [pool.submit(work, k) for k in range(len(memories))]
            while not all(future.done() for future in futures):
                try:
                    failed = any(f.exception() for f in wait(futures, _TICK, FIRST_EXCEPTION).done)
                    self._report()
                except KeyboardInterrupt:
                    failed = self.interrupted = True
                if failed or self.must_stop:
                    for memory in memories:
                        memory.header[Header.STOP] = 1
            return [future.result() for future in futures]
