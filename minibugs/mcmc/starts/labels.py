"""Finds labels that can be swapped with no change in the posterior, and picks one labelling.

The components of a mixture are the usual case. The labelling is the one in which the parameter
that best separates them is in order (Richardson and Green 1997).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, compress, islice
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Plane
from minibugs.algebra.indexing import Floats, Ints, Mask, join
from minibugs.codegen.slots import Slots
from minibugs.codegen.unit import Memory
from minibugs.mcmc import tuning
from minibugs.mcmc.sampler import Sampler

_MOST_LABELS = 30
"""The swaps that must be tried grow with their number."""
_MOST_PARTS = 14
"""Arrays and pairs of scalars, among whose subsets a symmetry is looked for."""
_MOST_CHECKED = 12
"""States at which a swap must leave the density as it is."""
_VALLEY_STATES, _TIES, _REFINEMENTS = 5, 9, 5
"""From so many states a ridge is looked for, on a grid that is refined to a part in 2,000."""
_ROUNDING = 1e-9
"""Log densities that agree so closely are equal, so the swap is a symmetry."""


class LabelledPart(NamedTuple):
    """Columns of the state that a swap of labels may change."""

    kind: str
    """`indexed` has a row of cells for each label. The cells of `labels` hold a label, from their
    least value on. Those of `chances` are the probability of one of two labels. `lines` is like
    `indexed`, but each column has labels of its own, as cut points have under sort()."""
    places: Ints
    """Among the state's cells."""


@dataclass(frozen=True, eq=False)
class Relabelling:
    """A symmetry of the posterior, and the order into which it puts each state."""

    slots: Slots
    parts: Sequence[LabelledPart]
    count: int
    least: Floats
    """For each of the state's cells, its least value."""
    key: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """The place of one cell for each label."""
    ranks: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Which of the key's values, from the least, each label gets."""

    @property
    def cells(self) -> Ints:
        return np.unique(self.slots.cells[join(part.places for part in self.parts)])

    def permuted(self, states: Floats, sources: Ints) -> Floats:
        """In each state, label k takes what belonged to label `sources[k]`."""
        slots, rows = self.slots, np.arange(len(states))[:, None]
        planes = np.zeros((len(Plane), len(states), len(slots.cells)))
        planes[slots.plane, :, slots.column] = states.T
        value, log, complement = planes
        for kind, places in self.parts:
            if kind == "indexed":
                planes[:, :, places] = planes[:, rows[:, :, None], places[sources]]
            elif kind == "labels":
                labels = (value[:, places] - self.least[places]).astype(int)
                value[:, places] = np.argsort(sources, axis=1)[rows, labels] + self.least[places]
            else:
                own = np.ix_(sources[:, 0] == 1, places)
                value[own], log[own], complement[own] = 1 - value[own], complement[own], log[own]
        return np.asarray(planes[slots.plane, :, slots.column].T)

    def swapped(self, states: Floats, a: int, b: int) -> Floats:
        sources = np.arange(self.count)
        sources[[a, b]] = b, a
        return self.permuted(states, np.tile(sources, (len(states), 1)))

    @property
    def is_by_lines(self) -> bool:
        return self.parts[0].kind == "lines"

    def sorted_lines(self, states: Floats, direction: int) -> Floats:
        """With each line in increasing order, or with -1 in decreasing order."""
        places, slots = self.parts[0].places, self.slots
        sources = np.tile(np.arange(len(slots.cells)), (len(states), 1))
        order = np.argsort(direction * states[:, places], axis=1)
        sources[:, places] = np.take_along_axis(places[None], order, axis=1)
        columns = np.zeros((len(Plane), len(slots.cells)), np.int64)
        columns[slots.plane, slots.column] = np.arange(len(slots))
        return np.take_along_axis(states, columns[slots.plane, sources[:, slots.column]], axis=1)

    def ordered(self, states: Floats) -> Floats:
        if self.is_by_lines:
            return self.sorted_lines(states, 1)
        return self.permuted(states, np.argsort(states[:, self.key], axis=1)[:, self.ranks])

    def like(self, state: Floats) -> Relabelling:
        """The labelling that this state is in."""
        ranks = self.ranks if self.is_by_lines else np.argsort(np.argsort(state[self.key]))
        return replace(self, ranks=ranks)


