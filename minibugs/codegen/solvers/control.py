"""The length and the method of each step, and when to give up (Hairer and Wanner 1996, IV.2)."""

from __future__ import annotations

import math
import sys
from functools import reduce

from minibugs.algebra.equations import NEGLIGIBLE
from minibugs.codegen.solvers.steps import Step, Stepper
from minibugs.codegen.solvers.tableaux import STAGES
from minibugs.codegen.solvers.vectors import Vector, VectorVar, dot, plus
from minibugs.jit.control import when
from minibugs.jit.values import INT, REAL, Value, Var, maximum, minimum, select, value

_EPSILON = sys.float_info.epsilon
_SAFETY = 0.85
"""Steps are a little shorter than the error allows, since a rejected one is wasted."""
_FIRST_STEP = 0.01
"""As a share of the whole range."""
_STIFF_STEPS, _WORTH_A_SWITCH = 8, 200
"""The stiff method takes over after so many steps that stability has kept short, if so many more
would follow. A step of it costs about three explicit ones."""
_PATIENCE = 600
"""Progress is judged after every so many steps, or more for a tolerance below 1e-6."""
_HOPELESS = 4
"""A solve ends early if its pace does not grow, and it would take so many times the most steps."""


def _tenth_root_of_reciprocal(x: Value) -> Value:
    """Within 6%, since the bits of a number are nearly its log."""
    one = value(1.0).bits_as(INT)
    return (one - ((x.bits_as(INT) - one).to(REAL) * 0.1).to(INT)).bits_as(REAL)


class Control:
    """The step-size controller of each lane, which also decides when its equations are stiff."""

    def __init__(self, stepper: Stepper, span: Value, is_alive: Value) -> None:
        self.stepper, self.system, frame = stepper, stepper.system, stepper.frame
        self.is_alive = Var(is_alive)
        self._longest = span / frame.real(self.system.fewest_steps)
        self.length = Var(minimum(_FIRST_STEP * span, self._longest))
        """Of the next step, unless the end of its block comes first."""
        self.is_stiff, self.attempts = Var(False), Var(0)
        self.peak = Var(stepper.zeros[0])
        """The largest size that any component has had."""
        self._signs, self._mark, self._gain = (Var(stepper.zeros[0]) for _ in range(3))
        self._next_look = Var(0)
        self._patience = frame.integer(int(_PATIENCE * (1e-6 / self.system.tolerance) ** 0.25))

    def begin_block(self, time: Value) -> None:
        self.is_stiff.now, self._signs.now, self._mark.now, self._gain.now = False, 0.0, time, 0.0
        self._next_look.now = self.attempts.now + self._patience

    def judge(self, step: Step, new_rate: Vector, is_active: Value, end: Value) -> Value:
        """Gives the lanes whose step is accepted, and chooses their next."""
        stepper, h = self.stepper, step.length
        sizes = [
            maximum(abs(new), abs(old))
            for old, new in zip(step.state, stepper.points[STAGES - 1], strict=True)
        ]
        peak = reduce(maximum, sizes, self.peak.now)
        tolerance = stepper.frame.real(self.system.tolerance)
        scales = VectorVar([tolerance * size + (NEGLIGIBLE * peak + 1e-150) for size in sizes])
        with when((is_active & (h < 1e5 * _EPSILON * abs(step.time))).any()):
            scales.now = plus(scales.now, self._rounding(step, new_rate, sizes))
        weights = [1 / scale for scale in scales.now]
        errors = stepper.combined(step.coefficients("error"), STAGES, stepper.zeros)
        squared = self._squared(errors, weights)
        squared = select((squared < 1e10) & (peak < math.inf), maximum(squared, 1e-10), 1e10)
        is_accepted = is_active & (squared <= 1.0)
        suited = minimum(h * _SAFETY * _tenth_root_of_reciprocal(squared), self._longest)
        planned = self.length.now
        suited = select(is_accepted & (h < 0.5 * planned), maximum(suited, planned), suited)
        self.length.now = select(is_active, suited, planned)
        self.peak.now = select(is_accepted, peak, self.peak.now)
        self.is_alive.now &= ~is_active | (suited > 4 * _EPSILON * abs(step.time) + 1e-200)
        self.attempts.now += 1
        with when(~step.is_stiff):
            self._watch_for_stiffness(step, weights, is_accepted, end)
        with when(self.attempts.now.equals(self._next_look.now)):
            self._watch_progress(step.time, is_active, end)
        return is_accepted

    def _rounding(self, step: Step, new_rate: Vector, sizes: Vector) -> Vector:
        """The error that a jump of the rate leaves in a component near 0, since the time of the
        jump is rounded. No step is short enough to make that relatively small."""
        grain, peak = _EPSILON * abs(step.time), self.peak.now
        is_short = step.length < 1e5 * grain
        negligible = select(peak.equals(0.0), math.inf, 1e-6 * peak)
        return [
            select(is_short & (size < negligible), 32 * grain * abs(b - a), 0.0)
            for size, a, b in zip(sizes, step.rate, new_rate, strict=True)
        ]

    @staticmethod
    def _squared(vector: Vector, weights: Vector) -> Value:
        scaled = [x * weight for x, weight in zip(vector, weights, strict=True)]
        return dot(scaled, scaled)

    def _watch_for_stiffness(
        self, step: Step, weights: Vector, is_accepted: Value, end: Value
    ) -> None:
        """The last two stages are at one time, so they measure the step times an eigenvalue."""
        of_increments, of_points = (
            self._squared(
                [a - b for a, b in zip(rows[STAGES - 1], rows[STAGES - 2], strict=True)], weights
            )
            for rows in (self.stepper.increments, self.stepper.points)
        )
        signs = self._signs.now
        signs = select(is_accepted, select(of_increments > of_points, signs + 1, signs / 2), signs)
        is_slow = end - step.time > _WORTH_A_SWITCH * self.length.now
        self._signs.now = signs
        self.is_stiff.now = (is_accepted & (signs >= _STIFF_STEPS) & is_slow).any()

    def _watch_progress(self, time: Value, is_active: Value, end: Value) -> None:
        gain = time - self._mark.now
        looks = self.stepper.frame.real(_HOPELESS * self.system.most_steps) / self._patience.to(
            REAL
        )
        is_hopeless = (gain < 2 * self._gain.now) & (gain * looks < end - time)
        self.is_alive.now &= ~(is_active & is_hopeless)
        self._mark.now, self._gain.now = time, gain
        self._next_look.now += self._patience
