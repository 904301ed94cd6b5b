"""Chains that a script moves on in stretches, with monitors that come and go between those."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.errors import UsageError
from minibugs.graph.initial_values import Given
from minibugs.graph.model import Graph
from minibugs.limits import MAX_STORED_VALUES
from minibugs.sampling.compiler import Compiler
from minibugs.sampling.convergence import Watch
from minibugs.sampling.session import Session
from minibugs.sampling.settings import Progress, Settings

MONITOR_TYPES = ("trace", "mean", "variance")
_LEAST_BURNIN = 1000
_VALUES_AT_ONCE = 2_000_000


@dataclass
class Monitor:
    cells: Ints
    type: str
    first: int
    """The iteration of its first draw."""
    thin: int
    count: int = 0
    blocks: list[Floats] = field(default_factory=list)
    mean: Floats | float = 0.0
    squares: Floats | float = 0.0

    @property
    def due(self) -> int:
        return self.first + self.count * self.thin

    def add(self, draws: Floats) -> None:
        """Only a trace keeps the draws. The moments are merged by the formula of Chan et al."""
        before, added = self.count, draws.shape[1]
        self.count += added
        if self.type == "trace":
            self.blocks.append(draws)
        elif added:
            shift, share = draws.mean(axis=1) - self.mean, added / self.count
            self.mean = self.mean + shift * share
            self.squares = self.squares + added * draws.var(axis=1) + shift**2 * before * share

    def moment(self) -> Floats:
        """The mean or the variance, of shape (chain, cell)."""
        return np.asarray(
            self.mean if self.type == "mean" else self.squares / max(self.count - 1, 1)
        )


class Recording:
    """The cells are all that any monitor will want, since the machine code is written for them."""

    def __init__(
        self, graph: Graph, cells: Ints, progress: Callable[[Progress], None] | None
    ) -> None:
        self.graph, self.cells, self._progress = graph, np.unique(cells), progress
        self.monitors: dict[tuple[str, str], Monitor] = {}
        self.iteration = self._burnt_in_until = 0
        self._compiler = Compiler(graph, self.cells, self.cells[:0])
        self._session: Session | None = None
        self._last_block: Floats | None = None

    @property
    def is_started(self) -> bool:
        return self._session is not None

    @property
    def session(self) -> Session:
        if self._session is None:
            raise UsageError("the model is not initialized yet", hint="put initialize before this")
        return self._session

    def start(self, inits: Sequence[Given], burnin: int, seed: np.random.SeedSequence) -> None:
        """Makes the next so many sweeps at once, since adaptation is planned over all of them."""
        names, places = self.graph.names, np.arange(len(self.cells))
        watch = Watch(
            places, lambda k: names.element(self.cells[k]), places < 0, places, places >= 0
        )
        settings = Settings(len(inits), burnin if burnin >= _LEAST_BURNIN else None, draws=1)
        self._session = Session(self._compiler, watch, settings, seed, self._progress)
        self.session.run(inits)
        self._last_block, self._burnt_in_until = None, self.iteration + burnin

    @property
    def interrupted(self) -> bool:
        return self.is_started and self.session.crew.interrupted

    def latest(self, cells: Ints) -> Floats:
        """Their present values in each chain."""
        draws = self.session.draws if self._last_block is None else self._last_block
        return draws[:, -1, np.searchsorted(self.cells, cells)]

    def update(self, sweeps: int) -> None:
        end, chains = self.iteration + sweeps, self.session.chains
        self.iteration = max(self.iteration, min(end, self._burnt_in_until))
        traces = [each for each in self.monitors.values() if each.type == "trace"]
        size = sum(len(each.cells) * ((end - each.first) // each.thin + 1) for each in traces)
        if size * len(chains.memories) > MAX_STORED_VALUES:
            raise UsageError(
                f"the monitors would hold more than the limit of {MAX_STORED_VALUES:,} values",
                hint="give them a thin(n) or type(mean), or monitor fewer nodes",
            )
        before, started = chains.sweeps, time.perf_counter()

        def tick() -> None:
            if self._progress and (fraction := (chains.sweeps - before) / sweeps):
                left = (time.perf_counter() - started) * (1 / fraction - 1)
                self._progress(Progress("updating", fraction, left, None, None))

        chains.crew.tick = tick
        try:
            while self.iteration < end and not self.interrupted:
                self._draw_block(end - self.iteration)
                tick()
        except KeyboardInterrupt:
            chains.crew.interrupted = True

    def _draw_block(self, most: int) -> None:
        """Evenly spaced draws, among which are all that the monitors are due."""
        monitors, chains = list(self.monitors.values()), self.session.chains
        step, count = most, 1
        if monitors:
            first = monitors[0].due
            spacing = math.gcd(*(x for each in monitors for x in (each.thin, each.due - first)))
            step = min(most, (first - self.iteration - 1) % spacing + 1)
            room = 1 + _VALUES_AT_ONCE // (len(chains.memories) * len(self.cells))
            count = min(most // step, room) if step == spacing else 1
        draws = chains.draw(count, step)
        iterations = self.iteration + step * np.arange(1, draws.shape[1] + 1)
        for each in monitors:
            due = np.flatnonzero((iterations - each.first) % each.thin == 0)
            each.add(draws[:, due[:, None], np.searchsorted(self.cells, each.cells)])
        if len(iterations):
            self.iteration, self._last_block = int(iterations[-1]), draws
