"""Distributions of one whole number, and the observable functions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from minibugs.algebra.calculus import add_up
from minibugs.algebra.expr import Expr, Operand, apply, as_expr
from minibugs.algebra.ops import (
    either,
    equal,
    exp,
    floor,
    ilogit,
    log,
    log1p,
    log_complement,
    log_one_minus_exp,
    maximum,
    minimum,
    phi,
    require,
    select,
    times,
)
from minibugs.algebra.store import Kind
from minibugs.algebra.views import View, fold, total
from minibugs.catalog.distribution import (
    INF,
    PROBABILITY,
    RATE_LINKS,
    Distribution,
    LogConcave,
    Parameter,
    Rule,
    Space,
    Trick,
    choose,
    count,
    defined_in,
    non_negative,
    positive,
    probability,
    real,
    require_vector,
    uniform,
    vector,
    weights,
)
from minibugs.catalog.gammas import (
    beta_variate,
    gamma_variate,
    log_choose,
    log_factorial,
    log_rising,
    log_rising_of_sum,
)
from minibugs.catalog.tails import (
    Tails,
    beta_tails,
    from_upper,
    gamma_tails,
    logit,
)

_discrete = partial(Distribution, space=Space.WHOLE, support=lambda *_: (0, INF))
_success = Parameter("p", Rule("above 0 and at most 1", lambda p: (p > 0) & (p <= 1)))


BERNOULLI = _discrete(
    ("dbern",),
    (probability("p"),),
    "1 with probability p, else 0",
    lambda x, p: log(either(x, p)),
    support=lambda p: (0, 1),
    draw=lambda p: uniform() <= p,
    tails=lambda x, p: (log_complement(p), log(p)),
    log_concave=PROBABILITY,
    is_centred_on_first=True,
    takes_fractions=True,
    trick=Trick("one", 1),
    advice={"p": "a link such as logit(p) <- ... keeps a probability in range"},
    value_advice="code the outcomes as 0 and 1, or use dcat or dbin",
)
BINOMIAL = _discrete(
    ("dbin", "dbinom"),
    (probability("p"), count("n")),
    "successes in n trials",
    lambda x, p, n: log_choose(n, x) + times(x, log(p)) + times(n - x, log_complement(p)),
    support=lambda p, n: (0, n),
    draw=lambda p, n: apply("binomial", p, n),
    tails=lambda x, p, n: beta_tails(x + 1, n - x, logit(p))[::-1],
    log_concave=PROBABILITY,
    takes_fractions=True,
    may_be_fractional=True,
    advice={"p": "dbin takes the probability first: dbin(p, n)"},
)


def _categorical_shape(p: View) -> tuple[int, ...]:
    require_vector("p", p)
    return ()


def _categorical_tails(x: Expr, p: View) -> Tails:
    below = total(lambda k, weight, y: select(k <= y, weight, 0), p.counting(), p, x)
    above = total(lambda k, weight, y: select(k <= y, 0, weight), p.counting(), p, x)
    return log(below / (below + above)), log(above / (below + above))


CATEGORICAL = _discrete(
    ("dcat",),
    (weights("p"),),
    "k with probability p[k] / sum(p)",
    lambda x, p: log(p.at(x - 1)) - log(p.reduce("add")),
    support=lambda p: (1, p.length),
    draw=lambda p: choose(p) + 1,
    tails=_categorical_tails,
    shape=_categorical_shape,
    ragged=True,
    takes_fractions=True,
    is_categorical=True,
    value_advice="the states of dcat are numbered from 1; for 0 and 1 use dbern",
)
_FAR_ABOVE, _TERMS_FAR_ABOVE = 1000, 4
"""With a mean so many times its upper bound, these terms give the mass to 15 digits."""


def _poisson_cut_above(x: Expr, low: Expr, high: Expr, log_mass: Expr, mean: Expr) -> Expr:
    """Far above the bound, exp(-mean) is cancelled exactly, and the mass is summed from the top."""
    rest = as_expr(0)
    for k in reversed(range(_TERMS_FAR_ABOVE)):
        rest = select(high - k > maximum(low, 0), (high - k) / maximum(mean, 1) * (1 + rest), 0)
    far = times(high, log(mean)) - log_factorial(high) + log1p(rest)
    log_total = select(mean > _FAR_ABOVE * (high + 1), far, mean + log_mass)
    return times(x, log(mean)) - log_factorial(x) - log_total


POISSON = _discrete(
    ("dpois",),
    (non_negative("lambda"),),
    "Poisson with mean lambda",
    lambda x, mean: times(x, log(mean)) - mean - log_factorial(x),
    draw=lambda mean: apply("poisson", mean),
    tails=lambda x, mean: gamma_tails(x + 1, log(mean))[::-1],
    cut_above=_poisson_cut_above,
    log_concave=LogConcave(0, RATE_LINKS),
    light_tailed=True,
    is_centred_on_first=True,
    may_be_fractional=True,
    trick=Trick("zero", 0),
    advice={"lambda": "a link such as log(lambda) <- ... keeps a mean positive"},
)


def _negative_binomial_log_density(x: Expr, p: Expr, r: Expr) -> Expr:
    ways = log_rising(r, x) - log_factorial(x)
    ways = ways if r.facts.low > 0 else select(r > 0, ways, require(~x))
    return ways + times(r, log(p)) + times(x, log_complement(p))


def _negative_binomial_tails(x: Expr, p: Expr, r: Expr) -> Tails:
    is_geometric = r.equals(1)
    return (
        from_upper((x + 1) * log_complement(p)) if is_geometric else beta_tails(r, x + 1, logit(p))
    )


NEGATIVE_BINOMIAL = _discrete(
    ("dnegbin", "dnbinom"),
    (_success, non_negative("r")),
    "failures before success number r; the mean is r (1 - p) / p",
    _negative_binomial_log_density,
    draw=lambda p, r: apply("poisson", gamma_variate(r) * (1 - p) / p),
    tails=_negative_binomial_tails,
    log_concave=PROBABILITY,
    takes_fractions=True,
)
GAMMA_POISSON = _discrete(
    ("dgampois",),
    (positive("mu"), positive("r")),
    "negative binomial with mean mu and size r",
    lambda x, mu, r: _negative_binomial_log_density(x, ilogit(log(r) - log(mu)), r),
    draw=lambda mu, r: apply("poisson", gamma_variate(r) * mu / r),
    tails=lambda x, mu, r: beta_tails(r, x + 1, log(r) - log(mu)),
)


def _geometric(names: tuple[str, ...], least: int, about: str) -> Distribution:
    return _discrete(
        names,
        (_success,),
        about,
        lambda x, p: log(p) + times(x - least, log_complement(p)),
        support=lambda p: (least, INF),
        draw=lambda p: least + floor(log(uniform()) / log_complement(p)),
        tails=lambda x, p: from_upper((x - least + 1) * log_complement(p)),
        takes_fractions=True,
    )


GEOMETRIC_0 = _geometric(("dgeom0",), 0, "failures before the first success")
GEOMETRIC_1 = _geometric(("dgeom1", "dgeom"), 1, "trials up to the first success")


def _hypergeometric(
    parameters: tuple[Parameter, ...], about: str, convert: Callable[..., tuple[Expr, ...]]
) -> Distribution:
    def log_weight(x: Expr, *given: Expr) -> Expr:
        n1, n2, m1, psi = convert(*given)
        return log_choose(n1, x) + log_choose(n2, m1 - x) + x * log(psi)

    def support(*given: Expr) -> tuple[Expr, Expr]:
        n1, n2, m1, _ = convert(*given)
        return maximum(0, m1 - n2), minimum(n1, m1)

    def is_possible(*given: Expr) -> Expr:
        n1, n2, m1, _ = convert(*given)
        return (n2 >= 0) & (m1 <= n1 + n2)

    rule = Rule("such that no part is larger than the whole", is_possible)
    return _discrete(
        ("dhyper",),
        parameters,
        about,
        log_weight,
        support=support,
        normalised=False,
        joint_rule=rule,
    )


HYPERGEOMETRIC_JAGS = _hypergeometric(
    (count("n1"), count("n2"), count("m1"), positive("psi")),
    "JAGS: noncentral hypergeometric, m1 drawn from n1 + n2, with odds ratio psi",
    lambda *given: given,
)
HYPERGEOMETRIC_BUGS = _hypergeometric(
    (count("n"), count("m"), count("N"), positive("psi")),
    "OpenBUGS: the same as JAGS's dhyper(n, N - n, m, psi)",
    lambda n, m, size, psi: (n, size - n, m, psi),
)


def _log_zeta(s: Expr, start: Operand) -> Expr:
    """The log of the sum of k^-s from k = start on, by the Euler-Maclaurin formula."""
    far = as_expr(start) + 12
    correction, rising = far / (s - 1) + 0.5, s / far
    for j, coefficient in enumerate([1 / 12, -1 / 720, 1 / 30240, -1 / 1209600]):
        correction += coefficient * rising
        rising *= (s + 2 * j + 1) * (s + 2 * j + 2) / (far * far)
    *near, last = (exp(-s * log1p(k / as_expr(start))) for k in range(13))
    return log(add_up(near) + last * correction) - s * log(start)


ZIPF = _discrete(
    ("dzipf",),
    (Parameter("a", Rule("above 1", lambda a: a > 1)),),
    "k = 1, 2, ... in proportion to k^-a",
    lambda x, a: -a * log(x) - _log_zeta(a, 1),
    support=lambda a: (1, INF),
    tails=lambda x, a: from_upper(_log_zeta(a, x + 1) - _log_zeta(a, 1)),
)
BETA_BINOMIAL = _discrete(
    ("dbetabin", "dbetabinom"),
    (positive("a"), positive("b"), count("n")),
    "binomial whose probability is dbeta(a, b)",
    lambda x, a, b, n: (
        log_choose(n, x) + log_rising(a, x) + log_rising(b, n - x) - log_rising_of_sum(a, b, n)
    ),
    support=lambda a, b, n: (0, n),
    draw=lambda a, b, n: apply("binomial", beta_variate(a, b), n),
)
PICK = Distribution(
    ("dpick",),
    (probability("p"), real("v1"), real("v2")),
    "v1 with probability p, else v2",
    lambda x, p, v1, v2: log(p * equal(x, v1) + (1 - p) * equal(x, v2)),
    draw=lambda p, v1, v2: select(uniform() <= p, v1, v2),
    value_rule=Rule("v1 or v2", lambda x, p, v1, v2: equal(x, v1) | equal(x, v2)),
)
"""Its values need not be whole, so the graph puts a Bernoulli node behind an unobserved one."""


_RISING = "such that the cut points rise"


def _are_rising(cuts: View, strictly: bool = False) -> Expr:
    if cuts.size == 1:
        return as_expr(1)
    pairs = cuts.select(range(cuts.size - 1)), cuts.select(range(1, cuts.size))
    return fold("and", operator.lt if strictly else operator.le, *pairs)


def _ordered(name: str, cdf: Callable[[Expr], Expr]) -> Distribution:
    def log_density(x: Expr, mu: Expr, cuts: View) -> Expr:
        upper = select(x > cuts.size, INF, cuts.at(x - 1) - mu)
        lower = select(x < 2, -INF, cuts.at(x - 2) - mu)
        # The difference is taken in the nearer tail.
        larger = log(cdf(select(lower > 0, -lower, upper)))
        smaller = log(cdf(select(lower > 0, -upper, lower)))
        return larger + log_one_minus_exp(smaller - larger)

    return _discrete(
        (f"dordered.{name}",),
        (real("mu"), vector("c")),
        f"ordered {name}: P(x <= k) is the inverse {name} of c[k] - mu",
        log_density,
        support=lambda mu, cuts: (1, cuts.size + 1),
        tails=lambda x, mu, c: (log(cdf(c.at(x - 1) - mu)), log(cdf(mu - c.at(x - 1)))),
        joint_rule=Rule(_RISING, lambda mu, cuts: _are_rising(cuts)),
        is_categorical=True,
    )


ORDERED_LOGIT = _ordered("logit", ilogit)
ORDERED_PROBIT = _ordered("probit", phi)


def observable(
    names: tuple[str, ...],
    parameters: tuple[Parameter, ...],
    about: str,
    function: Callable[..., Expr],
    joint_rule: Rule | None = None,
    **facts: Any,
) -> Distribution:
    def agrees(x: Expr, *given: Expr) -> Expr:
        value = function(*given)
        exact = value.facts.whole and x.facts.whole
        return equal(x, value) if exact else abs(x - value) <= 1e-9 * (1 + abs(x))

    rule = Rule("the value that its arguments give", agrees)
    return Distribution(
        names,
        parameters,
        about,
        lambda *_: as_expr(0),
        draw=function,
        function=function,
        value_rule=rule,
        joint_rule=joint_rule,
        **facts,
    )


def interval_number(t: Expr, cuts: View) -> Expr:
    """If the cut points are out of order, the first that t does not exceed decides, as in JAGS."""
    if _are_rising(cuts).equals(1):
        return total(lambda cut, value: cut < value, cuts, t)
    return fold(
        "min", lambda k, cut, x: select(x <= cut, k - 1, cuts.size), cuts.counting(), cuts, t
    )


def _are_cut_points(_: Expr, cuts: View) -> Expr:
    """JAGS gives equal ones probability zero. In data they do no harm, and serve as padding."""
    return _are_rising(cuts, strictly=bool((cuts.store.kind[cuts.cell_sets] > Kind.INPUT).any()))


def _nearest_with_ties_to_even(x: Expr) -> Expr:
    up = floor(x + 0.5)
    return select(equal(up - x, 0.5), 2 * floor(up / 2), up)


def rounded(t: Expr, digits: Expr) -> Expr:
    """Only whole powers of ten are exact, so a tie such as 25 to the nearest 10 needs division."""
    digits = floor(digits + 0.5)
    finer, coarser = (apply("pow", 10, maximum(d, 0)) for d in (digits, -digits))
    return _nearest_with_ties_to_even(t * finer / coarser) * coarser / finer


INTERVAL = observable(
    ("dinterval",),
    (real("t"), vector("c")),
    "observable: the number of cut points c that lie below t",
    interval_number,
    Rule(_RISING, _are_cut_points),
    value_advice="dinterval counts the cut points below t; a censored t must be NA",
)
ROUNDED = observable(
    ("dround",),
    (real("t"), real("d")),
    "observable: t rounded to d decimal places, with ties to even",
    rounded,
)
SUM = observable(
    ("dsum", "sum"),
    (vector("terms"),),
    "observable: the sum of its arguments",
    lambda v: v.reduce("add"),
)

DISCRETE = defined_in(globals())
