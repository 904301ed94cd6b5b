"""One step of either method in `tableaux`, and the derivatives of that step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minibugs.algebra.calculus import add_up
from minibugs.algebra.equations import Equations
from minibugs.algebra.expr import Expr, as_expr
from minibugs.algebra.formulas import VARIABLE, pulled_back, symbols
from minibugs.codegen.solvers.factors import Factors
from minibugs.codegen.solvers.formulas import written
from minibugs.codegen.solvers.tableaux import DEGREE, EXPLICIT, GAMMA, STAGES, STIFF
from minibugs.codegen.solvers.vectors import Rows, Vector, VectorVar, plus, where, zeros
from minibugs.codegen.unit import Frame
from minibugs.jit.control import leave, loop, when
from minibugs.jit.values import Array, Number, Value, constant_array, select


class Step(NamedTuple):
    """All that decides a step, given the parameters. A lane of length 0 stays where it is."""

    time: Value
    length: Value
    is_stiff: Value
    """The same in all lanes."""
    state: Vector
    rate: Vector

    def coefficients(self, name: str) -> Array:
        """A field of its method's tableau."""
        both = np.array([getattr(EXPLICIT, name), getattr(STIFF, name)])
        table = constant_array(f"tableau.{name}", both.ravel().tolist())
        return table + select(self.is_stiff, both[0].size, 0)


class Stepper:
    """The writer of the code for one step of a differential equation, and for its derivatives.

    The stages of the latest step stay in memory, for the dense output and the derivatives.
    """

    def __init__(self, frame: Frame, system: Equations, lanes: int) -> None:
        self.frame, self.system, self.lanes = frame, system, lanes
        self.zeros = zeros(system.size, lanes)
        self.points, self.increments, self.increment_slopes = (
            Rows.scratch(frame, STAGES, system.size, lanes) for _ in range(3)
        )
        by = [*system.state, VARIABLE]
        self._jacobian = [pulled_back([rate], [as_expr(1)], by) for rate in system.rates]
        """With a last column for the time."""
        pattern = np.array([[not x.equals(0) for x in row[:-1]] for row in self._jacobian])
        self._pattern = pattern | np.eye(system.size, dtype=bool)
        self._factors = Factors(frame, self._pattern, lanes)
        self._drift = Rows.scratch(frame, 1, system.size, lanes)
        self.parameters: Vector = []
        """Those of the block that is being written."""
        self._seeds = symbols("seed", system.size)
        self._directions = symbols("direction", system.size + 1)

    def evaluated(
        self,
        exprs: Sequence[Expr],
        time: Value,
        state: Vector,
        seeds: Sequence[Value] = (),
        directions: Sequence[Value] = (),
    ) -> Vector:
        names = [VARIABLE, *self.system.state, *self.system.formulas.parameters]
        names += [*self._seeds, *self._directions]
        values = [time, *state, *self.parameters, *seeds, *directions]
        return written(self.frame, exprs, dict(zip(names, values, strict=False)), self.lanes)

    def slopes_of(self, exprs: Sequence[Expr], seeds: Sequence[Expr] = ()) -> list[Expr]:
        """The derivatives of sum(seed * expression) by the state and the moving parameters."""
        by = [*self.system.state, *self.system.formulas.moving_parameters]
        return pulled_back(exprs, seeds or self._seeds, by)

    def combined(self, weights: Array, count: Number, start: Vector) -> Vector:
        """The start, plus the weighted sum of the first so many increments."""
        total = VectorVar(start)
        with loop(count) as j:
            total.now = plus(total.now, self.increments[j], weights[j])
        return total.now

    def take(self, step: Step) -> Vector:
        """Gives the rate at the new state, which is the last of the `points`."""
        h, rate = step.length, VectorVar(step.rate)
        self.points[0] = step.state
        with when(step.is_stiff):
            self._linearise(step)
        with loop(STAGES) as i:
            self.increments[i] = increment = [h * each for each in rate.now]
            leave(i.equals(STAGES - 1))
            with when(step.is_stiff):
                right = plus(increment, self._drift[0], step.coefficients("drift")[i] * h * h)
                right = self.combined(step.coefficients("coupling") + i * STAGES, i, right)
                self.increments[i] = self._factors.solved([GAMMA * each for each in right])
            weights = step.coefficients("point") + (i + 1) * STAGES
            self.points[i + 1] = point = self.combined(weights, i + 1, step.state)
            time = step.time + step.coefficients("node")[i + 1] * h
            rate.now = self.evaluated(self.system.rates, time, point)
        return rate.now

    def _linearise(self, step: Step) -> None:
        self._drift[0] = self.evaluated([row[-1] for row in self._jacobian], step.time, step.state)
        places = np.argwhere(self._pattern).tolist()
        slopes = self.evaluated([self._jacobian[i][j] for i, j in places], step.time, step.state)
        self._factors.factorise(
            {
                (i, j): float(i == j) - GAMMA * step.length * slope
                for (i, j), slope in zip(places, slopes, strict=True)
            }
        )

    @staticmethod
    def dense_weight(step: Step, j: Value, share: Value, derivative: bool = False) -> Value:
        """That of increment j in the state at a share of the step, or its slope by the share."""
        row = step.coefficients("dense") + j * DEGREE
        *lower, total = ((k + 1) * row[k] if derivative else row[k] for k in range(DEGREE))
        for coefficient in reversed(lower):
            total = total * share + coefficient
        return total if derivative else total * share

    def _pass_to_increments(self, weights: Array, count: Value, slopes: Vector) -> None:
        with loop(count) as j:
            self.increment_slopes[j] = plus(self.increment_slopes[j], slopes, weights[j])

    def reversed(self, step: Step, by_new_state: Vector) -> Vector:
        """From the slopes by the new state and by the increments, to those of `slopes_of`.

        It is the exact derivative of the step just taken, at a fixed time and length.
        """
        size, h, rates = self.system.size, step.length, self.system.rates
        total = VectorVar(zeros(size + len(self.system.formulas.moving), self.lanes))
        with loop(STAGES - 1, -1, -1) as i:
            by_increment = VectorVar(self.increment_slopes[i])
            with when(step.is_stiff & (i < STAGES - 1)):
                right = [GAMMA * x for x in self._factors.solved(by_increment.now, transposed=True)]
                by_increment.now = right
                self._pass_to_increments(step.coefficients("coupling") + i * STAGES, i, right)
                direction = [*self.increments[i], step.coefficients("drift")[i] * h]
                bend = self.evaluated(self._curvature(), step.time, step.state, right, direction)
                total.now = plus(total.now, bend, h)
            time, seeds = step.time + step.coefficients("node")[i] * h, by_increment.now
            slopes = self.evaluated(
                self.slopes_of(rates), time, self.points[i], [h * each for each in seeds]
            )
            by_point = plus(slopes[:size], where(i.equals(STAGES - 1), by_new_state, self.zeros))
            self._pass_to_increments(step.coefficients("point") + i * STAGES, i, by_point)
            total.now = plus(total.now, [*by_point, *slopes[size:]])
        return total.now

    def _curvature(self) -> list[Expr]:
        """The slopes of seeds' J directions, where J has a last column for the time."""
        slopes = pulled_back(self.system.rates, self._seeds, [*self.system.state, VARIABLE])
        form = add_up([x * y for x, y in zip(slopes, self._directions, strict=True)])
        return self.slopes_of([form], [as_expr(1)])
