"""Ordinary differential equations, in blocks of time that each start with a jump of the state.

This is the definition, which SciPy solves. `codegen.solvers.equations` is the fast form.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from minibugs.algebra.expr import Expr, cost_of
from minibugs.algebra.formulas import VARIABLE, Formulas, in_numpy, symbols
from minibugs.algebra.indexing import Floats
from minibugs.algebra.routines import Routine
from minibugs.limits import MAX_STEPS

NEGLIGIBLE = 1e-18
"""Errors are relative to each component, down to this share of the largest that any has been."""
NOISE = 100 * NEGLIGIBLE
"""A result below this share may have either sign. It is made positive, so that it has a log."""
TYPICAL_STEPS = 60
"""A guess at the steps of one solution, for the cost by which plans are chosen."""
_STEPS_FOR_A_BLOCK = 50
"""The solver starts afresh after each jump, so each block adds to the limit on steps."""
_NUDGE = 1e-13
"""Some hundreds of rounding errors: enough to be surely on the far side of a jump."""
_STRICTER = 100
"""LSODA's errors are larger than those of the machine code at the same tolerance."""


def just_after(time: Any) -> Any:
    """A time that rounding has put before the start of a block counts as within it."""
    return time + _NUDGE * abs(time)


@dataclass(frozen=True, eq=False)
class Equations:
    """A system of ordinary differential equations, and the routine that solves it.

    The state is 0 before the first block. Each block has its own values of the parameters.

    The routine takes the parameters block by block, the starts of the blocks, and rising times. It
    gives the state at each time, or NaN at those that the solver cannot reach.
    """

    formulas: Formulas
    """The rates, and then the jumps, as formulas of the state and the time."""
    blocks: int
    times: int
    tolerance: float
    fewest_steps: int
    """No step is longer than this part of the whole range, lest it miss a pulse."""

    @property
    def size(self) -> int:
        return len(self.formulas.exprs) // 2

    @cached_property
    def state(self) -> list[Expr]:
        return symbols("state", self.size)

    @property
    def rates(self) -> list[Expr]:
        return self.formulas.exprs[: self.size]

    @property
    def jumps(self) -> list[Expr]:
        return self.formulas.exprs[self.size :]

    @property
    def most_steps(self) -> int:
        return MAX_STEPS + _STEPS_FOR_A_BLOCK * self.blocks + self.times

    @cached_property
    def step_cost(self) -> float:
        return 100 + 90 * self.size + 6 * cost_of(self.rates)

    def routine(self) -> Routine:
        cost = (TYPICAL_STEPS + self.blocks + self.times / 4) * self.step_cost
        return Routine(
            "solve_equations",
            lambda *arguments: np.array(list(map(self._solved, *arguments))),
            smooth=self.formulas.is_smooth,
            cost=lambda _: cost,
            tables=self,
            is_solver=True,
        )

    @cached_property
    def _functions(self) -> list[Callable[..., list[Any]]]:
        given = [VARIABLE, *self.state, *self.formulas.parameters]
        return [in_numpy(exprs, given) for exprs in (self.rates, self.jumps)]

    def _solved(self, parameters: Floats, starts: Floats, times: Floats) -> Floats:
        results, state = np.full((self.times, self.size), np.nan), np.zeros(self.size)
        ends = np.append(starts[1:], np.inf)
        if not (np.isfinite([starts[0], times[-1]]).all() and (starts <= just_after(ends)).all()):
            return results.ravel()
        longest, peak = max(times[-1] - starts[0], 1e-100) / self.fewest_steps, 0.0
        for own, start, end in zip(parameters.reshape(self.blocks, -1), starts, ends, strict=True):
            if start > just_after(times[-1]):
                break
            state = state + self._functions[1](start, *state, *own)
            is_inside = (start <= just_after(times)) & (just_after(times) < end)
            wanted = np.append(times[is_inside], min(end, times[-1])).clip(min=start)
            states = self._followed(own, start, state, wanted, longest)
            peak = np.fmax.reduce(np.abs([state, *states]), axis=None, initial=peak)
            results[is_inside], state = states[:-1], states[-1]
        return np.where(np.abs(results) < NOISE * peak, np.abs(results), results).ravel()

    def _followed(
        self, parameters: Floats, start: float, state: Floats, times: Floats, longest: float
    ) -> Floats:
        """LSODA takes a rate that is not a number for a result, where RK45 tries a shorter step.

        Neither can pass a jump in the rate of an empty component with a relative error alone.
        """
        from scipy.integrate import LSODA, RK45

        def rates(time: float, state: Floats) -> Any:
            return self._functions[0](np.float64(time), *state, *parameters)

        states = np.where(times[:, None] <= just_after(start), state, np.nan)
        first_rates = np.array(rates(start, state))
        if times[-1] <= just_after(start) or not np.isfinite([state, first_rates]).all():
            return states
        size = np.abs(state).max() or np.abs(first_rates).max() * longest
        least, rtol = NEGLIGIBLE * (size or 1e-20), max(self.tolerance / _STRICTER, 1e-13)
        with warnings.catch_warnings(action="ignore"):
            for method, atol in ((LSODA, least), (RK45, least), (LSODA, 1e-14 * (size or 1))):
                options: dict[str, Any] = {"rtol": rtol, "atol": atol, "max_step": longest}
                solver = method(rates, start, state, times[-1], **options)
                if self._steps_through(solver, times, states):
                    break
        return states

    def _steps_through(self, solver: Any, times: Floats, states: Floats) -> bool:
        """Fills in the states that it reaches. Gives whether the last step was still a number."""
        done = 0
        for _ in range(self.most_steps):
            before = solver.t
            solver.step()
            if solver.status == "failed" or solver.t == before or not np.isfinite(solver.y).all():
                return False
            if (passed := int(times.searchsorted(solver.t, "right"))) > done:
                states[done:passed], done = solver.dense_output()(times[done:passed]).T, passed
            if solver.status == "finished":
                break
        return True
