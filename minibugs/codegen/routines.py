"""The operations on whole arrays as machine code, with their derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from minibugs.algebra.routines import Routine
from minibugs.codegen import chains, matrices, sparse_normal
from minibugs.codegen.kernels import CallKernel
from minibugs.codegen.operands import Operand
from minibugs.codegen.unit import Frame
from minibugs.jit import linear_algebra as la
from minibugs.jit.control import leave, loop, repeat
from minibugs.jit.values import INT, REAL, Array, Value, Var, select


def _sorting(keys: Array, like: Operand) -> Array:
    order = like.work(INT)
    la.sort_positions(order, keys, like.work(INT), like.count)
    return order


def _eigenvalues(result: Operand, matrix: Operand) -> None:
    work, diagonal, n = matrix.copied(), result.work(), matrix.side
    la.diagonalise(work, n)
    with loop(n) as k:
        diagonal[k] = work[k * n + k]
    order = _sorting(diagonal, result)
    result.set(lambda k: diagonal[order[k]])


def _exponential(result: Operand, matrix: Operand) -> None:
    power = result.work()
    la.exponential(power, matrix.copied(), result.work(), matrix.side)
    result.set(power.load)


def _order(result: Operand, vector: Operand) -> None:
    order = _sorting(vector.copied(), vector)
    result.set(lambda k: order[k].to(REAL))


def _search(result: Operand, points: Operand, x: Operand) -> None:
    low, high, wanted = Var(0), Var(points.count), x.element(0)[0]
    with repeat():
        leave(low.now >= high.now)
        middle = (low.now + high.now) >> 1
        passed = points.element(middle)[0] <= wanted
        low.now, high.now = select(passed, middle + 1, low.now), select(passed, high.now, middle)
    result.element(0)[0] = low.now.to(REAL)


def _choose(result: Operand, weights: Operand, uniform: Operand) -> None:
    cumulative, total, position = weights.work(), Var(0.0), Var(0.0)
    with loop(weights.count) as k:
        total.now += weights.element(k)[0]
        cumulative[k] = total.now
    point = uniform.element(0)[0] * total.now
    with loop(weights.count) as k:
        position.now += (cumulative[k] < point).to(REAL)
    result.element(0)[0] = select(total.now > 0.0, position.now, math.nan)


Writer = Callable[..., None]
_WRITERS: dict[str, tuple[Writer, Writer | None]] = {
    "inverse": (matrices.inverse, matrices.inverse_backward),
    "log_determinant": (matrices.log_determinant, matrices.log_determinant_backward),
    "log_determinant_of_inverted": (
        lambda result, matrix, _: matrices.log_determinant(result, matrix),
        matrices.log_determinant_of_inverted_backward,
    ),
    "cholesky": (matrices.cholesky, matrices.cholesky_backward),
    "product": (matrices.product, matrices.product_backward),
    "covariance_form": (matrices.covariance_form, matrices.covariance_form_backward),
    "forward_solve": (matrices.forward_solve, matrices.forward_solve_backward),
    "eigenvalues": (_eigenvalues, None),
    "exponential": (_exponential, None),
    "order": (_order, None),
    "search": (_search, None),
    "choose": (_choose, None),
    "sum_chains": (chains.total, chains.total_backward),
    "draw_chains": (chains.draw, None),
    "solve_normal": (sparse_normal.solve, sparse_normal.solve_backward),
    "sparse_log_determinant": (sparse_normal.determinant, sparse_normal.determinant_backward),
    "standardise_normal": (sparse_normal.standardise, None),
}


def _writers(routine: Routine) -> tuple[Writer, Writer | None]:
    if not routine.is_solver:
        return _WRITERS[routine.name]
    from minibugs.codegen.solvers.functionals import WRITERS

    return WRITERS[routine.name]


def write_call(frame: Frame, kernel: CallKernel, first: Value, stop: Value) -> None:
    call = kernel.call
    write = _writers(call.routine)[kernel.backward]
    if write is None:
        return
    if call.routine.tables is not None:
        write = partial(write, call.routine.tables)
    with loop(first, stop) as row:
        operands = []
        for cell_sets, which in [(call.targets, None), *call.links]:
            line = row if which is None else frame.integers(np.asarray(which))[row]
            cells = frame.integers(cell_sets) + line * frame.integer(cell_sets.shape[1])
            operands.append(Operand(frame, cells, cell_sets.shape[1]))
        write(*operands)
