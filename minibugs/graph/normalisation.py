"""Checks a user's distribution numerically: its density, and any cdf and draws against that.

It is tried at parameters that the model can give it. Where the quadrature cannot be trusted,
nothing is said.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr, const
from minibugs.algebra.indexing import Floats, join
from minibugs.algebra.schedule import interpret, schedule, values_at
from minibugs.algebra.store import Store
from minibugs.algebra.views import Value, View
from minibugs.catalog.distribution import LIKE_VALUE, Space
from minibugs.catalog.law import Law
from minibugs.errors import ModelError
from minibugs.graph.model import Graph, Plate, show
from minibugs.graph.trial_states import trial_state
from minibugs.syntax.tree import Definition

TOLERANCE = 1e-3
"""How far a total may be from 1. A series that was cut short passes, and a lost constant fails."""
_TRIALS = 3
"""Sets of parameters at which a density is checked, as one might be right by chance."""
_DRAWS = 4000
"""By the DKW bound, their distribution function is within 0.06, but for one time in 1e12."""
_MOST_DRAW_ERROR = math.sqrt(math.log(2e12) / (2 * _DRAWS)) + TOLERANCE
"""The Dvoretzky-Kiefer-Wolfowitz bound that right draws pass but once in 1e12 times."""
_OFFSETS = 10.0 ** np.concatenate([np.arange(-300, -12, 6), np.arange(-12, 10.1, 0.5)])
"""From each landmark to the ends of the first panels. Farther out, formulas drown in rounding."""
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(5)
_MOST_ROUNDS, _MOST_PANELS, _MOST_LANDMARKS = 30, 2000, 8
"""Caps on the quadrature, so that checking an awkward density does not hold up the run."""
_PANEL_ERROR = 1e-7
"""Far below the tolerance, so that the quadrature's own error cannot fail a density."""
_WHOLE_REACHES = (300, 20_000)
"""Whole values that are summed: a few at first, and more if the tail has not died out."""


class _Masses(NamedTuple):
    """The probability of each of some adjoining ranges, with their upper ends."""

    ends: Floats
    masses: Floats
    is_complete: bool
    """Whether nothing seems to lie outside them."""


