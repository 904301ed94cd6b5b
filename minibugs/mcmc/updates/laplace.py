"""A normal approximation to the conditional density of some coefficients, given their switches."""

from __future__ import annotations

import numpy as np

from minibugs.algebra import ops
from minibugs.algebra.expr import PLANES
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import Floats, join
from minibugs.algebra.store import Kind
from minibugs.codegen.gradient import differentiate
from minibugs.codegen.kernels import computing, cost_of_program
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Frame, Header, Memory, Table, Unit
from minibugs.jit import values
from minibugs.jit.control import give, loop, when
from minibugs.jit.linear_algebra import add_multiple, cholesky
from minibugs.jit.maths import log, sqrt
from minibugs.jit.values import INT, Array, Value, Var, select
from minibugs.structure.switches import Switches
from minibugs.structure.target import Target

_FIRST_DIFFERENCE, _DIFFERENCE = 1e-8, 1e-3
"""Steps for the curvature: the first before any scale is known, the second in sds."""
_LONGEST_DIFFERENCE, _SHORTENINGS = 1.0, 5
"""In sds. A longer step measures the tails, and is shortened up to so many times."""
_NEWTON_STEPS, _SHARES = 15, 0.5 ** np.arange(12)
"""Each step is tried at these shares of its length."""
_NEWTON_WORK = 3e7
"""Beyond this, two steps must do."""
_RIDGE = 0.02
"""Times a coefficient's own curvature, this keeps it finite where the data are separable."""


