"""The functions that only NIMBLE or MultiBUGS has."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from minibugs.algebra import ops
from minibugs.algebra.calculus import add_up
from minibugs.algebra.expr import Expr, apply, as_expr
from minibugs.algebra.indexing import Floats
from minibugs.algebra.ops import exp, lgamma, log, log_complement, maximum, minimum, select, sqrt
from minibugs.algebra.routines import CHOLESKY, EIGENVALUES, EXPONENTIAL, SYMMETRY_TOLERANCE
from minibugs.algebra.views import (
    Value,
    View,
    as_view,
    concatenate,
    elementwise,
    fold,
    matrix_product,
    scan,
)
from minibugs.catalog import arrays
from minibugs.catalog.derived import constants_like
from minibugs.catalog.distribution import Mismatch, describe_shape, log_determinant, squeezed
from minibugs.catalog.function import Function, define
from minibugs.catalog.gammas import log_factorial
from minibugs.catalog.matrices import diagonal, diagonal_matrix, inverse, square, with_zeros
from minibugs.catalog.multivariate import as_column
from minibugs.catalog.spatial import gamma_bound
from minibugs.limits import MAX_ROUNDS, require_room

RARER: list[Function] = []
_define = partial(define, RARER)

_HIGHEST_POWER = 2**20
"""Each of its bits writes out one or two matrix products."""
_LARGEST_EXPANDED = 8
"""The side of a matrix whose determinant is written out. The terms double with each row."""
_KEPLER_STEPS = 12
"""A fixed number, so that the solution is one expression with a gradient."""


def _numbers(name: str, view: View) -> Floats:
    if not view.is_fixed:
        raise Mismatch(f"{name} must be fixed by the data")
    return view.numbers()


def _count(name: str, view: View, most: float = MAX_ROUNDS) -> int:
    (number,) = _numbers(name, view)
    if not (1 <= number <= most and number % 1 == 0):
        raise Mismatch(f"{name} must be a whole number from 1 to {most:,}, not {number:g}")
    return int(number)


def _kepler(mean_anomaly: Expr, eccentricity: Expr) -> Expr:
    """Newton's method, from the start that Danby (1987) gives."""
    angle = mean_anomaly + select(apply("sin", mean_anomaly) < 0, -0.85, 0.85) * eccentricity
    for _ in range(_KEPLER_STEPS):
        error = angle - eccentricity * apply("sin", angle) - mean_anomaly
        angle -= error / (1 - eccentricity * apply("cos", angle))
    return select((eccentricity >= 0) & (eccentricity < 1), angle, math.nan)


_define("pi", "3.14159...", lambda: as_expr(math.pi))
_define("nimRound x", "round(x)", lambda x: ops.floor(x + 0.5))
_define("cube x", "x^3", lambda x: x**3)
_define("pow_int a b", "a to the nearest whole power to b", lambda a, b: a ** ops.floor(b + 0.5))
_define("log1p x", "log(1 + x)", ops.log1p)
_define("expm1 x", "exp(x) - 1", ops.expm1)
_define("iprobit x", "phi(x)", ops.phi)
_define("lgamma x", "loggam(x)", lgamma)
_define("gamma x", "the gamma function, for x above 0", lambda x: exp(lgamma(x)))
_define("lfactorial x", "logfact(x)", log_factorial)
_define("factorial x", "gamma(x + 1)", lambda x: exp(log_factorial(x)))
_define("pmin x y", "the lesser, element by element", minimum)
_define("pmax x y", "the greater, element by element", maximum)
_define(
    "besselK x nu expon.scaled",
    "besselK(x, nu), times exp(x) if the last argument is 1",
    lambda x, nu, scaled: select(scaled, apply("kve", nu, x), apply("kv", nu, x)),
)
_define("kepler M e", "the E that solves Kepler's equation, E - e sin(E) = M", _kepler)


def _stick_breaking(shares: View, in_logs: Expr | None = None) -> View:
    nothing = as_view(shares.store, as_expr(0), shares.rows)
    left = scan(lambda before, z: before + log_complement(z), as_expr(0), shares)
    parts = concatenate([nothing, left]), concatenate([elementwise(log, shares), nothing])
    logs = elementwise(operator.add, *parts)
    if in_logs is None:
        return elementwise(exp, logs, logs=1)
    return elementwise(lambda x, wanted: select(wanted, x, exp(x)), logs, in_logs)


def _which(tests: View) -> View:
    if not len(positions := np.flatnonzero(_numbers("the test", tests))):
        raise Mismatch("the test holds nowhere")
    return constants_like(tests, positions + 1.0)


def _recycled(v: View, size: int) -> View:
    require_room(MAX_ROUNDS, len(v.cell_sets) * size, "this has {} terms")
    return v.select(np.arange(size) % v.size)


def _each_repeated(v: View, each: View) -> View:
    return arrays.repeated(v, constants_like(v, np.full(v.size, _count("each", each))))


