"""Operations on whole arrays, in NumPy. Each takes and returns one flat array for each row."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from minibugs.algebra.expr import UNBOUNDED, Facts
from minibugs.algebra.facts import COUNT, REAL
from minibugs.algebra.indexing import Floats

SYMMETRY_TOLERANCE = 1e-7
"""How far mirrored entries may differ, relative to their two diagonal entries."""
LARGE_SIDE = 24
"""From this size LAPACK saves more in a typical run than the 0.15 s that importing it takes."""


def _cubic_cost(size: int) -> float:
    return float(4 * size**1.5 if size < LARGE_SIDE**2 else 30 * size + size**1.5 / 5)


@dataclass(frozen=True)
class Routine:
    name: str
    evaluate: Callable[..., Any]
    facts: Facts = UNBOUNDED
    smooth: bool = True
    """Whether a gradient can pass, or need not because the result only selects a smooth piece."""
    cost: Callable[[int], float] = _cubic_cost
    """Roughly the instructions for one row, given the size of the first argument."""
    tables: Any = None
    """What its machine code needs besides the arguments, if it is made for one use."""
    is_solver: bool = False
    """Whether it iterates, which is slow in NumPy, and may fail."""


def _on_matrices(function: Callable[[Floats], Any]) -> Callable[[Floats], Floats]:
    """A matrix that the function refuses gives NaN, and does not spoil the other rows."""

    def evaluate(flat: Floats) -> Floats:
        side = math.isqrt(flat.shape[1])
        try:
            if np.isfinite(flat).all():
                return np.asarray(function(flat.reshape(-1, side, side)).reshape(len(flat), -1))
        except np.linalg.LinAlgError:
            pass
        if len(flat) == 1:
            return np.full((1, function(np.eye(side)[None]).size), np.nan)
        return np.concatenate([evaluate(row[None]) for row in flat])

    return evaluate


def _cholesky(matrices: Floats) -> Floats:
    diagonal = np.abs(np.einsum("...ii->...i", matrices))
    slack = SYMMETRY_TOLERANCE * (diagonal[:, :, None] + diagonal[:, None, :])
    if (np.abs(matrices - matrices.swapaxes(1, 2)) > slack).any():
        raise np.linalg.LinAlgError
    return np.asarray(np.linalg.cholesky(matrices), np.float64)


def _log_determinant(matrices: Floats) -> Floats:
    return np.asarray(2 * np.log(np.einsum("...ii->...i", _cholesky(matrices))).sum(axis=1))


def _product(a: Floats, b: Floats) -> Floats:
    shape = -1, math.isqrt(a.shape[1]), math.isqrt(a.shape[1])
    return np.asarray((a.reshape(shape) @ b.reshape(shape)).reshape(a.shape))


def _covariance_form(flat: Floats, vectors: Floats) -> Floats:
    factors = CHOLESKY.evaluate(flat).reshape(*vectors.shape, -1)
    logs = np.log(np.einsum("...ii->...i", factors)).sum(axis=1, keepdims=True)
    factors[np.isnan(logs[:, 0])] = np.eye(vectors.shape[1])
    return np.asarray(2 * logs + (np.linalg.solve(factors, vectors[..., None]) ** 2).sum(axis=1))


def _forward_solve(factors: Floats, right: Floats) -> Floats:
    from scipy.linalg import solve_triangular

    side = math.isqrt(factors.shape[1])
    pairs = zip(factors.reshape(-1, side, side), right.reshape(len(right), side, -1), strict=True)
    solved = [solve_triangular(*pair, lower=True, check_finite=False) for pair in pairs]
    return np.reshape(solved, right.shape)


def _exponential(matrices: Floats) -> Floats:
    from scipy.linalg import expm

    return np.asarray(expm(matrices))


def _choose(weights: Floats, uniform: Floats) -> Floats:
    cumulative = np.cumsum(weights, axis=1)
    total = cumulative[:, -1:]
    chosen = (cumulative < uniform * total).sum(axis=1, keepdims=True)
    return np.where(total > 0, chosen, np.nan)


INVERSE = Routine("inverse", _on_matrices(np.linalg.inv), REAL)
CHOLESKY = Routine("cholesky", _on_matrices(_cholesky))
LOG_DETERMINANT = Routine("log_determinant", _on_matrices(_log_determinant))
"""NaN unless the matrix is symmetric and positive definite."""
LOG_DETERMINANT_OF_INVERTED = Routine(
    "log_determinant_of_inverted", lambda matrix, _: LOG_DETERMINANT.evaluate(matrix)
)
"""The same, given also the matrix's inverse, which is the derivative."""
COVARIANCE_FORM = Routine("covariance_form", _covariance_form)
"""From S and r to log(det(S)) + r' inverse(S) r, or NaN as for the log determinant."""
PRODUCT = Routine("product", _product, REAL)
"""Of two square matrices."""
FORWARD_SOLVE = Routine("forward_solve", _forward_solve)
"""From a Cholesky factor L and a vector or matrix B to inverse(L) B."""
EIGENVALUES = Routine("eigenvalues", _on_matrices(np.linalg.eigvalsh), smooth=False)
EXPONENTIAL = Routine("exponential", _on_matrices(_exponential), smooth=False)
ORDER = Routine("order", lambda x: np.argsort(x, axis=1, kind="stable") * 1.0, COUNT)
"""The positions, from 0, that sort a vector."""
SEARCH = Routine(
    "search",
    lambda xs, x: (xs <= x).sum(axis=1, keepdims=True) * 1.0,
    COUNT,
    cost=lambda size: 6 * math.log2(size + 1),
)
"""How many of the ascending values are at most x."""
CHOOSE = Routine("choose", _choose, COUNT, smooth=False, cost=lambda size: 4 * size)
"""A position, from 0, chosen in proportion to the weights by a uniform variate."""
