"""The rarer distributions, each with a law from scipy.stats or one that is written out here."""

import math

import numpy as np
from scipy import integrate, linalg, special, stats


def by_cdf(cdf):
    """A law on the half line. Its density is the derivative of its cdf, by a complex step."""

    class Law(stats.rv_continuous):
        def _cdf(self, x):
            return cdf(x)

        def _pdf(self, x):
            return cdf(x + 1e-30j).imag * 1e30

    return Law(a=0)()


def by_hazard(cumulative):
    return by_cdf(lambda x: 1 - np.exp(-cumulative(x)))


def by_odds(odds):
    return by_cdf(lambda x: 1 - 1 / (1 + odds(x)))


def stable(alpha, beta, location, scale):
    """From Zolotarev's form B to the form A of scipy."""
    eta = beta * min(alpha, 2 - alpha) * math.pi / 2
    skew = math.tan(eta) / math.tan(math.pi * alpha / 2)
    return stats.levy_stable(alpha, skew, location, scale * math.cos(eta) ** (1 / alpha))


class Circle:
    def __init__(self, mu, kappa):
        self.law = stats.vonmises(kappa, mu)
        self.logpdf = self.law.logpdf

    def cdf(self, x):
        return self.law.cdf(x) - self.law.cdf(0)


class FirstPassage:
    """Only the long-time series, with enough terms for the short times too."""

    def __init__(self, a, tau, w, v):
        self.a, self.tau, self.w, self.v = a, tau, w, v

    def pdf(self, x):
        a, t, k = self.a, abs(x) - self.tau, np.arange(1, 200)
        w, v = (1 - self.w, -self.v) if x > 0 else (self.w, self.v)
        waves = k * np.sin(k * np.pi * w) * np.exp(-((k * np.pi / a) ** 2) * t / 2)
        return np.pi / a**2 * np.exp(-v * a * w - v * v * t / 2) * waves.sum()

    def logpdf(self, xs):
        return np.log([self.pdf(x) for x in xs])

    def cdf(self, xs):
        return np.array(
            [(x > 0) - integrate.quad(self.pdf, x, math.copysign(60, x))[0] for x in xs]
        )


RATES = np.array([[-1, 0.7, 0.3], [0.2, -0.5, 0.3], [0, 0, 0]])
TIMES, REALS = [0.05, 0.4, 0.9, 1.6], [-2, 0.3, 1.1, 3]

