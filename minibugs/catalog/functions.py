"""The functions and operators of the language."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

from minibugs.algebra import ops
from minibugs.algebra.calculus import add_up
from minibugs.algebra.expr import Expr, apply
from minibugs.algebra.ops import (
    exp,
    floor,
    log,
    log1p,
    log_complement,
    maximum,
    minimum,
    select,
    sqrt,
)
from minibugs.algebra.routines import EIGENVALUES, EXPONENTIAL
from minibugs.algebra.views import total
from minibugs.catalog import arrays
from minibugs.catalog.discrete import interval_number, rounded
from minibugs.catalog.function import Function, define
from minibugs.catalog.gammas import log_factorial
from minibugs.catalog.index import Index
from minibugs.catalog.matrices import inverse, square
from minibugs.catalog.spatial import gamma_bound
from minibugs.catalog.tails import gamma_tails, logit, normal_quantile

_COMMON: list[Function] = []
_define = partial(define, _COMMON)


def _equals(a: Expr, b: Expr) -> Expr:
    if a.facts.whole and b.facts.whole:
        return ops.equal(a, b)
    return ops.equal(a, b) | (abs(a - b) <= 2.0**-48 * maximum(minimum(abs(a), abs(b)), 1))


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
_define("cloglog p", "log(-log(1 - p))", lambda p: log(-log_complement(p)))
_define("icloglog x", "inverse of cloglog", lambda x: -ops.expm1(-exp(x)))
_define("phi x", "standard normal cdf", ops.phi)
_define("probit p", "inverse of phi", lambda p: normal_quantile(log(p), log_complement(p)))
_define("softplus x", "log(1 + exp(x))", ops.softplus)
_define("loggam x", "log of the gamma function", ops.lgamma)
_define("logfact x", "loggam(x + 1)", log_factorial)
_define(
    "gammap a x",
    "regularised lower incomplete gamma function",
    lambda a, x: exp(gamma_tails(a, log(x))[0]),
)
_define("step x", "1 if x >= 0, else 0", lambda x: x >= 0)
_define("equals a b", "1 if equal within rounding (about 4e-15), else 0", _equals)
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


_define("sum ...", "sum of all elements", arrays.reduction("add"), ragged=True)
_define("prod ...", "product of all elements", arrays.reduction("times"), ragged=True)
_define("min ...", "least of all elements", arrays.reduction("min"), ragged=True)
_define("max ...", "greatest of all elements", arrays.reduction("max"), ragged=True)
_define("mean v[]", "mean", arrays.mean, ragged=True)
_define("sd v[]", "standard deviation, with divisor n - 1", arrays.sd, ragged=True)
_define("inprod a[] b[]", "sum of products", arrays.inner_product, ragged=True)
_define("%*% a[,] b[,]", "", arrays.multiplied)
_define("t m[,]", "transpose", arrays.transposed)
_define("inverse|inverse.lu|inverse.chol m[,]", "matrix inverse", inverse)
_define("inverse m[,] i j", "one element of the inverse", arrays.inverse_element)
_define(
    "logdet m[,]", "log determinant of a positive definite matrix", arrays.log_determinant_of_square
)
_define("mexp m[,]", "matrix exponential", lambda m: m.apply(EXPONENTIAL, square(m)))
_define(
    "eigen.vals m[,]",
    "eigenvalues of a symmetric matrix, rising",
    lambda m: m.apply(EIGENVALUES, square(m)[:1]),
)
_define("sort v[]", "the elements in rising order", arrays.in_order)
_define("order v[]", "the subscripts that sort v", arrays.order)
_define("rank v[]", "the ranks, with ties by position", arrays.ranks)
_define(
    "rank v[] s",
    "how many elements are at most v[s]",
    lambda v, s: total(operator.le, v, arrays.element(v, s)),
)
_define("ranked v[] s", "the element of rank s", lambda v, s: arrays.element(arrays.in_order(v), s))
_define(
    "interp.lin e x[] y[]",
    "linear interpolation, level outside the range of x",
    arrays.interpolated,
)
_define("rep v[] n[]", "v repeated n times, or each v[k] repeated n[k] times", arrays.repeated)
_define("c v[]...", "one vector of all elements, by column", arrays.joined, ragged=True)
_define(
    "dinterval t c[]",
    "how many cut points come before the first that t does not exceed",
    interval_number,
)
_define("dround t d", "t rounded to d decimal places, with ties to even", rounded)
_define("dsum x...", "the sum of its arguments, element by element", lambda *xs: add_up(xs))
for _name, _end in (("min", 0), ("max", -1)):
    _define(
        f"{_name}.bound C[] adj[] num[] M[]",
        f"the {_name}imum of gamma in car.proper",
        partial(gamma_bound, _end),
    )


def _rarer() -> list[Function]:
    from minibugs.catalog.rarer_functions import RARER

    return RARER


FUNCTIONS = Index(_COMMON, _rarer)

SPECIAL_FORMS = {
    "length(v[])": "the number of elements",
    "dim(v[])": "the extents; for a slice, one for each subscript",
    "cut(x)": "the value of x, through which no likelihood flows back",
    "dX(x, ...), pX(x, ...), qX(p, ...)": "density, cdf and quantile of any scalar distribution dX",
    "logdensity.X(x, ...)": "log density of any distribution dX",
    "pdf.X(x, ...), cdf.X(x, ...), dev.X(x, ...)": "density, cdf and -2 log density of dX",
    "rel.X(x, ...), haz.X(x, ...)": "survival function and hazard of dX",
    "dlogwiener(x, ...), dlogvonmises(x, ...)": "log densities, as in the JAGS modules",
    "density(s, x), cumulative(s, x), deviance(s, x)": "the same for the distribution of node s",
    "replicate.post(s)": "a fresh draw from the distribution of node s",
    "replicate.prior(s)": "the same, after fresh draws of the parents of s",
    "post.p.value(s), prior.p.value(s)": "1 if that draw is below s, else 0",
    "replicate.postM(v[]), p.valueM(v[])": "replicate.post and post.p.value for a random vector",
}
"""Functions that need more than their arguments' values. `minibugs.graph` builds them."""
