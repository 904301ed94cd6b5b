"""The functions and operators of the language."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from minibugs.algebra import ops
from minibugs.algebra.calculus import combine
from minibugs.algebra.expr import Expr, apply, as_expr, const
from minibugs.algebra.ops import exp, floor, log, log1p, maximum, minimum, select, sqrt
from minibugs.algebra.routines import EIGENVALUES, EXPONENTIAL, ORDER, SEARCH
from minibugs.algebra.views import Value, View, concatenate, elementwise, matrix_product, total
from minibugs.catalog.continuous import normal_quantile
from minibugs.catalog.discrete import log_factorial
from minibugs.catalog.distribution import Mismatch, describe_shape, log_determinant, require_shape
from minibugs.catalog.multivariate import inverse, square
from minibugs.catalog.spatial import gamma_bound


@dataclass(frozen=True)
class Function:
    names: tuple[str, ...]
    arguments: tuple[str, ...]
    """Their names. `v[]` is an array, and a last `...` stands for any number of arrays."""
    about: str
    build: Callable[..., Value]
    ragged: bool = False
    """Whether its vectors may differ in length from row to row."""
    dialect: str | None = None
    """Set if the name means something else in the other dialect."""

    @property
    def is_elementwise(self) -> bool:
        return not any(name.endswith(("]", "...")) for name in self.arguments)


FUNCTIONS: dict[str, list[Function]] = {}


def _define(
    signature: str,
    about: str,
    build: Callable[..., Value],
    ragged: bool = False,
    dialect: str | None = None,
) -> None:
    """A signature looks like `name|alias x v[]`."""
    names, *arguments = signature.split()
    aliases = (names,) if names == "||" else tuple(names.split("|"))
    entry = Function(aliases, tuple(arguments), about, build, ragged, dialect)
    for name in aliases:
        FUNCTIONS.setdefault(name, []).append(entry)


def logit(p: Expr) -> Expr:
    return p.args[0] if p.op == "ilogit" else log(p) - log(1 - p)


def _equals(a: Expr, b: Expr, absolute: float) -> Expr:
    if a.facts.whole and b.facts.whole:
        return ops.equal(a, b)
    return ops.equal(a, b) | (abs(a - b) <= absolute + 2.0**-48 * minimum(abs(a), abs(b)))


def _towards_zero(x: Expr) -> Expr:
    return select(x < 0, -floor(-x), floor(x))


_OPERATORS: dict[str, Callable[..., Expr]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": ops.times,
    "/": operator.truediv,
    "^": operator.pow,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": ops.equal,
    "!=": lambda a, b: ~ops.equal(a, b),
    "&&": operator.and_,
    "||": operator.or_,
    "%/%": lambda a, b: floor(a / b),
    "%%": lambda a, b: a - b * floor(a / b),
}
for _symbol, _build in _OPERATORS.items():
    _define(f"{_symbol} a b", "", _build)
_define("- x", "", operator.neg)
_define("! x", "", operator.invert)

_define("abs x", "absolute value", abs)
_define("exp x", "exponential", exp)
_define("log x", "natural logarithm", log)
_define("sqrt x", "square root", sqrt)
_define("pow x y", "x to the power y", operator.pow)
_define("logit p", "log(p / (1 - p))", logit)
_define("ilogit|expit x", "inverse of logit", ops.ilogit)
_define("cloglog p", "log(-log(1 - p))", lambda p: log(-log(1 - p)))
_define("icloglog x", "inverse of cloglog", lambda x: -ops.expm1(-exp(x)))
_define("phi x", "standard normal cdf", ops.phi)
_define("probit p", "inverse of phi", lambda p: normal_quantile(log(p), log(1 - p)))
_define("softplus x", "log(1 + exp(x))", ops.softplus)
_define("loggam x", "log of the gamma function", ops.lgamma)
_define("logfact x", "loggam(x + 1)", log_factorial)
_define("gammap a x", "regularised lower incomplete gamma function", partial(apply, "gammainc"))
_define("step x", "1 if x >= 0, else 0", lambda x: x >= 0)
_define("equals a b", "1 if equal within rounding, else 0", partial(_equals, absolute=0))
_define("round x", "floor(x + 0.5)", lambda x: floor(x + 0.5))
_define("floor x", "round down", floor)
_define("ceiling x", "round up", lambda x: -floor(-x))
_define("trunc x", "JAGS: round towards zero", _towards_zero, dialect="jags")
_define("trunc x", "WinBUGS: round down", floor, dialect="bugs")
_define("ifelse test a b", "a if the test is not 0, else b", select)
for _name in ("sin", "cos", "tan", "tanh"):
    _define(f"{_name} x", "", partial(apply, _name))
for _name in ("sin", "cos", "tan", "sinh"):
    _define(f"arc{_name}|a{_name} x", "", partial(apply, f"a{_name}"))
_define("sinh x", "", lambda x: (ops.expm1(x) - ops.expm1(-x)) / 2)
_define("cosh x", "", lambda x: (exp(x) + exp(-x)) / 2)
_define("arccosh|acosh x", "", lambda x: log1p(x - 1 + sqrt((x - 1) * (x + 1))))
_define("arctanh|atanh x", "", lambda x: (log1p(x) - log1p(-x)) / 2)
for _name in "IJKY":
    _define(
        f"bessel{_name} x nu",
        f"Bessel function {_name} of order nu",
        partial(lambda op, x, nu: apply(op, nu, x), f"{_name.lower()}v"),
    )

LINKS = {"log": "exp", "logit": "ilogit", "probit": "phi", "cloglog": "icloglog"}
"""The functions that may stand left of `<-`, with their inverses."""


def _reduction(op: str) -> Callable[..., Expr]:
    return lambda *values: combine(op, [v.reduce(op) if isinstance(v, View) else v for v in values])


def _mean(v: View) -> Expr:
    return v.reduce("add") / v.length


def _sd(v: View) -> Expr:
    return sqrt(total(lambda x, centre: (x - centre) ** 2, v, _mean(v)) / (v.length - 1))


def _inner_product(a: View, b: View) -> Expr:
    if (a.length.data != b.length.data).any() or a.size != b.size:
        raise Mismatch(f"cannot multiply {describe_shape(a.shape)} by {describe_shape(b.shape)}")
    return total(ops.times, a, b)


def _multiplied(a: View, b: View) -> Value:
    if len(a.shape) < 2 and len(b.shape) < 2:
        return _inner_product(a, b)
    left = a.shape if len(a.shape) > 1 else (1, a.size) if b.shape[0] > 1 else (a.size, 1)
    right = b.shape if len(b.shape) > 1 else (b.size, 1) if left[1] > 1 else (1, b.size)
    if len(left) != 2 or len(right) != 2 or left[1] != right[0]:
        raise Mismatch(f"cannot multiply {describe_shape(a.shape)} by {describe_shape(b.shape)}")
    positions = np.arange(a.size).reshape(left), np.arange(b.size).reshape(right)
    return matrix_product(a.select(positions[0]), b.select(positions[1]))


def _order(v: View) -> View:
    return v.apply(ORDER, (v.size,))


def _sorted(v: View) -> View:
    v = v.static()
    order = _order(v)
    menu, position = np.divmod(np.arange(len(v.menus) * v.size), v.size)
    chosen = v.store.read(order.menus[menu, 0, position])
    cells = v.store.define(v.store.pick(v.menus[:, 0], const(menu), chosen), len(menu))
    return View(v.store, cells.reshape(v.menus.shape), v.which, (v.size,))


def _from_one(v: View) -> View:
    return elementwise(lambda k: k + 1, v)


def _element(v: View, position: Expr) -> Expr:
    """Element number `position`, counted from 1."""
    if position.is_constant and not 1 <= position.facts.low <= position.facts.high <= v.size:
        raise Mismatch(f"the position must be from 1 to {v.size}")
    return select((position >= 1) & (position <= v.size), v.at(position - 1), math.nan)


def _inverse_element(matrix: View, i: Expr, j: Expr) -> Expr:
    return _element(inverse(matrix), (i - 1) * square(matrix)[0] + j)


def _interpolated(x: Expr, xs: View, ys: View) -> Expr:
    require_shape("y", ys, (xs.size,))
    x = minimum(maximum(x, xs.item(0)), xs.item(xs.size - 1))
    right = minimum(maximum(xs.apply(SEARCH, (), x).item(0), 1), xs.size - 1)
    x0, y0 = xs.at(right - 1), ys.at(right - 1)
    return y0 + ops.times(x - x0, (ys.at(right) - y0) / (xs.at(right) - x0))


def _by_column(v: View) -> View:
    return v.select(np.arange(v.size).reshape(v.shape).ravel(order="F"))


def _repeated(v: View, times: View) -> View:
    counts = times.store.low[times.menus[:, 0]]
    if not times.is_fixed or (counts != counts[0]).any() or (counts < 0).any() or not counts.any():
        raise Mismatch("the number of repeats must be data, above 0 and the same in every round")
    if times.size not in (1, v.size) or counts.sum() * v.size > 1e8:
        raise Mismatch(f"give one moderate number of repeats, or {v.size} of them")
    positions, whole = np.arange(v.size), counts[0].astype(int)
    return v.select(np.tile(positions, whole[0]) if times.size == 1 else positions.repeat(whole))


def _transposed(v: View) -> View:
    return v.transposed() if len(v.shape) > 1 else v.select(np.arange(v.size)[None])


_define("sum ...", "sum of all elements", _reduction("add"), ragged=True)
_define("prod ...", "product of all elements", _reduction("times"), ragged=True)
_define("min ...", "least of all elements", _reduction("min"), ragged=True)
_define("max ...", "greatest of all elements", _reduction("max"), ragged=True)
_define("mean v[]", "mean", _mean, ragged=True)
_define("sd v[]", "standard deviation, with divisor n - 1", _sd, ragged=True)
_define("inprod a[] b[]", "sum of products", _inner_product, ragged=True)
_define("%*% a[,] b[,]", "", _multiplied)
_define("t m[,]", "transpose", _transposed)
_define("inverse|inverse.lu|inverse.chol m[,]", "matrix inverse", inverse)
_define("inverse m[,] i j", "one element of the inverse", _inverse_element)
_define("logdet m[,]", "log determinant of a positive definite matrix", log_determinant)
_define("mexp m[,]", "matrix exponential", lambda m: m.apply(EXPONENTIAL, square(m)))
_define(
    "eigen.vals m[,]",
    "eigenvalues of a symmetric matrix, rising",
    lambda m: m.apply(EIGENVALUES, square(m)[:1]),
)
_define("sort v[]", "the elements in rising order", _sorted)
_define("order v[]", "the subscripts that sort v", lambda v: _from_one(_order(v)))
_define("rank v[]", "the ranks, with ties by position", lambda v: _from_one(_order(_order(v))))
_define(
    "rank v[] s",
    "how many elements are at most v[s]",
    lambda v, s: total(operator.le, v, _element(v, s)),
)
_define("ranked v[] s", "the element of rank s", lambda v, s: _element(_sorted(v), s))
_define("interp.lin e x[] y[]", "linear interpolation, level outside the range of x", _interpolated)
_define("rep v[] n[]", "v repeated n times, or each v[k] repeated n[k] times", _repeated)
_define(
    "c ...",
    "one vector of all elements, by column",
    lambda *vs: concatenate([*map(_by_column, vs)]),
)
for _name, _end in (("min", 0), ("max", -1)):
    _define(
        f"{_name}.bound C[] adj[] num[] M[]",
        f"the {_name}imum of gamma in car.proper",
        partial(lambda end, *given: as_expr(gamma_bound(end, *given)), _end),
    )

SPECIAL_FORMS = {
    "length(v[])": "the number of elements",
    "dim(v[])": "the extents",
    "cut(x)": "the value of x, through which no likelihood flows back",
    "dX(x, ...), pX(x, ...), qX(p, ...)": "density, cdf and quantile of any scalar distribution dX",
    "logdensity.X(x, ...)": "log density of any distribution dX",
    "pdf.X(x, ...), cdf.X(x, ...), dev.X(x, ...)": "density, cdf and -2 log density of dX",
    "density(s, x), cumulative(s, x), deviance(s, x)": "the same for the distribution of node s",
    "replicate.post(s)": "a fresh draw from the distribution of node s",
    "replicate.prior(s)": "the same, after fresh draws of the parents of s",
    "post.p.value(s), prior.p.value(s)": "1 if that draw is below s, else 0",
}
"""Functions that need more than their arguments' values. `minibugs.graph` builds them."""
