"""The search for modes, which decides where the chains of a run start.

Climbs find the peaks of the leading parameters. Scouts, which are short chains, start from those,
from far-flung points and from the chains' own starts. Where they come to rest are the modes.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.codegen.slots import places_of
from minibugs.codegen.unit import Memory
from minibugs.graph.initial_values import Given
from minibugs.mcmc import tuning
from minibugs.mcmc.chains import ChainGroup
from minibugs.mcmc.compiler import Compiler
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.sampler import Sampler
from minibugs.mcmc.starts.dispersal import Dispersal
from minibugs.mcmc.starts.labels import Relabelling, find_relabellings
from minibugs.mcmc.starts.modes import Mode, are_mirror_images, features_of, merged, mode_of
from minibugs.mcmc.starts.peaks import PeakSearch, worth_tying
from minibugs.mcmc.warmup import scout, warm_up
from minibugs.structure.concavity import Concavity, scales_of

_FIRST_LOOKS, _SECOND_LOOKS = (12, 2), (60, 4)
"""How many draws tell where a scout is, and the sweeps between them."""
_CONFIRMING_SHARE = 8
"""The second look may cost so many times the first, which ordinary trajectories never reach."""
_WORTH_A_SCOUT = 30.0
"""How much lighter than the heaviest, in the log, a peak may be. Laplace's approximation can be
far out on a ridge or a plateau."""
_POOLED_PEAKS = 4
"""How many get scouts where the peaks are those of a pooled model, and so not comparable."""
_EQUAL = 0.02
"""A difference between the log masses of two peaks that is only the error of their Hessians."""
_SPREADS = (1.0, 3.0)
"""Of the scouts' guesses at all that has a random parent."""


@dataclass(frozen=True)
class Peak:
    start: Given
    log_mass: float | None
    """Relative to the heaviest. None unless it is a proven maximum of the whole density."""
    draws: Floats
    """From its normal approximation, in the columns of the sampler's `slots`, if it has a mass."""


@dataclass
class Landscape:
    """What a search has found."""

    scouts: ChainGroup
    modes: list[Mode] = field(default_factory=list)
    """Heaviest first. Without any, the search was not needed, or was stopped."""
    relabellings: list[Relabelling] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_complete: bool = False
    """Whether no more modes are expected, as when these are maxima that many climbs agree on."""

    @property
    def is_multimodal(self) -> bool:
        return sum(mode.is_settled for mode in self.modes) > 1

    @property
    def candidate_modes(self) -> list[Mode]:
        """All but the light ones whose scouts may only be on their way."""
        least = self.modes[0].log_mass - tuning.HEAVY
        return [mode for mode in self.modes if mode.is_settled or mode.log_mass >= least]

    @property
    def may_have_more(self) -> bool:
        """Whether the heavy modes are too many, or were met too seldom, for all to be known.

        By Good's (1953) estimate, what was found only once tells how much was never found.
        """
        heavy = [
            each for each in self.modes if each.log_mass > self.modes[0].log_mass - tuning.HEAVY
        ]
        once = sum(len(each.chains) == 1 for each in heavy)
        settled = sum(mode.is_settled for mode in self.modes)
        are_many = once > len(self.scouts) / 4 or settled > tuning.MOST_COUNTED_MODES
        return len(heavy) > tuning.MOST_MODES or (are_many and not self.is_complete)

    def spread_out(self, count: int) -> list[int]:
        """So many scouts, taken from each mode in turn, and the chains' own if possible."""
        if not self.modes:
            return list(range(count))
        queues = [
            sorted(m.chains, key=lambda k: k >= count) for m in self.candidate_modes if m.chains
        ]
        turns = [queue[k] for k in range(len(self.scouts)) for queue in queues if k < len(queue)]
        chosen = [turns[k % len(turns)] for k in range(count)]
        own = [k if k in chosen else None for k in range(count)]
        for k in own:
            if k is not None:
                chosen.remove(k)
        return [chosen.pop(0) if k is None else k for k in own]


