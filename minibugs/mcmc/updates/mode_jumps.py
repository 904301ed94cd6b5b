"""Jumps between the known modes of a posterior, each of which has its own tuning of NUTS."""

from __future__ import annotations

import math

import numpy as np

from minibugs.algebra.expr import ZERO, Plane
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.codegen.slots import Slots
from minibugs.codegen.unit import Frame, Header, Memory, Table, Unit
from minibugs.jit import random
from minibugs.jit.control import loop, when
from minibugs.jit.maths import exp, log, log1p
from minibugs.jit.values import INT, REAL, Array, Value, Var, maximum, select
from minibugs.mcmc import tuning
from minibugs.mcmc.updates.base import Update, function_of
from minibugs.mcmc.updates.nuts import Nuts
from minibugs.mcmc.updates.slice import store_natural
from minibugs.mcmc.updates.trajectory import Vector, Word, correct

_DEGREES = 4.0
"""Of the t densities that share the space out among the modes. Heavy tails make borders soft."""


class ModeJumps(Update):
    """The jumping adaptive multimodal sampler (Pompe, Holmes and Łatuszyński 2020).

    The state gains a label k, whose probability given the unknowns is r_k(x), in proportion to a
    t density around mode k. NUTS runs with the label's tuning, and its move is accepted by the
    ratio of r_k. A jump then proposes the point that stands in another mode as x does in this one:
    the same deviation, in each mode's own metric. The modes' masses need not be known.
    """

    title, sampler = "jumps between the modes that were found", "mode jumps"

    def __init__(
        self, local: Update, nuts: Nuts, state: Ints, features: Ints, scalars: Ints
    ) -> None:
        """`local` is NUTS in its coordinates. The `features` tell the modes apart, and those that
        NUTS does not move are shifted in a jump, if they are among the unconstrained `scalars`."""
        self.parts, self.cells = [local], local.cells
        self.nuts = nuts
        self.density, store = self.nuts.density, self.nuts.density.store
        self.state, self.features = Slots.of(store, state), Slots.of(store, features)
        self.shifted = np.setdiff1d(np.intersect1d(features, scalars), self.cells)
        self.cost = local.cost + 3 * self.nuts.step_cost + 100 * len(features)

    def declare(self, unit: Unit) -> None:
        super().declare(unit)
        self._local_tuning = join(each.tuning for each in self.parts[0].walk())
        sizes = {
            "tuning": len(self._local_tuning),
            "centre": self.nuts.size,
            "log_volume": 1,
            "shift": len(self.shifted),
            "location": len(self.features.cells),
            "spread": len(self.features.cells),
        }
        starts = np.cumsum([0, *sizes.values()]).tolist()
        self._fields = {name: slice(*starts[k : k + 2]) for k, name in enumerate(sizes)}
        self._row_size = starts[-1]
        self._table = unit.reserve(tuning.MOST_MODES * self._row_size)
        self._count, self._label, self._is_held = (unit.reserve(1) for _ in range(3))
        self._chances, self._backup = unit.reserve(tuning.MOST_MODES), unit.reserve(len(self.state))
        table = self._table + np.arange(tuning.MOST_MODES * self._row_size)
        self.tuning = np.append(table, [self._count, self._label, self._is_held])
        self._weigh, self._load = unit.define(self._write_chances), unit.define(self._write_load)

    def _field(self, frame: Frame, mode: Value, name: str) -> Array:
        first = frame.at(self._table + self._fields[name].start)
        return first + mode * frame.integer(self._row_size)

    def _write_chances(self, frame: Frame, mode: Value) -> Value:
        """Sets r_k(x) for every mode, and gives it for this one."""
        memory, chances = frame.memory, frame.at(self._chances)
        count, cells = frame.at(self._count)[0].to(INT), self.features.cells
        logs = self.density.store.logs(cells)
        plus = frame.integers(frame.unit.address(Plane.LOG, 0) * (logs > 0) + cells)
        minus = frame.integers(
            np.where(logs > 1, frame.unit.address(Plane.LOG_COMPLEMENT, cells), ZERO)
        )
        top, total = Var(-math.inf), Var(0.0)
        with loop(count) as k:
            location, spread = (self._field(frame, k, name) for name in ("location", "spread"))
            chances[k] = 0.0
            with loop(frame.integer(len(cells))) as j:
                z = (memory[plus[j]] - memory[minus[j]] - location[j]) / spread[j]
                chances[k] -= log(spread[j]) + (_DEGREES + 1) / 2 * log1p(z * z / _DEGREES)
            chances[k] = select(chances[k] > -1e300, chances[k], -1e300)
            top.now = maximum(top.now, chances[k])
        with loop(count) as k:
            chances[k] = exp(chances[k] - top.now)
            total.now += chances[k]
        return chances[mode] / total.now

    def _write_load(self, frame: Frame, mode: Value) -> None:
        addresses, stored = frame.integers(self._local_tuning), self._field(frame, mode, "tuning")
        with loop(frame.integer(len(self._local_tuning))) as k:
            frame.memory[addresses[k]] = stored[k]
        frame.at(self._label)[0], frame.memory[Header.IS_CURRENT] = mode.to(REAL), 0.0

    def _write_backup(self, frame: Frame, restore: bool) -> None:
        addresses, backup = (
            frame.integers(self.state.addresses(frame.unit.stride)),
            frame.at(self._backup),
        )
        with loop(frame.integer(len(self.state))) as k:
            if restore:
                frame.memory[addresses[k]] = backup[k]
            else:
                backup[k] = frame.memory[addresses[k]]

    def write(self, frame: Frame) -> None:
        label, count = frame.at(self._label), frame.at(self._count)[0].to(INT)
        is_free = frame.at(self._is_held)[0].equals(0.0)
        with when(is_free):
            frame.call(self._weigh)
            drawn = random.choose(frame.generator, frame.at(self._chances), count)
            with when(~drawn.equals(label[0].to(INT))):
                frame.call(self._load, drawn)
        mode = label[0].to(INT)
        before = frame.call(self._weigh, mode)
        self._write_backup(frame, restore=False)
        frame.call(function_of(self.parts[0], frame.unit))
        with when(random.uniform(frame.generator) * before > frame.call(self._weigh, mode)):
            self._write_backup(frame, restore=True)
        with when(is_free):
            other = (random.uniform(frame.generator) * (count - 1).to(REAL)).to(INT)
            self._write_jump(frame, mode, other + (other >= mode).to(INT))
        frame.memory[Header.IS_CURRENT] = 0.0

    def _write_height(self, frame: Frame, mode: Value) -> Value:
        """The log density of the label and the standardised deviation."""
        density = self.density
        frame.call(density.prepare)
        height = frame.call(density.evaluate) + frame.call(density.constants)
        return (
            height + self._field(frame, mode, "log_volume")[0] + log(frame.call(self._weigh, mode))
        )

    def _write_jump(self, frame: Frame, mode: Value, other: Value) -> None:
        memory, transforms, nuts = frame.memory, self.density.transforms, self.nuts.workspace(frame)
        size, width = frame.integer(self.nuts.size), frame.integer(self.nuts.width)
        deviation, shrinks = frame.scratch(self.nuts.width), frame.scratch(self.nuts.width)
        scale, stretches = nuts.vector(Vector.SCALE), nuts.vector(Vector.STRETCHES)
        self._write_backup(frame, restore=False)
        frame.call(transforms.unconstrain)
        before = self._write_height(frame, mode)
        # Half of the jumps reflect the deviation, which suits modes that are mirror images.
        sign = select(random.uniform(frame.generator) < 0.5, -1.0, 1.0)
        with loop(size) as k:
            deviation[k] = (
                sign * (nuts.coordinates[k] - self._field(frame, mode, "centre")[k]) / scale[k]
            )
            shrinks[k] = 1 / (1 + stretches[k]) - 1
        correct(deviation, nuts.vector(Vector.DIRECTIONS), shrinks, width, nuts.whole(Word.RANK))

        frame.call(self._load, other)
        correct(deviation, nuts.vector(Vector.DIRECTIONS), stretches, width, nuts.whole(Word.RANK))
        with loop(size) as k:
            nuts.coordinates[k] = self._field(frame, other, "centre")[k] + scale[k] * deviation[k]
        after, fault = Var(-math.inf), memory[Header.FAULT_SITE]
        with when(self._write_shift(frame, mode, other)):
            frame.call(transforms.constrain)
            after.now = self._write_height(frame, other)
        memory[Header.FAULT_SITE] = fault  # an impossible proposal may have any subscript
        is_accepted = log(random.uniform(frame.generator)) < after.now - before
        with when(~(is_accepted & (after.now < math.inf))):
            self._write_backup(frame, restore=True)
            frame.call(self._load, mode)

    def _write_shift(self, frame: Frame, mode: Value, other: Value) -> Value:
        """Translates the shifted cells, and tells whether they stay within their bounds."""
        store, outside = self.density.store, Var(0.0)
        cells, low, high = self.shifted, store.low[self.shifted], store.high[self.shifted]
        with loop(frame.integer(len(cells))) as k:
            step = self._field(frame, other, "shift")[k] - self._field(frame, mode, "shift")[k]
            with when(~step.equals(0.0)):
                x = frame.memory[frame.integers(cells)[k]] + step
                store_natural(frame, frame.integers(cells)[k], x, Plane.LOG_COMPLEMENT)
                outside.now += ((x < frame.numbers(low)[k]) | (x > frame.numbers(high)[k])).to(REAL)
        return outside.now.equals(0.0)

    def rows(self, memory: Memory) -> Floats:
        """The table of modes."""
        words = memory.words[self._table : self._table + tuning.MOST_MODES * self._row_size]
        return words.reshape(tuning.MOST_MODES, -1)

    def start(self, memory: Memory) -> None:
        super().start(memory)
        count = len(self.features.cells)
        self.hold(memory, 0, np.zeros((1, count)), np.ones((1, count)))

    def hold(self, memory: Memory, mode: int, locations: Floats, spreads: Floats) -> None:
        """Keeps the chain in one of the modes that lie at these features, to tune it there."""
        rows = self.rows(memory)[: len(locations)]
        rows[:, self._fields["location"]], rows[:, self._fields["spread"]] = locations, spreads
        memory.words[[self._count, self._label, self._is_held]] = len(locations), mode, 1

    def describe(self, memory: Memory, draws: Table, shift: Floats) -> Floats:
        """The table's row for the mode that a chain was held in. It overwrites the unknowns."""
        row, fields = self.rows(memory)[int(memory.words[self._label])].copy(), self._fields
        row[fields["tuning"]] = memory.words[self._local_tuning]
        row[fields["centre"]] = self.density.unconstrain(memory, draws).mean(axis=0)
        row[fields["log_volume"]], row[fields["shift"]] = self.nuts.log_volume(memory), shift
        return np.asarray(row)

    def release(self, memory: Memory, rows: Floats, mode: int) -> None:
        """Lets a chain that is in this mode jump between all that the rows describe."""
        self.rows(memory)[: len(rows)] = rows
        memory.words[self._local_tuning] = rows[mode, self._fields["tuning"]]
        memory.words[[self._count, self._label, self._is_held]] = len(rows), mode, 0
        memory.header[Header.IS_CURRENT] = 0