def _sequence(first: View, last: View, step: View | None = None) -> View:
    (start,), (end,) = _numbers("from", first), _numbers("to", last)
    by = math.copysign(1, end - start) if step is None else _numbers("by", step)[0]
    if not (steps := 0 if start == end else (end - start) / by) >= 0:
        raise Mismatch(f"steps of {by:g} do not lead from {start:g} to {end:g}")
    require_room(MAX_ROUNDS, steps, "this has {} terms")
    return constants_like(first, start + by * np.arange(math.floor(steps + 1e-10) + 1))


def _spaced(first: Expr, last: Expr, length: View) -> View:
    shares = constants_like(length, np.linspace(0, 1, _count("length.out", length)))
    return elementwise(lambda share, a, b: a + (b - a) * share, shares, first, last)


def _stepped(first: Expr, step: Expr, length: View) -> View:
    steps = constants_like(length, np.arange(float(_count("length.out", length))))
    return elementwise(lambda k, a, by: a + by * k, steps, first, step)


_define("var v[]", "variance, with divisor n - 1", lambda v: arrays.sd(v) ** 2, ragged=True)
_define("geometric.mean v[]", "geometric mean", lambda v: exp(arrays.mean(elementwise(log, v))))
_define("any v[]", "1 if some element is not 0", lambda v: ~fold("and", operator.invert, v))
_define("all v[]", "1 if no element is 0", lambda v: fold("and", lambda x: ~~x, v))
_define("which v[]", "the subscripts at which a fixed v is not 0", _which)
_define(
    "stick_breaking z[]",
    "the pieces of a stick of length 1, of which each z[k] breaks off that share of what is left",
    _stick_breaking,
)
_define("stick_breaking z[] log", "their logs, if the last argument is 1", _stick_breaking)
_define("nimC v[]...", "c(...)", arrays.joined, ragged=True)
_define("rep|nimRep x[] times[]", "rep(v, n)", arrays.repeated)
_define("rep|nimRep x[] each[1]", "with `each =`, every element that many times", _each_repeated)
_define(
    "rep|nimRep x[] length.out[1]",
    "with `length.out =`, x repeated up to that length",
    lambda v, length: _recycled(v, _count("length.out", length)),
)
_define("seq|nimSeq from[1] to[1]", "steps of 1, up or down", _sequence)
_define("seq|nimSeq from[1] to[1] by[1]", "steps of that size", _sequence)
_define("seq|nimSeq from to length.out[1]", "with `length.out =`, even steps", _spaced)
_define("seq|nimSeq from by length.out[1]", "with `by =` too, steps of that size", _stepped)
_define(
    "numeric|nimNumeric length[1]",
    "zeros",
    lambda n: constants_like(n, np.zeros(_count("length", n))),
)
_define(
    "numeric|nimNumeric length[1] value[]",
    "the value, repeated up to that length",
    lambda n, v: _recycled(v, _count("length", n)),
)


def _as_square(matrix: View) -> View:
    return matrix.select(np.arange(matrix.size).reshape(square(matrix)))


def _as_matrix(view: View) -> View:
    if len(view.shape) > 2:
        raise Mismatch(f"a matrix is needed, not {describe_shape(view.shape)}")
    return view if len(view.shape) == 2 else as_column(view)


def triangle(matrix: View, part: Callable[[Floats], Floats] = np.triu) -> View:
    """The matrix with zeros in place of the other triangle."""
    return with_zeros(matrix, part(np.arange(1.0, matrix.size + 1).reshape(square(matrix))) - 1)


def gram(matrix: View) -> View:
    """t(matrix) %*% matrix."""
    return matrix_product(matrix.transposed(), matrix)


def _matrix(values: View, height: View, width: View) -> View:
    shape = _count("nrow", height), _count("ncol", width)
    flat = _recycled(values, math.prod(shape))
    return flat.select(np.arange(flat.size).reshape(shape, order="F"))


def _diagonal(view: View) -> View:
    if view.size == 1:
        return constants_like(view, np.eye(_count("the size", view, math.isqrt(MAX_ROUNDS))))
    if len(squeezed(view.shape)) > 1:
        return diagonal(view)
    require_room(MAX_ROUNDS, len(view.cell_sets) * view.size**2, "this has {} terms")
    return diagonal_matrix(view)


def _solved(a: View, b: View) -> Value:
    return arrays.multiplied(inverse(a), b)


def _matrix_power(matrix: View, power: View) -> View:
    result = matrix = _as_square(matrix)
    for bit in f"{_count('the power', power, _HIGHEST_POWER):b}"[1:]:
        result = matrix_product(result, result)
        result = matrix_product(result, matrix) if bit == "1" else result
    return result


def _is_symmetric(matrix: View) -> Expr:
    def agree(a: Expr, b: Expr, size: Expr) -> Expr:
        return abs(a - b) <= SYMMETRY_TOLERANCE * size

    return fold("and", agree, matrix, matrix.transposed(), fold("max", abs, matrix))


def _log_absolute_determinant(matrix: View) -> Expr:
    matrix = _as_square(matrix)
    cells = matrix.store.canonical(matrix.cell_sets).reshape(-1, *matrix.shape)
    if (cells == cells.swapaxes(1, 2)).all():
        return log_determinant(matrix)
    return log_determinant(gram(matrix)) / 2