class Search:
    """One search, for some chains that have their starts."""

    def __init__(
        self,
        compiler: Compiler,
        chains: ChainGroup,
        seed: np.random.SeedSequence,
        are_given: bool = False,
    ) -> None:
        """The chains' starts may be ones that the user has given."""
        self.compiler, self.chains, self.are_given = compiler, chains, are_given
        self.sampler, self._seed = chains.sampler, seed
        self._rng = np.random.default_rng(seed.spawn(1)[0])
        self._starts = [self.sampler.state(memory) for memory in chains.memories]
        self._peaks: list[Peak] = []
        self.landscape = Landscape(ChainGroup(chains.sampler, chains.memories, chains.workers))

    def continued_on(self, chains: ChainGroup) -> Search:
        """A search on another plan, whose chains start in this one's modes."""
        search = Search(self.compiler, chains, self._seed.spawn(1)[0], self.are_given)
        shared = np.intersect1d(chains.sampler.slots.keys, self.sampler.slots.keys)
        there, here = (
            places_of(shared, each.slots.keys) for each in (chains.sampler, self.sampler)
        )
        search._starts = [search._starts[0].copy() for _ in self._starts]
        for new, old in zip(search._starts, self._starts, strict=True):
            new[there] = old[here]
        return search

    def labels_like(self, others: Sequence[Relabelling]) -> list[Relabelling]:
        """The relabellings of warmed-up chains, in the order that another plan's have."""
        sweeps = self.chains.sweeps
        self._survey(*_FIRST_LOOKS)
        self.chains.sweeps, found = sweeps, self.landscape.relabellings
        orders = {each.slots.cells[each.key].tobytes(): each.ranks for each in others}
        return [
            replace(e, ranks=orders.get(e.slots.cells[e.key].tobytes(), e.ranks)) for e in found
        ]

    def run(self, most_work: float) -> Iterator[None]:
        """Sends out scouts, and finds the modes. `most_work` is for each of those two steps."""
        concavity, scouts = self.compiler.concavity, self.landscape.scouts
        work = self.sampler.sweep_cost * tuning.SCOUT_SWEEPS
        if concavity is Concavity.UNKNOWN:
            self._climb(most_work)
        if work > most_work:
            return
        starts = [peak.start for peak in self._peaks] + self._far_flung(work, most_work)
        for k, start in enumerate(starts):
            if memory := self._scout_at(start, _SPREADS[k % 2] if k >= len(self._peaks) else 0.2):
                scouts.memories.append(memory)
        scouts.workers.begin("searching for modes", scouts.memories, tuning.SCOUT_SWEEPS)
        yield from scout(scouts, tuning.SCOUT_SWEEPS)
        self._survey(*_FIRST_LOOKS)
        if len(self.landscape.modes) > 1:
            self._keep_few()
            yield from self.confirm(tuning.CONFIRMING_SWEEPS, _CONFIRMING_SHARE * most_work)
        self._add_unvisited_peaks()
        self.let_starts_choose()

    def confirm(self, sweeps: int, most_work: float = math.inf) -> Iterator[None]:
        """A longer look, after so many more sweeps of warm-up, or as many as the work allows."""
        scouts, (looks, thin) = self.landscape.scouts, _SECOND_LOOKS
        scouts.workers.begin("weighing modes", scouts.memories, sweeps)
        yield from warm_up(scouts, sweeps, alone=True, most_work=most_work)
        is_affordable = looks * thin * len(scouts) * scouts.sweep_cost < most_work
        self._survey(looks, thin if is_affordable else 1)

    def _climb(self, most_work: float) -> None:
        sampler, plan = self.sampler, self.sampler.plan
        if not plan.densities and any(update.sampler == "slice" for update in plan.updates()):
            sampler = self.compiler.sampler(Strategy.GRADIENT)
        if len(sampler.plan.stages) > 1 or not sampler.plan.densities:
            return
        tied = worth_tying(sampler.plan.densities[0], sampler.plan.full)
        for each in ([], tied) if tied else ([],):
            self._find_peaks(sampler, each, most_work)

    def _find_peaks(self, sampler: Sampler, tied: list[Ints], most_work: float) -> None:
        plan, workers = self.sampler.plan, self.chains.workers
        (density,), memory = sampler.plan.densities, sampler.new_chain(self._seed.spawn(1)[0])
        values = self.compiler.starter.guess(self.chains.states()[0], 1.0, self._rng)
        if not len(density.coordinates) or sampler.start(memory, values) == -np.inf:
            return
        search = PeakSearch(
            density, memory, sampler.plan.full, self._rng, tied, lambda: workers.must_stop
        )
        usual = np.clip(
            tuning.SEARCH_WORK / density.cost, tuning.LEAST_CLIMBING, tuning.MOST_CLIMBING
        )
        evaluations = min(usual, most_work / max(density.cost, 1))
        if not len(search.places) or evaluations < tuning.LEAST_CLIMBING / 10:
            return
        maxima, _ = search.peaks(evaluations)
        is_whole = search.is_complete and np.array_equal(np.sort(density.cells), plan.state)
        self.landscape.is_complete = is_whole and bool(maxima.has_converged[:1].any())
        masses = np.where(maxima.has_converged & is_whole, maxima.log_masses, -np.inf)
        is_near = maxima.heights > maxima.heights.max(initial=-np.inf) - _WORTH_A_SCOUT
        is_near |= bool(tied)  # a height says little of how the groups would fit alone
        is_wanted = is_near | (masses > masses.max(initial=-np.inf) - _WORTH_A_SCOUT)
        order = np.lexsort((-maxima.heights, -masses, np.arange(len(masses)) > 0))
        for k in order[is_wanted[order]][: 2 * tuning.MOST_MODES if is_whole else _POOLED_PEAKS]:
            noise = self._rng.normal(size=(_SECOND_LOOKS[0], len(search.places))) * maxima.sds[k]
            states = search.states(np.vstack([maxima.points[k] + noise, maxima.points[k]]))
            start = Given(search.cells, states[-1, places_of(search.cells, density.slots.cells)])
            if np.isfinite(masses[k]):
                draws = states[:, places_of(self.sampler.slots.keys, density.slots.keys)]
                self._peaks.append(Peak(start, float(masses[k] - masses.max()), draws))
            else:
                self._peaks.append(Peak(start, None, states[:0]))

    def _far_flung(self, work: float, most_work: float) -> list[Given]:
        """Starts for the scouts that wander, where climbing has not settled the matter."""
        if self.compiler.concavity is Concavity.GIVEN_SCALES:
            return self._extreme_scales()
        if self.landscape.is_complete:
            return []
        affordable = tuning.SEARCH_WORK / (work + tuning.SCOUT_OVERHEAD)
        count = np.clip(
            affordable, tuning.LEAST_SCOUTS - min(len(self.chains), 2), tuning.MOST_SCOUTS
        )
        dispersal = Dispersal(self.compiler.target, self.sampler.plan.parameters, self._rng)
        return [
            Given(dispersal.cells, x) for x in dispersal.values(int(min(count, most_work / work)))
        ]

    def _extreme_scales(self) -> list[Given]:
        target = self.compiler.target
        scales = np.intersect1d(scales_of(target), self.sampler.plan.parameters)
        dispersal = Dispersal(target, scales, self._rng)
        return [Given(dispersal.cells, values) for values in dispersal.extremes()]

    def states_at_extreme_scales(self) -> list[Floats]:
        """Possible states with small scales and with large ones."""
        scouts = map(self._scout_at, self._extreme_scales(), _SPREADS)
        return [self.sampler.state(memory) for memory in scouts if memory]

    def _scout_at(self, start: Given, spread: float) -> Memory | None:
        """If a guess at the rest is impossible, its discrete part is taken from the first chain."""
        sampler, starter = self.sampler, self.compiler.starter
        memory = sampler.new_chain(self._seed.spawn(1)[0])
        values = starter.guess(start, spread, self._rng)
        if sampler.start(memory, values) == -np.inf:
            cells = sampler.slots.cells
            is_whole = sampler.plan.store.is_whole(cells)
            values[0, cells[is_whole]] = self._starts[0][: len(cells)][is_whole]
            if not is_whole.any() or sampler.start(memory, values) == -np.inf:
                return None
        return memory

    def _survey(self, looks: int, thin: int) -> None:
        landscape, sampler = self.landscape, self.sampler
        states = landscape.scouts.draw(looks, thin, sampler.addresses)
        if states.shape[1] < looks:
            landscape.modes = []
            return
        modes = [mode_of(landscape.scouts, k, own, own) for k, own in enumerate(states)]
        if self.compiler.concavity is Concavity.UNKNOWN or len(merged(modes)) > 1:
            best = max(modes, key=lambda mode: mode.log_mass)
            self._find_labels(best.states)
        if landscape.relabellings:
            for memory, own in zip(landscape.scouts.memories, states, strict=True):
                last = own[-1:]
                for each in landscape.relabellings:  # so that the chains can pool what they learn
                    last = each.ordered(last) if each.is_by_lines else last
                sampler.set_state(memory, last[0])
            modes = [
                mode_of(landscape.scouts, k, own, self._ordered(own))
                for k, own in enumerate(states)
            ]
        landscape.modes = merged(modes)

    def _find_labels(self, states: Floats) -> None:
        if self.landscape.relabellings:
            return
        sampler = self.sampler
        most = int(np.clip(tuning.SEARCH_WORK / 10 / max(sampler.density_cost, 1), 16, 200))
        scratch = sampler.copy_of(self.landscape.scouts.memories[0], self._seed.spawn(1)[0])
        found = find_relabellings(sampler, scratch, states, most)
        self.landscape.relabellings = [
            each.like(self._starts[0]) if self.are_given else each for each in found
        ]

    def _ordered(self, states: Floats) -> Floats:
        for relabelling in self.landscape.relabellings:
            states = relabelling.ordered(states)
        return states

    def _keep_few(self) -> None:
        """The chains' own scouts if they are viable, and one or two for each mode."""
        landscape, count = self.landscape, len(self.chains)
        modes = landscape.modes[: 2 * tuning.MOST_MODES]
        spare = {k for mode in modes for k in mode.chains[: 2 if len(modes) <= 4 else 1]}
        kept = [*range(count), *sorted(k for k in spare if k >= count)]
        landscape.scouts.memories = [landscape.scouts.memories[k] for k in kept]

    def _mode_at(self, peak: Peak) -> Mode:
        x = features_of(self.sampler, self._ordered(peak.draws))
        return Mode(
            self._ordered(peak.draws), x[-1], x.std(axis=0), peak.log_mass or 0.0, 0.0, True, []
        )

    def _add_unvisited_peaks(self) -> None:
        """A scout can leave a shallow mode which the chains would then enter too seldom.

        That trusts Laplace's approximation, so the heaviest peak must be where scouts came to rest.
        """
        modes = self.landscape.modes
        peaks = [self._mode_at(peak) for peak in self._peaks if peak.log_mass is not None]
        for peak in peaks:  # a scout on a long ridge is slow, but it is on its way to nowhere else
            if near := [mode for mode in modes if not peak.is_apart_from(mode)]:
                near[0].is_settled = True
        heaviest = max(peaks, key=lambda peak: peak.log_mass, default=None)
        if heaviest and any(not heaviest.is_apart_from(mode) for mode in modes):
            for peak in peaks:
                if peak.log_mass > -tuning.NEGLIGIBLE and all(map(peak.is_apart_from, modes)):
                    modes.append(replace(peak, log_mass=modes[0].log_mass + peak.log_mass))

    def _weigh_the_same(self, a: Mode, b: Mode) -> bool:
        peaks = [self._mode_at(peak) for peak in self._peaks if peak.log_mass is not None]
        masses = [next((p.log_mass for p in peaks if not p.is_apart_from(m)), None) for m in (a, b)]
        if masses[0] is not None and masses[1] is not None:
            return abs(masses[0] - masses[1]) < _EQUAL
        return are_mirror_images(self.sampler, a, b)

    def let_starts_choose(self) -> None:
        """Given initial values choose among modes of equal mass, and among no others."""
        landscape = self.landscape
        if not (self.are_given and landscape.modes):
            return
        homes = self._homes()
        if not homes:
            landscape.notes.append(
                "the initial values lead to a mode of negligible probability, "
                "so the chains were started in a heavier one"
            )
        twins = [
            mode
            for mode in landscape.modes
            if mode not in homes and any(self._weigh_the_same(home, mode) for home in homes)
        ]
        if twins:
            landscape.modes = [mode for mode in landscape.modes if mode not in twins]
            landscape.notes.append(
                "the posterior has other modes of the same mass as the one that the initial "
                "values chose; they are left out"
            )

    def _homes(self) -> list[Mode]:
        """The modes of the given starts. A scout's first steps are wild, so each start counts
        for the nearest mode, unless all their scouts ended in negligible ones."""
        modes = self.landscape.modes
        if not any(k < len(self._starts) for mode in modes for k in mode.chains):
            return []
        starts = features_of(self.sampler, self._ordered(np.array(self._starts)))
        with np.errstate(all="ignore"):
            spread = np.max([mode.spread for mode in modes], axis=0) + 1e-300
            distances = [
                [np.abs((x - mode.location) / spread).sum() for mode in modes] for x in starts
            ]
        return [modes[k] for k in {int(np.argmin(each)) for each in distances}]