class Laplace:
    """The Laplace approximation to the coefficients of a model with variable selection.

    The log likelihood is taken as quadratic in the effective coefficients, which are the
    coefficients times their gates. Its curvature is learned in the warm-up, and its slope is found
    anew for the present values of any other unknowns. Each setting of the indicators then gives the
    coefficients a normal density, and so standard normal coordinates z.

    A coefficient that the likelihood hardly sees is *apart*: it has its prior's mean and sd. The
    work of a factorisation is therefore that of the coefficients which are in the model.
    """

    def __init__(self, switches: Switches, likelihood: Target) -> None:
        self.store, self.switches, self.cells = likelihood.store, switches, switches.coefficients
        self.size, self._open = len(self.cells), switches.open_gates(self.store)
        self._total = self.store.variables(1, REAL)
        self._gradient = differentiate(self.store, likelihood.all_terms(), self.cells, self._total)
        self._log_precision = self.store.define(
            ops.log(self.store.read(switches.precision)), self.size
        )
        shape = switches.gate, switches.mean, switches.precision, self._log_precision
        self._shape = computing(self.store, join(shape))
        drawn = [p.cells for p in switches.priors if not p.shape and p.distribution.proper]
        self.may_be_apart = np.isin(self.cells, join(drawn))
        self.is_switched = (
            self.store.kind[join([switches.gate, switches.precision])].reshape(2, -1).max(axis=0)
            > Kind.INPUT
        )
        self.gradient_cost = cost_of_program(self._gradient.program)
        self.cost = cost_of_program(self._shape) + 15 * self.size
        """Of a factorisation, besides what it adds to `Header.WORK`."""

    def declare(self, unit: Unit) -> None:
        size = self.size
        self._learned = unit.reserve(size * (size + 1))
        self.tuning = self._learned + np.arange(size * (size + 1))
        """The centre of the expansion, and then the curvatures."""
        self._pull, self._factor, self._shift = (unit.reserve(n) for n in (size, size**2, size))
        self._together, self._is_apart, self.z = (unit.reserve(size) for _ in range(3))
        self._count, self.log_determinant = unit.reserve(1), unit.reserve(1)
        self._slopes = unit.address(PLANES, self.cells)
        self._evaluate = unit.export(self._write_gradient)
        self.factorise = unit.export(self._write_factorisation)
        """For the present indicators. Gives the log of their marginal likelihood, or NaN."""
        self.standardise = unit.define(self._write_standardise)
        self.restore = unit.define(self._write_restore)
        """Sets the coefficients from z: with argument 0, only those that are not apart."""

    def is_apart(self, frame: Frame) -> Array:
        return frame.at(self._is_apart)

    def _write_gradient(self, frame: Frame, _: Value) -> Value:
        write_program(frame, [*self._gradient.setup, *self._gradient.program])
        return frame.at(int(self._total[0]))[0]

    def write_pull(self, frame: Frame) -> None:
        """Sets the linear term of the log likelihood. It overwrites the unknowns."""
        memory, size, indicators = frame.memory, frame.integer(self.size), self.switches.indicators
        centre, pull = frame.at(self._learned), frame.at(self._pull)
        with loop(frame.integer(len(indicators))) as k:
            memory[frame.integers(indicators)[k]] = frame.numbers(self.switches.opening)[k]
        with loop(size) as j:
            memory[frame.integers(self.cells)[j]] = centre[j]
        frame.call(self._evaluate)
        with loop(size) as j:
            slope = memory[frame.integers(self._slopes)[j]]
            pull[j] = select(abs(slope) < np.inf, slope, 0.0)
        with loop(size) as j:
            add_multiple(pull, centre[j], centre + (j + 1) * size, size)

    def _prior(self, frame: Frame, j: Value) -> tuple[Value, Value]:
        cells = self.switches.mean, self.switches.precision
        mean, precision = (frame.memory[frame.integers(each)[j]] for each in cells)
        return mean, precision

    def _write_factorisation(self, frame: Frame, _: Value) -> Value:
        write_program(frame, self._shape)
        size, gates, count = frame.integer(self.size), frame.scratch(self.size), Var(0)
        curvature, together = (
            frame.at(self._learned) + size,
            frame.at(self._together).viewed_as(INT),
        )
        factor, shift = frame.at(self._factor), frame.at(self._shift)
        score, log_determinant = Var(0.0), Var(0.0)
        with loop(size) as j:
            mean, precision = self._prior(frame, j)
            gate = (
                frame.memory[frame.integers(self.switches.gate)[j]]
                * frame.numbers(1 / self._open)[j]
            )
            seen = gate * gate * curvature[j * size + j] * frame.real(self.size)
            is_unseen = gate.equals(0.0) | ((seen > 0.0) & (seen < precision))
            is_apart = is_unseen & (frame.numbers(self.may_be_apart)[j] > 0.0)
            self.is_apart(frame)[j] = is_apart
            half_log = 0.5 * frame.memory[frame.integers(self._log_precision)[j]]
            log_determinant.now += select(is_apart, half_log, 0.0)
            with when(~is_apart):
                together[count.now], gates[count.now] = j, gate
                shift[count.now] = gate * frame.at(self._pull)[j] + precision * mean
                score.now += half_log - 0.5 * precision * mean * mean
                count.now += 1
        n = count.now
        frame.at(self._count).viewed_as(INT)[0] = n
        frame.memory[Header.WORK] += (n * n * (n + 60)).to(values.REAL) / 8
        with loop(n) as a:
            with loop(n) as b:
                factor[a * n + b] = (
                    gates[a] * gates[b] * curvature[together[a] * size + together[b]]
                )
            factor[a * n + a] += self._prior(frame, together[a])[1]
        validity = cholesky(factor, n, 1e-9)
        with loop(n) as a:
            row = factor + a * n
            shift[a] = solved = shift[a] / row[a]
            add_multiple(shift + (a + 1), -solved, row + (a + 1), n - a - 1)
            log_determinant.now += log(row[a])
            score.now += 0.5 * solved * solved - log(row[a])
        frame.at(self.log_determinant)[0] = log_determinant.now
        return score.now * validity

    def _parts(self, frame: Frame) -> tuple[Value, Array, Array, Array]:
        count, together = (frame.at(each).viewed_as(INT) for each in (self._count, self._together))
        return count[0], together, frame.at(self._factor), frame.at(self._shift)

    def _write_standardise(self, frame: Frame, _: Value) -> None:
        """z = Ux - shift, where U'U is the precision."""
        memory, cells, z = frame.memory, frame.integers(self.cells), frame.at(self.z)
        n, together, factor, shift = self._parts(frame)
        with loop(frame.integer(self.size)) as j:
            mean, precision = self._prior(frame, j)
            z[j] = (memory[cells[j]] - mean) * sqrt(precision)
        with loop(n) as a:
            total = Var(-shift[a])
            with loop(a, n) as b:
                total.now += factor[a * n + b] * memory[cells[together[b]]]
            z[together[a]] = total.now

    def _write_restore(self, frame: Frame, with_apart: Value) -> Value:
        """Gives 1 if they are within their bounds."""
        memory, cells, z = frame.memory, frame.integers(self.cells), frame.at(self.z)
        n, together, factor, shift = self._parts(frame)
        with when(with_apart > 0), loop(frame.integer(self.size)) as j:
            mean, precision = self._prior(frame, j)
            memory[cells[j]] = mean + z[j] / sqrt(precision)
        with loop(n - 1, -1, -1) as a:
            total = Var(z[together[a]] + shift[a])
            with loop(a + 1, n) as b:
                total.now -= factor[a * n + b] * memory[cells[together[b]]]
            memory[cells[together[a]]] = total.now / factor[a * n + a]
        low, high = (frame.numbers(end[self.cells]) for end in (self.store.low, self.store.high))
        with loop(frame.integer(self.size)) as j:
            with when(~((memory[cells[j]] > low[j]) & (memory[cells[j]] < high[j]))):
                give(0.0)
        return values.value(1.0)

    # Learning, from Python. A point holds the coefficients' values while all the gates are open.

    def _at(self, memory: Memory, points: Floats) -> tuple[Floats, Floats]:
        """The log likelihood and its gradient. The unknowns are left as they were."""
        cells, opening = join([self.cells, self.switches.indicators]), self.switches.opening
        before, rows = memory.words[cells], np.hstack([points, np.tile(opening, (len(points), 1))])
        found = memory.map(
            self._evaluate, Table(cells, rows), np.append(Header.RESULT, self._slopes)
        )
        memory.words[cells] = before
        found = np.vstack([found, np.full((len(points) - len(found), self.size + 1), np.nan)])
        return np.where(np.isfinite(found).all(axis=1), found[:, 0], -np.inf), found[:, 1:]

    def forget(self, memory: Memory) -> None:
        """With no curvature, the approximation is the prior."""
        memory.words[self.tuning] = 0
        self._learned_in(memory)[0][:] = np.where(self.is_switched, 0, memory.words[self.cells])

    def _learned_in(self, memory: Memory) -> tuple[Floats, Floats]:
        rows = memory.words[self.tuning[0] : self.tuning[-1] + 1].reshape(-1, self.size)
        return rows[0], rows[1:]

    def _hessian(self, memory: Memory, point: Floats, expected: Floats) -> Floats:
        """Of minus the log likelihood, by central differences of the gradient.

        The steps suit the `expected` diagonal. That may be from a place where the likelihood is
        flat, so a step is shortened until it also suits the curvature that it shows.
        """
        steps = np.where(
            expected > 0, np.minimum(_DIFFERENCE / expected**0.5, 1), _FIRST_DIFFERENCE
        )
        for _ in range(_SHORTENINGS):
            below, above = (self._at(memory, point + np.diag(each))[1] for each in (-steps, steps))
            found = (below - above) / (2 * steps[:, None])
            is_short = steps * np.abs(np.diagonal(found)) ** 0.5 < _LONGEST_DIFFERENCE
            if is_short.all():
                break
            steps = np.where(is_short, steps, steps * _DIFFERENCE)
        return np.asarray(found)

    @np.errstate(all="ignore")
    def expand_at(self, memory: Memory, point: Floats) -> None:
        """Any upward curvature is turned down."""
        centre, curvature = self._learned_in(memory)
        found = self._hessian(memory, point, np.diagonal(curvature))
        if np.isfinite(found).all():
            scale = np.sqrt(np.abs(np.diagonal(found))) + 1e-100
            sizes, vectors = np.linalg.eigh((found + found.T) / 2 / scale / scale[:, None])
            root = scale[:, None] * vectors * np.sqrt(np.maximum(np.abs(sizes), 1e-12))
            centre[:], curvature[:] = point, root @ root.T

    @np.errstate(all="ignore")
    def expand_at_mode(self, memory: Memory) -> None:
        """Of the model with every coefficient in, so that none that matters is overlooked."""
        centre, curvature = self._learned_in(memory)
        self.expand_at(memory, centre.copy())
        scale = np.sqrt(np.diagonal(curvature)) + 1e-100
        unit = curvature / scale / scale[:, None]
        # A coefficient's own curvature is what is left once the others have made up for it.
        own = 1 / np.diagonal(np.linalg.inv(unit + 1e-9 * np.eye(self.size)))
        ridge = np.where(self.is_switched, _RIDGE * own, 0) * scale**2 + 1e-9 * scale**2
        for _ in range(
            int(np.clip(_NEWTON_WORK / (self.size * self.gradient_cost), 2, _NEWTON_STEPS))
        ):
            (height,), (slope,) = self._at(memory, centre[None])
            slope = (slope - ridge * centre) / scale
            step = np.linalg.solve((curvature + np.diag(ridge)) / scale / scale[:, None], slope)
            points = centre + _SHARES[:, None] * step / scale
            heights = self._at(memory, points)[0] - 0.5 * (points**2 - centre**2) @ ridge
            if not np.nanmax(np.append(heights, -np.inf)) > height + 0.5:
                break
            self.expand_at(memory, points[np.nanargmax(heights)])

    def mean_point(self, memory: Memory, states: Table) -> Floats:
        """The mean of the effective coefficients."""
        rows = memory.map(self.factorise, states, join([self.cells, self.switches.gate]))
        return np.asarray(
            (rows[:, : self.size] * rows[:, self.size :]).sum(axis=0)
            / max(len(rows), 1)
            / self._open
        )