SCALARS = {
    # The statement's right side: the law, and some points.
    "dbs(0.7, 1.3)": (stats.fatiguelife(0.7, scale=1.3), TIMES),
    "dburrX(0.7, 1.3)": (stats.exponweib(0.7, 2, scale=1 / 1.3), TIMES),
    "dburrXII(0.7, 1.3)": (stats.burr12(1.3, 0.7), TIMES),
    "dexp.power(0.7, 1.3)": (stats.exponpow(0.7, scale=1 / 1.3), TIMES),
    "dexp.weib(0.7, 1.3)": (stats.exponweib(1.3, 0.7), TIMES),
    "dexp.ext(0.7, 1.3)": (by_hazard(lambda x: (1 + 1.3 * x) ** 0.7 - 1), TIMES),
    "dext.exp(0.7, 1.3)": (by_odds(lambda x: (np.exp(1.3 * x) - 1) / 0.7), TIMES),
    "dext.weib(0.7, 1.3)": (by_odds(lambda x: (np.exp(x**0.7) - 1) / 1.3), TIMES),
    "dflex.weib(0.7, 0.3)": (by_hazard(lambda x: np.exp(0.7 * x - 0.3 / x)), TIMES),
    "dgen.exp(0.7, 1.3)": (stats.exponweib(0.7, 1, scale=1 / 1.3), TIMES),
    "dgp.weib(0.7, 1.3)": (by_hazard(lambda x: (1 + x**0.7) ** 1.3 - 1), TIMES),
    "dgpz(0.7, 1.3)": (stats.gompertz(1.3 / 0.7, scale=1 / 0.7), TIMES),
    "dgumbel(0.7, 0.8)": (stats.gumbel_r(0.7, 1.25), REALS),
    "dinv.gauss(0.7, 1.3)": (stats.invgauss(0.7 / 1.3, scale=1.3), TIMES),
    "dinv.weib(0.7, 1.3)": (stats.invweibull(0.7, scale=1.3), TIMES),
    "dlin.fr(0.7, 1.3)": (by_hazard(lambda x: 0.7 * x + 0.65 * x * x), TIMES),
    "dlogistic.exp(0.7, 1.3)": (by_odds(lambda x: (np.exp(1.3 * x) - 1) ** 0.7), TIMES),
    "dlog.logis(0.7, 1.3)": (stats.fisk(0.7, scale=1.3), TIMES),
    "dlog.weib(0.7, 1.3)": (stats.gumbel_l(0.7, 1.3), REALS),
    "dweib.modified(0.7, 1.3, 0.5)": (by_hazard(lambda x: 0.7 * x**1.3 * np.exp(x / 2)), TIMES),
    "dpar1(3, 0.02)": (stats.pareto(3, scale=0.02), TIMES),
    "dpar2(3, 2, -1)": (stats.lomax(3, -1, 2), TIMES),
    "dpar3(2, -1, 0.4)": (stats.fisk(2.5, -1, 2), TIMES),
    "dpar4(3, 2, -1, 0.4)": (stats.burr12(2.5, 3, -1, 2), TIMES),
    "dlomax(3, 2)": (stats.lomax(3, scale=2), TIMES),
    "dmouch(2)": (stats.lomax(1, scale=2), TIMES),
    "dgenpar(2, -1, 0.3)": (stats.genpareto(0.3, -1, 2), TIMES),
    "dhalfcauchy(2)": (stats.halfcauchy(scale=2), TIMES),
    # A gamma(k / 2, k y) for a y that is gamma(1 / 2, k / tau) is a beta prime.
    "dHalfT(2, 3)": (stats.betaprime(1.5, 0.5, scale=1 / 2), TIMES),
    "dinvgamma(3, 2)": (stats.invgamma(3, scale=2), TIMES),
    "dpolygene(1, 2, 0.5)": (stats.norm(1.5, 1), REALS),
    "dlaplace(1, 0.5)": (stats.laplace(1, 2), REALS),
    "dstable(1.5, 0.4, 1, 2)": (stable(1.5, 0.4, 1, 2), REALS),
    "dstable(0.7, -0.6, 1, 2)": (stable(0.7, -0.6, 1, 2), REALS),
    "dvonmises(1, 2.5)": (Circle(1, 2.5), [0.2, 1.5, 4, 5.9]),
    "dvonmises(5.5, 30)": (Circle(5.5, 30), [0.05, 5, 5.6, 6.2]),
    "dwiener(1.5, 0.2, 0.4, 0.8)": (FirstPassage(1.5, 0.2, 0.4, 0.8), [-1.4, -0.3, 0.35, 0.7, 2]),
    "dwieners(3, 0.2, 0.7, -1, 2)": (FirstPassage(1.5, 0.2, 0.7, -0.5), [-0.9, -0.4, 0.3, 1]),
    "dmstate(2, 1.5, Q)": (
        stats.rv_discrete(values=([1, 2, 3], linalg.expm(1.5 * RATES)[1]))(),
        [1, 2],
    ),
}

MU, POINT = np.array([1, -2, 0.5]), np.array([0.3, -1, 2])
MATRIX = np.array([[2, 0.5, -0.3], [0.5, 1, 0.2], [-0.3, 0.2, 1.5]])
INVERSE, OTHER = np.linalg.inv(MATRIX), np.diag([0.5, 1, 2]) + 0.4
CORRELATIONS = OTHER / np.sqrt(np.outer(np.diag(OTHER), np.diag(OTHER)))
FACTOR, FIELD = linalg.cholesky(CORRELATIONS), np.array([0.5, -1, 0.25, 1, -0.75])
NEIGHBOURS = np.array([[0, 1, 0], [0.5, 0, 0.5], [0, 1, 0]])
DATA = {
    "mu": MU,
    "M": MATRIX,
    "U": linalg.cholesky(MATRIX),
    "Q": RATES,
    # Areas 1 - 2 - 3 lie in a row. On the larger map, 4 and 5 have no neighbours.
    "adj": [2, 1, 3, 2],
    "w": [1, 1, 2, 2],
    "num": [1, 2, 1],
    "num5": [1, 2, 1, 0, 0],
}
ROUGHNESS = np.diff(FIELD[:3]) ** 2 @ [1, 2]
PROPER = stats.multivariate_normal(MU, np.linalg.inv(np.eye(3) - 0.6 * NEIGHBOURS) / [2, 4, 2])