def _candidates(sampler: Sampler) -> dict[int, list[LabelledPart]]:
    """For each number of labels, the parts that could belong to them."""
    graph, cells = sampler.plan.graph, sampler.slots.cells
    store, place = graph.store, np.full(graph.store.size, -1)
    place[cells] = np.arange(len(cells))
    found: dict[int, list[LabelledPart]] = {}
    scalars: dict[tuple[float, float], list[int]] = {}
    others: list[tuple[int, LabelledPart]] = []
    for array in graph.names.cells.values():
        if not len(own := array[place[array] >= 0]):
            continue
        low, high = float(store.low[own].min()), float(store.high[own].max())
        for axis, count in enumerate(array.shape):
            rows = np.moveaxis(place[array], axis, 0).reshape(count, -1)
            if 2 <= count <= _MOST_LABELS and (whole := (rows >= 0).all(axis=0)).any():
                found.setdefault(count, []).append(LabelledPart("indexed", rows[:, whole]))
        if store.is_whole(own).all():
            if high - low < _MOST_LABELS and (store.low[own] == low).all():
                others.append((int(high - low) + 1, LabelledPart("labels", place[own])))
        elif (store.logs(own) == Plane.LOG_COMPLEMENT).all():
            others.append((2, LabelledPart("chances", place[own])))
        if array.size == 1:
            scalars.setdefault((low, high), []).append(int(place[own[0]]))
    pairs = (pair for alike in scalars.values() for pair in combinations(alike, 2))
    for pair in pairs:
        found.setdefault(2, []).append(LabelledPart("indexed", np.array(pair)[:, None]))
    for count, part in others:
        found.get(count, []).append(part)
    return {count: parts[:_MOST_PARTS] for count, parts in found.items()}


def _subsets(parts: Sequence[LabelledPart], is_whole: Mask) -> Iterator[tuple[LabelledPart, ...]]:
    """The smallest and the largest first, since few arrays or nearly all belong to the labels.

    Each has a continuous array, since whole numbers are often equal by chance.
    """
    keyed = {k for k, part in enumerate(parts) if _keys([part], is_whole)}
    sizes = range(1, len(parts) + 1) if keyed else ()
    for size in sorted(sizes, key=lambda n: min(n - 1, len(parts) - n + 0.5)):
        for chosen in combinations(range(len(parts)), size):
            if keyed.intersection(chosen):
                yield tuple(parts[k] for k in chosen)


def _keys(parts: Sequence[LabelledPart], is_whole: Mask) -> list[Ints]:
    """Each gives a continuous cell for each label."""
    indexed = (places for kind, places in parts if kind == "indexed")
    return [key for places in indexed for key in places.T if not is_whole[key].any()]