class _Trial:
    """The distribution at one set of parameters."""

    def __init__(self, law: Law, parameters: list[Floats], near: Floats) -> None:
        self.entry, self.parameters = law.distribution, parameters
        self.low, self.high = (self.at(lambda law, _, k=k: law.support()[k])[0] for k in (0, 1))  # type: ignore[misc]
        numbers = np.concatenate([near, *(np.ravel(each) for each in parameters)])
        self.landmarks = np.array([*dict.fromkeys(numbers[np.isfinite(numbers)])])[:_MOST_LANDMARKS]

    def at(self, quantity: Callable[[Law, Expr], Value], x: Floats | None = None) -> Floats:
        store, x = Store(), np.zeros(1) if x is None else x
        given = [
            View.of(store, store.constant(each), len(x)) if each.ndim else const(each)
            for each in self.parameters
        ]
        value = quantity(Law(self.entry, tuple(given), store, len(x)), const(x))
        assert isinstance(value, Expr)
        cells = store.define(value, len(x))
        memory = store.memory()
        interpret(schedule(store, cells), memory, np.random.default_rng(0))
        return np.asarray(memory[0, cells])

    def density(self, x: Floats) -> Floats:
        density = np.exp(self.at(lambda law, point: law.log_density(point), x.ravel()))
        return np.where(np.isfinite(density), density, 0).reshape(x.shape)

    def __str__(self) -> str:
        pairs = zip(self.entry.parameters, self.parameters, strict=True)
        shown = [
            f"{parameter.name} = {f'{value:.4g}' if not value.ndim else _listed(value)}"
            for parameter, value in pairs
            if parameter is not LIKE_VALUE
        ]
        return f"{self.entry.name}({', '.join(shown)})"

    def sums(self) -> _Masses:
        centre = np.clip(self.landmarks[0] if len(self.landmarks) else 0, self.low, self.high)
        for reach in _WHOLE_REACHES:
            first, last = max(self.low, centre - reach), min(self.high, centre + reach)
            points = np.arange(math.ceil(first), math.floor(last) + 1.0)
            masses = self.density(points) if len(points) else points
            cut = [masses[: reach // 2]] if first > self.low else []
            cut += [masses[-reach // 2 :]] if last < self.high else []
            if (
                is_complete := sum(map(np.sum, cut)) < _PANEL_ERROR
            ) and masses.sum() > 1 - TOLERANCE:
                break
        return _Masses(points, masses, bool(is_complete))

    def _panels(self, left: Floats, right: Floats) -> Floats:
        half = (right - left) / 2
        return np.asarray(
            self.density((left + half)[:, None] + half[:, None] * _NODES) @ _WEIGHTS * half
        )

    def integrals(self) -> _Masses:
        """Adaptive Gauss-Legendre quadrature, from panels that grow away from each landmark."""
        anchors = np.array([0, self.low, self.high, *self.landmarks, *-self.landmarks[1:]])
        anchors = anchors[np.isfinite(anchors)]
        offsets = np.concatenate([-_OFFSETS, [0], _OFFSETS])
        cuts = np.unique(
            np.clip(
                anchors[:, None] + offsets * np.maximum(abs(anchors), 1)[:, None],
                self.low,
                self.high,
            )
        )
        left, right, ends, masses = cuts[:-1], cuts[1:], [], []
        if not len(left):
            return _Masses(left, left, False)
        whole = self._panels(left, right)
        is_complete = whole[:2].sum() + whole[-2:].sum() < 100 * _PANEL_ERROR
        for _ in range(_MOST_ROUNDS):
            middle = (left + right) / 2
            left, right = np.append(left, middle), np.append(middle, right)
            halves = self._panels(left, right)
            error = abs(halves.reshape(2, -1).sum(axis=0) - whole) / np.maximum(whole, 1)
            is_open = np.tile(error > _PANEL_ERROR, 2)
            ends.append(right[~is_open])
            masses.append(halves[~is_open])
            left, right, whole = left[is_open], right[is_open], halves[is_open]
            if not 0 < len(left) <= _MOST_PANELS:
                break
        order = np.argsort(np.concatenate(ends))
        is_complete &= not len(left)
        return _Masses(
            np.concatenate(ends)[order], np.concatenate(masses)[order], bool(is_complete)
        )


def _listed(values: Floats) -> str:
    shown = [f"{x:.4g}" for x in values.ravel()[:6]]
    return f"c({', '.join([*shown, '...'] if values.size > len(shown) else shown)})"


def check_distributions(graph: Graph, definitions: Sequence[Definition]) -> None:
    for definition in definitions:
        plates = [
            plate
            for plate in graph.plates
            if plate.distribution.is_users_own and plate.distribution.name == definition.name
        ]
        for plate in plates:
            _lower_every_part(plate)
            if (
                plate.law.censoring
                and not plate.censored
                and plate.relation.target.name in graph.given
            ):
                words = f"{definition.name} has no cdf, so the deviance leaves out censored values"
                graph.note(plate.relation.span, words)
        if plates and not plates[0].shape and plates[0].distribution.proper:
            for trial in _trials(graph, plates):
                _check(trial, definition)


def _lower_every_part(plate: Plate) -> None:
    """So that a fault in one shows now, and not after a run."""
    first = plate.take(np.arange(min(plate.rows, 1000)))
    first.log_density()
    if first.distribution.tails:
        first.distribution.tails(first.value(), *first.law.parameters)
    if first.distribution.draw:
        first.distribution.draw(*first.law.parameters)


def _trials(graph: Graph, plates: list[Plate]) -> Iterator[_Trial]:
    store, rng, seen = graph.store, np.random.default_rng(0), set()
    for number in range(_TRIALS):
        plate = plates[number * len(plates) // _TRIALS]
        plate = plate.take(np.array([number * (plate.rows - 1) // (_TRIALS - 1)]))
        above = graph.flow().upstream(store.mask(join(link.cells() for link in plate.links)))
        parents = [
            part
            for each in graph.unknown_plates
            for part in each.where(np.asarray(above[each.targets].any(axis=1)))
        ]
        densities = [(each.log_density(), each.rows) for each in parents]
        scalars = [[x] if isinstance(x, Expr) else x.items() for x in plate.law.parameters]
        memory = trial_state(store, parents, rng)
        graph.write_inputs(memory)
        if not all(
            np.isfinite(values_at(store, [x], rows, memory)[0]).all() for x, rows in densities
        ):
            continue
        parameters = [
            np.reshape(values_at(store, items, 1, memory), getattr(x, "shape", ()))
            for x, items in zip(plate.law.parameters, scalars, strict=True)
        ]
        key = tuple(each.tobytes() for each in parameters)
        if key not in seen and all(np.isfinite(each).all() for each in parameters):
            seen.add(key)
            yield _Trial(
                plate.law, parameters, memory[0, plate.cells[0]] if plate.observed else np.zeros(0)
            )


def _check(trial: _Trial, definition: Definition) -> None:
    def fault(part: str, words: str, hint: str) -> ModelError:
        span = next(r.span for r in definition.body if r.target.name == part)
        return ModelError(words, span, hint)

    if not trial.low <= trial.high:
        return
    is_whole = trial.entry.space is Space.WHOLE
    ends, masses, is_complete = trial.sums() if is_whole else trial.integrals()
    total = masses.sum()
    if total > 1 + TOLERANCE or (is_complete and _PANEL_ERROR < total < 1 - TOLERANCE):
        amount = f"{total:.4g}" if is_complete else f"at least {total:.4g}"
        raise fault(
            "log.density",
            f"{trial} {'adds up' if is_whole else 'integrates'} to {amount} from "
            f"{show(trial.low)} to {show(trial.high)}, not to 1",
            "check its constants and its lower, upper, valid and discrete; "
            "if it is not meant to, add normalised <- FALSE",
        )
    if total < 1 - TOLERANCE:
        return
    places = np.unique(np.searchsorted(np.cumsum(masses), total * np.linspace(0.05, 0.95, 7)))
    points, below = ends[places], np.cumsum(masses)[places]
    parts = {relation.target.name for relation in definition.body}
    for side, part in enumerate(("cdf", "survival")):
        if part in parts:
            given = np.exp(trial.at(lambda law, x, k=side: law.tails(x)[k], points))  # type: ignore[misc]
            wanted = 1 - below if side else below
            if not (errors := abs(given - wanted) <= 2 * TOLERANCE).all():
                k = errors.argmin()
                words = f"the {part} of {trial} at {points[k]:.4g} is {given[k]:.4g}"
                raise fault(part, f"{words}, but its density gives {wanted[k]:.4g}", "")
    if "draw" in parts:
        draws = trial.at(lambda law, _: law.draw(), np.zeros(_DRAWS))
        shares = (draws[:, None] <= points).mean(axis=0)
        if abs(shares - below).max() > _MOST_DRAW_ERROR:
            k = abs(shares - below).argmax()
            words = f"{shares[k]:.0%} of the draws from {trial} are at most {points[k]:.4g}"
            raise fault("draw", f"{words}, but its density gives {below[k]:.0%}", "")