def lkj(eta, factor):
    """Lewandowski, Kurowicka and Joe's density of a 3 x 3 matrix, and the factor's Jacobian."""
    log_volume = (2 * eta - 1) * math.log(2) + special.betaln(eta, eta)
    log_volume += 2 * special.betaln(eta + 0.5, eta + 0.5) + 4 * eta * math.log(2)
    return (eta - 1) * np.linalg.slogdet(factor.T @ factor)[1] + math.log(factor[1, 1]) - log_volume


OTHERS = {
    # The statement's right side: a value, and its log density.
    "dhalfflat()": (3, 0),
    "dconstraint(2 > 1)": (1, 0),
    "dmultinom(c(2, 1, 1), 4)": (
        [1, 0, 3],
        stats.multinomial(4, [0.5, 0.25, 0.25]).logpmf([1, 0, 3]),
    ),
    "dsample(c(1, 2, 3, 4), 2)": ([0, 1, 0, 1], math.log(8 / (2 + 3 + 4 + 6 + 8 + 12))),
    "dCRP(2, 5)": ([3, 3, 1, 3, 1], math.log(2 * 1 * 2 * 2 * 1 / (2 * 3 * 4 * 5 * 6))),
    "dmnormAD(mu, M)": (POINT, stats.multivariate_normal(MU, INVERSE).logpdf(POINT)),
    "dmvt(mu, M, 4)": (POINT, stats.multivariate_t(MU, INVERSE, 4).logpdf(POINT)),
    "dwishart(M, 4.5)": (OTHER, stats.wishart(4.5, INVERSE).logpdf(OTHER)),
    "dinvwish(M, 4.5)": (OTHER, stats.invwishart(4.5, MATRIX).logpdf(OTHER)),
    "dlkj_corr_cholesky(1.7, 3)": (FACTOR, lkj(1.7, FACTOR)),
    "dcar_normal(adj, w, num5, 3)": (FIELD, math.log(3) - 1.5 * ROUGHNESS),
    "dcar_normal(adj, w, num5, 3, 1)": (FIELD, 2 * math.log(3) - 1.5 * ROUGHNESS),
    "dcar_normal(adj, w, num5, 3, 2, 1)": (FIELD, 1.5 * math.log(3) - 1.5 * ROUGHNESS),
    "dcar_proper(mu, c(1, 0.5, 0.5, 1), adj, num, 1 / num, 2, 0.6)": (POINT, PROPER.logpdf(POINT)),
    "rand.walk(3)": (FIELD, 2 * math.log(3) - 1.5 * (np.diff(FIELD) ** 2).sum()),
    "stoch.trend(3)": (FIELD, 2 * math.log(3) - 1.5 * (np.diff(FIELD, 2) ** 2).sum()),
}

HAZARDS = {
    # The statement's right side, and the hazard that it gives to H(s) <- exp(1 - 2 * s).
    "dweibPH(0.4, H(s[i]), event[i])": lambda s: 0.4 * s**-0.6 * np.exp(1 - 2 * s),
    "dHazard(H(s[i]), event[i])": lambda s: np.exp(1 - 2 * s),
}

RARER_NAMES = {call.partition("(")[0] for call in (*SCALARS, *OTHERS, *HAZARDS)} | {
    # These are in language/test_spatial.py.
    *("spatial.exp", "spatial.disc", "spatial.matern", "GPexp", "mv.car", "dpois.conv"),
    *("spatial.pred", "spatial.unipred", "line.pred", "line.unipred"),
}