def find_relabellings(
    sampler: Sampler, scratch: Memory, states: Floats, most_evaluations: int
) -> list[Relabelling]:
    """Those that lead from the mode of these draws to other modes. The scratch chain is spoiled."""
    for density in sampler.plan.densities:
        density.transforms.reset(scratch)  # what was learned for each effect is not symmetric
    store, cells, found = sampler.plan.store, sampler.slots.cells, list[Relabelling]()
    is_whole, checked = store.is_whole(cells), states[:: 1 + len(states) // _MOST_CHECKED]
    heights = sampler.log_densities(scratch, checked)

    def are_same(swapped: Floats, wanted: Floats) -> Mask:
        return np.isclose(sampler.log_densities(scratch, swapped), wanted, _ROUNDING, _ROUNDING)

    for count, parts in _candidates(sampler).items() if np.isfinite(heights).all() else ():
        for trial in _by_lines(sampler, parts, count):
            first = replace(trial, parts=[LabelledPart("lines", trial.key[:, None])])
            tried = (each.sorted_lines(checked, way) for each in (first, trial) for way in (1, -1))
            if all(are_same(x, heights).all() for x in tried) and _are_rivals(sampler, trial):
                found.append(trial)
        subsets, least = islice(_subsets(parts, is_whole), most_evaluations), store.low[cells]
        trials = [Relabelling(sampler.slots, own, count, least) for own in subsets]
        swaps = np.vstack([checked[:0], *(each.swapped(checked[:1], 0, 1) for each in trials)])
        for trial in compress(trials, are_same(swaps, heights[:1])):
            if any(np.isin(trial.cells, each.cells).any() for each in found):
                continue
            if all(are_same(trial.swapped(checked, 0, b), heights).all() for b in range(1, count)):
                keyed = _with_key(trial, np.array(_keys(trial.parts, is_whole)), states)
                if _are_rivals(sampler, keyed) and _has_valley(sampler, scratch, keyed, states):
                    found.append(keyed)
    return found


def _by_lines(sampler: Sampler, parts: Sequence[LabelledPart], count: int) -> Iterator[Relabelling]:
    """One for each continuous matrix."""
    store, slots = sampler.plan.store, sampler.slots
    for kind, places in parts:
        if (
            kind == "indexed"
            and places.shape[1] > 1
            and not store.is_whole(slots.cells[places]).any()
        ):
            lines = [LabelledPart("lines", places)]
            yield Relabelling(
                slots, lines, count, store.low[slots.cells], places[:, 0], np.arange(count)
            )


def _with_key(symmetry: Relabelling, keys: Ints, states: Floats) -> Relabelling:
    values = np.sort(symmetry.slots.unbounded(states)[:, keys], axis=2)
    with np.errstate(all="ignore"):
        gaps = np.diff(values, axis=2)
        separation = np.nan_to_num(gaps.mean(axis=0) / gaps.std(axis=0), posinf=0).min(axis=1)
    return replace(symmetry, key=keys[separation.argmax()], ranks=np.arange(symmetry.count))


def _are_rivals(sampler: Sampler, symmetry: Relabelling) -> bool:
    """Whether some node could belong to either label. Groups whose data are equal by chance are
    symmetric too, but their names mean something."""
    first, second = symmetry.slots.cells[symmetry.key[:2], None]
    both = sampler.plan.full.split(first)[0].split(second)[0]
    return any(not np.isin(first, plate.cells) for plate in both.plates)


def _has_valley(sampler: Sampler, scratch: Memory, symmetry: Relabelling, states: Floats) -> bool:
    """Without one, the posterior is a single symmetric mode, as that of two equal groups is."""
    ordered = symmetry.ordered(states[-_VALLEY_STATES:])
    swapped, size = symmetry.swapped(ordered, 0, symmetry.count - 1), len(symmetry.slots.cells)
    ties = [
        _highest_tie(sampler, scratch, here[:size], there[:size])
        for here, there in zip(ordered, swapped, strict=True)
    ]
    return bool(np.median(sampler.log_densities(scratch, ordered) - ties) > tuning.VALLEY)


def _highest_tie(sampler: Sampler, scratch: Memory, here: Floats, there: Floats) -> float:
    """The log density where two labels have the same values, at the best place between theirs.

    That need not be halfway: the ridge of a product of two chances passes their geometric mean.
    """
    slots, low, high = sampler.slots, np.minimum(here, there), np.maximum(here, there)
    is_whole = sampler.plan.store.is_whole(slots.cells)
    every_other = np.where(np.arange(len(here)) % 2, here, there)
    best, reach, offsets = 0.5, 0.5, np.linspace(-1, 1, _TIES)
    for _ in range(_REFINEMENTS):
        shares = np.clip(best + reach * offsets, 0, 1)
        ties = np.where(is_whole, every_other, low + shares[:, None] * (high - low))
        heights = sampler.log_densities(scratch, slots.with_logs(ties))
        best, reach = shares[heights.argmax()], 2 * reach / (_TIES - 1)
    return float(heights.max())