def _determinant(matrix: View) -> Expr:
    """By Laplace's expansion, which keeps the sign and suits a singular matrix too."""
    side = square(matrix)[0]
    if side > _LARGEST_EXPANDED:
        return exp(log_determinant(matrix))
    entries = matrix.items()

    @cache
    def minor(columns: tuple[int, ...]) -> Expr:
        if not columns:
            return as_expr(1)
        row = entries[(side - len(columns)) * side :]
        return add_up(
            [
                (-1) ** k * row[j] * minor(columns[:k] + columns[k + 1 :])
                for k, j in enumerate(columns)
            ]
        )

    return minor(tuple(range(side)))


def _falling_eigenvalues(matrix: View) -> View:
    side = square(matrix)[0]
    return matrix.apply(EIGENVALUES, (side,)).select(np.arange(side)[::-1])


def _eigenvalues(matrix: View, _symmetric: Expr | None = None) -> View:
    matrix = _as_square(matrix).static()
    cells = matrix.cell_sets.reshape(-1, *matrix.shape)
    low, high = matrix.store.low[cells], matrix.store.high[cells]
    valid = _is_symmetric(matrix)
    if valid.equals(0) or ((low == high) != (low == high).swapaxes(1, 2)).any():
        raise Mismatch("the matrix must be symmetric")
    values = _falling_eigenvalues(matrix)
    return elementwise(lambda x, ok: select(ok, x, math.nan), values, valid)


def _finite_matrix(view: View) -> Floats:
    matrix = _numbers("the matrix", view).reshape(_as_matrix(view).shape)
    if not np.isfinite(matrix).all():
        raise Mismatch("the matrix must hold finite numbers")
    return matrix


def _eigenvectors(matrix: View, _symmetric: Expr | None = None) -> View:
    _eigenvalues(matrix)
    return constants_like(matrix, np.linalg.eigh(_finite_matrix(matrix))[1][:, ::-1])


def _singular_values(view: View) -> View:
    matrix = _as_matrix(view)
    tall = matrix if matrix.shape[0] >= matrix.shape[1] else matrix.transposed()
    return elementwise(lambda x: sqrt(maximum(x, 0)), _falling_eigenvalues(gram(tall)))


def _singular_vectors(is_left: bool, matrix: View) -> View:
    left, _, right = np.linalg.svd(_finite_matrix(matrix), full_matrices=False)
    return constants_like(matrix, left if is_left else right.T)


def _gamma_bounds(*area: View) -> View:
    ends = (as_view(area[0].store, gamma_bound(end, *area), area[0].rows) for end in (0, -1))
    return concatenate(list(ends))


_define("matrix|nimMatrix value[] nrow[1] ncol[1]", "a matrix, filled by column", _matrix)
_define("asRow x[]", "a matrix of one row", lambda v: as_column(v).transposed())
_define("asCol x[]", "a matrix of one column", as_column)
_define("diag x[,]", "as in R: an identity or diagonal matrix, or a matrix's diagonal", _diagonal)
_define(
    "chol x[,]",
    "the upper triangular U for which t(U) %*% U is x",
    lambda m: triangle(m.apply(CHOLESKY, square(m)).transposed()),
)
_define("solve a[,] b[,]", "inverse(a) %*% b", _solved)
_define(
    "forwardsolve l[,] x[,]",
    "solve, with the lower triangle",
    lambda a, b: _solved(triangle(a, np.tril), b),
)
_define(
    "backsolve r[,] x[,]", "solve, with the upper triangle", lambda a, b: _solved(triangle(a), b)
)
_define("matrix.pow m[,] k[1]", "a matrix to a fixed whole power", _matrix_power)
_define(
    "logdet m[,]",
    "NIMBLE: log of the absolute determinant",
    _log_absolute_determinant,
    dialect="nimble",
)
_define(
    "det m[,]",
    f"determinant; with more than {_LARGEST_EXPANDED} rows, m must be positive definite",
    _determinant,
)
_define("expm m[,]", "mexp(m)", lambda m: m.apply(EXPONENTIAL, square(m)))
_define("eigen$values|nimEigen$values x[,]", "eigenvalues of a symmetric x, falling", _eigenvalues)
_define("eigen$values|nimEigen$values x[,] symmetric", "the same", _eigenvalues)
_define("eigen$vectors|nimEigen$vectors x[,]", "their vectors, for a fixed x", _eigenvectors)
_define("eigen$vectors|nimEigen$vectors x[,] symmetric", "the same", _eigenvectors)
_define("svd$d|nimSvd$d x[,]", "singular values, falling", _singular_values)
_define(
    "svd$u|nimSvd$u x[,]",
    "left singular vectors of a fixed matrix",
    partial(_singular_vectors, True),
)
_define("svd$v|nimSvd$v x[,]", "the right ones", partial(_singular_vectors, False))
_define("carMinBound C[] adj[] num[] M[]", "min.bound", partial(gamma_bound, 0))
_define("carMaxBound C[] adj[] num[] M[]", "max.bound", partial(gamma_bound, -1))
_define("carBounds C[] adj[] num[] M[]", "both bounds", _gamma_bounds)
