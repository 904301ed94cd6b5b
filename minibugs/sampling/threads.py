"""Runs chains on threads, watches the clock, and turns Ctrl-C into a request to stop."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from minibugs.codegen.unit import Header, Memory

T = TypeVar("T")
_TICK = 0.1
_MOST_THREADS = 64
_WORTH_THREADS = 2e7


class Crew:
    def __init__(self, tick: Callable[[], None], threaded: bool) -> None:
        self.tick, self.threaded = tick, threaded
        self.deadline = float("inf")
        self.interrupted = False

    @property
    def must_stop(self) -> bool:
        return self.interrupted or time.perf_counter() > self.deadline

    def each(
        self, memories: Sequence[Memory], work: Callable[[int], T], instructions: float
    ) -> list[T]:
        """Does work(k) for every chain. Machine code checks its stop flag at every sweep."""
        for memory in memories:
            memory.header[Header.STOP] = self.must_stop
        if not self.threaded or instructions < _WORTH_THREADS:
            return [work(k) for k in range(len(memories))]
        with ThreadPoolExecutor(min(len(memories), _MOST_THREADS)) as pool:
            futures = [pool.submit(work, k) for k in range(len(memories))]
            while not all(future.done() for future in futures):
                try:
                    failed = any(f.exception() for f in wait(futures, _TICK, FIRST_EXCEPTION).done)
                    self.tick()
                except KeyboardInterrupt:
                    failed = self.interrupted = True
                if failed or self.must_stop:
                    for memory in memories:
                        memory.header[Header.STOP] = 1
            return [future.result() for future in futures]


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _SerialAlgebra:
    """BLAS rounds differently with more threads, and a seed must give one answer on any machine."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limits = _thread_pools().limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limits.restore_original_limits()


serial_algebra = _SerialAlgebra()
