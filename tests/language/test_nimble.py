"""NIMBLE's syntax, its names for parameters, and its functions."""

import re

import numpy as np
import pytest
from evaluators import Bench, computed, graph_of, log_joint
from rarer_cases import DATA, FIELD, INVERSE, MATRIX, MU, OTHER, POINT, PROPER
from scipy import linalg, special, stats

import minibugs
from minibugs import ModelError
from minibugs.algebra.schedule import values_at
from minibugs.catalog.functions import FUNCTIONS
from minibugs.catalog.parameterisations import NAMED

V, G = np.array([0.3, 0.6, 0.2]), np.array([[0, 2, 1], [1, -3, 0.5], [4, 1, 1]])
ARRAYS = {**DATA, "v": V, "G": G, "C": [1, 0.5, 0.5, 1]}


def data_for(text, **more):
    used = set(re.findall(r"[\w.]+", text))
    return {**{name: x for name, x in ARRAYS.items() if name in used}, **more} or None


def nimble(statements):
    return f"model <- nimbleCode({{\n{statements}\n}})"


STATEMENTS = {
    "dnorm(1, sd = 2)": stats.norm(1, 2),
    "dnorm(var = 4, 1)": stats.norm(1, 2),
    "dnorm(tau = 4, mean = 1)": stats.norm(1, 0.5),
    "dnorm(mu = 1, s = 2)": stats.norm(1, 2),
    "dlnorm(0, sdlog = 2)": stats.lognorm(2),
    "dlnorm(0, varlog = 4)": stats.lognorm(2),
    "dlnorm(taulog = 4, meanlog = 0)": stats.lognorm(0.5),
    "dt(1, sigma = 2, df = 3)": stats.t(3, 1, 2),
    "dt(df = 3, mu = 1, sigma2 = 4)": stats.t(3, 1, 2),
    "dt(1, 4, df = 3)": stats.t(3, 1, 0.5),
    "dbeta(mean = 0.4, sd = 0.2)": stats.beta(2, 3),
    "dbeta(shape2 = 3, shape1 = 2)": stats.beta(2, 3),
    "dchisq(df = 3)": stats.chi2(3),
    "ddexp(1, scale = 2)": stats.laplace(1, 2),
    "dlaplace(1, var = 8)": stats.laplace(1, 2),
    "dexp(scale = 2)": stats.expon(scale=2),
    "dgamma(3, scale = 2)": stats.gamma(3, scale=2),
    "dgamma(rate = 2, shape = 3)": stats.gamma(3, scale=0.5),
    "dgamma(mean = 8, sd = 4)": stats.gamma(4, scale=2),
    "dinvgamma(3, rate = 2)": stats.invgamma(3, scale=0.5),
    "dlogis(1, scale = 2)": stats.logistic(1, 2),
    "dunif(mean = 1, sd = 2)": stats.uniform(1 - 12**0.5, 48**0.5),
    "dweib(3, scale = 2)": stats.weibull_min(3, scale=2),
    "dweibull(3, rate = 2)": stats.weibull_min(3, scale=0.5),
    "dgumbel(tau = 2, mu = 1)": stats.gumbel_r(1, 0.5),
    "T(dnorm(1, sd = 2), 0, 5)": stats.truncnorm(-0.5, 2, 1, 2),
    "T(dnorm(0, 1), 0, )": stats.halfnorm(),
    "T(dnorm(0, 1), -Inf, 1)": stats.truncnorm(-np.inf, 1),
    "T(dnorm(0, 1), , 1)": stats.truncnorm(-np.inf, 1),
    "dnorm(1, sd = 2) T(0, 5)": stats.truncnorm(-0.5, 2, 1, 2),
    "dbern(prob = 0.3)": stats.bernoulli(0.3),
    "dbinom(size = 5L, prob = 0.3)": stats.binom(5, 0.3),
    "dnegbin(size = 5, 0.3)": stats.nbinom(5, 0.3),
    "dpois(lambda = 2)": stats.poisson(2),
    "dcat(prob = c(1, 1))": stats.randint(1, 3),
}
OF_ARRAYS = {
    "dmulti(size = 3, prob = v)": ([1, 0, 2], stats.multinomial(3, V / V.sum()).logpmf),
    "dmnorm(mu, cov = M)": (POINT, stats.multivariate_normal(MU, MATRIX).logpdf),
    "dmnorm(prec = M, mean = mu)": (POINT, stats.multivariate_normal(MU, INVERSE).logpdf),
    "dmnorm(mu, cholesky = U, prec_param = 0)": (
        POINT,
        stats.multivariate_normal(MU, MATRIX).logpdf,
    ),
    "dmnorm(mu, cholesky = U, prec_param = TRUE)": (
        POINT,
        stats.multivariate_normal(MU, INVERSE).logpdf,
    ),
    "dmvt(mu, scale = M, df = 4)": (POINT, stats.multivariate_t(MU, MATRIX, 4).logpdf),
    "dmvt(mu, cholesky = U, df = 4, prec_param = 0)": (
        POINT,
        stats.multivariate_t(MU, MATRIX, 4).logpdf,
    ),
    "dwish(S = M, df = 4)": (OTHER, stats.wishart(4, MATRIX).logpdf),
    "dwish(cholesky = U, df = 4, scale_param = 1)": (OTHER, stats.wishart(4, MATRIX).logpdf),
    "dinvwish(R = M, df = 4)": (OTHER, stats.invwishart(4, INVERSE).logpdf),
    "dinvwish(cholesky = U, df = 4, scale_param = 1)": (OTHER, stats.invwishart(4, MATRIX).logpdf),
    "dcar_proper(mu, adj = adj, num = num, tau = 2, gamma = 0.6)": (POINT, PROPER.logpdf),
    "dcar_normal(adj, num = num, tau = 3, zero_mean = 1)": (
        FIELD[:3],
        lambda x: np.log(3) - 1.5 * (np.diff(x) ** 2).sum(),
    ),
}


@pytest.mark.parametrize("call", [*STATEMENTS, *OF_ARRAYS])
def test_named_parameters(call):
    if law := STATEMENTS.get(call):
        x, density = (1, law.logpmf) if hasattr(law, "logpmf") else (0.7, law.logpdf)
    else:
        x, density = OF_ARRAYS[call]
    assert log_joint(graph_of(f"x ~ {call}", data_for(call, x=x))) == pytest.approx(density(x))


def test_every_distribution_with_named_parameters_has_a_case():
    calls = " ".join([*STATEMENTS, *OF_ARRAYS]).replace("dmvt", "dmt").replace("dbinom", "dbin")
    assert [name for name in NAMED if name.removesuffix("r") not in calls] == []


def test_a_negative_sd_has_probability_zero():
    graph = graph_of("y ~ dnorm(0, sd = s)\n s ~ dflat()", {"y": 1})
    assert not log_joint(graph, s=-2) > -np.inf


def test_named_parameters_keep_their_closed_forms():
    result = minibugs.run(nimble("y ~ dnorm(m, sd = 2)\n m ~ dnorm(0, var = 4)"), {"y": 1})
    row = result.summary["m"]
    assert (row.method, row.mean, row.sd) == ("exact", pytest.approx(0.5), pytest.approx(2**0.5))


FORMULAS = {
    "pnorm(1, 0, 2)": stats.norm(0, 2).cdf(1),
    "pnorm(v)": special.ndtr(V),
    "dnorm(1, 0, 2, 1)": stats.norm(0, 2).logpdf(1),
    "dnorm(1, sd = 2, log = TRUE)": stats.norm(0, 2).logpdf(1),
    "plogis(1, 0, 2, lower.tail = FALSE, log.p = TRUE)": stats.logistic(0, 2).logsf(1),
    "qgamma(-1, 3, scale = 2, lower.tail = 0, log.p = 1)": stats.gamma(3, scale=2).isf(np.exp(-1)),
    "dbinom(2, 5, 0.3)": stats.binom(5, 0.3).pmf(2),
    "ppois(2, 3, FALSE)": stats.poisson(3).sf(2),
    "pt(1, 3)": stats.t(3).cdf(1),
    "pt_nonstandard(1, 3, 2, 4)": stats.t(3, 2, 4).cdf(1),
    "pweibull(1, 3, 2)": stats.weibull_min(3, scale=2).cdf(1),
    "dmnorm_chol(v, mu, U, FALSE, log = TRUE)": stats.multivariate_normal(MU, MATRIX).logpdf(V),
    "rel.gpz(1, 2, 3) * haz.gpz(1, 2, 3)": stats.gompertz(1.5, scale=0.5).pdf(1),
    "haz.geom0(4, 0.3)": 0.3,
    "dlogvonmises(1, 2, 3)": stats.vonmises(3, 2).logpdf(1),
    "2 * 1:2 + trunc(-1.5)": [1, 3],
    "(G %*% v)[2, 1]": (G @ V)[1],
    "(G[1, 1:3, drop = FALSE] %*% G)[1, ]": G[0] @ G,
    "dim(G[1:2, ])[1]": 2,
    "cube(v) + pow_int(v, 2.2) + pi()": V**3 + V**2 + np.pi,
    "log1p(v) + expm1(v) * iprobit(v)": np.log1p(V) + np.expm1(V) * special.ndtr(V),
    "c(lgamma(5), gamma(5), lfactorial(3), factorial(3))": [np.log(24), 24, np.log(6), 6],
    "pmin(v, 0.4) - pmax(y = v, x = 0.25)": np.minimum(V, 0.4) - np.maximum(V, 0.25),
    "besselK(v, 1.5, expon.scaled = TRUE)": special.kve(1.5, V),
    "kepler(2 - 0.95 * sin(2), 0.95)": 2,
    "nimC(var(v), geometric.mean(v))": [V.var(ddof=1), stats.gmean(V)],
    "c(any(v > 0.5), any(v > 1), all(v > 0.1), all(v > 0.5), which(v < 0.5))": [1, 0, 1, 0, 1, 3],
    "stick_breaking(v)": [0.3, 0.42, 0.056, 0.224],
    "stick_breaking(v, log = TRUE)": np.log([0.3, 0.42, 0.056, 0.224]),
    "c(rep(1:2, times = 2), rep(1:2, each = 2), rep(1:2, length = 3))": [1, 2, 1, 2, 1, 1, 2, 2, 1, 2, 1],
    "c(seq(2, 1), seq(0, 1, 0.5), seq(0, 3, length.out = 2), seq(1, by = 2, length = 2))": [2, 1, 0, 0.5, 1, 0, 3, 1, 3],
    "c(numeric(2), numeric(2, value = 3))": [0, 0, 3, 3],
    "matrix(1:6, ncol = 3, nrow = 2)": [[1, 3, 5], [2, 4, 6]],
    "asCol(v) %*% asRow(v)": np.outer(V, V),
    "diag(v) + diag(3) + diag(diag(G))": np.diag(V + 1 + np.diag(G)),
    "chol(M)": linalg.cholesky(MATRIX),
    "solve(G, v)[, 1]": linalg.solve(G, V),
    "forwardsolve(M, G) + backsolve(M, G)": sum(linalg.solve_triangular(MATRIX, G, lower=side) for side in (True, False)),
    "matrix.pow(G, 5)": np.linalg.matrix_power(G, 5),
    "logdet(G) + logdet(M)": np.linalg.slogdet(G @ MATRIX)[1],
    "eigen(M)$vectors %*% diag(eigen(M, symmetric = TRUE)$values) %*% t(eigen(M)$vectors)": MATRIX,
    "c(det(G), det(-G), det(M), det(asCol(v) %*% asRow(v)), det(2 * diag(9)))": [linalg.det(G), linalg.det(-G), linalg.det(MATRIX), 0, 512],
    "expm(G)": linalg.expm(G),
    "nimRound(10 * v + 0.4)": np.round(10 * V + 0.4),
    "eigen(M)$values": np.linalg.eigvalsh(MATRIX)[::-1],
    "svd(G)$u %*% diag(svd(G)$d) %*% t(svd(G)$v)": G,
    "c(carMinBound(C, adj, num, 1 / num), carMaxBound(C, adj, num, 1 / num), carBounds(C, adj, num, 1 / num))": [-1, 1, -1, 1],
}  # fmt: skip


@pytest.mark.parametrize("formula", FORMULAS)
def test_functions(formula):
    found = computed(nimble(f"y <- {formula}"), data_for(formula))
    np.testing.assert_allclose(found, FORMULAS[formula], 1e-9, 1e-12)


def test_every_rarer_function_has_a_case():
    text = re.sub(r"(\w+)\([^()]*\)(\$\w+)", r"\1\2(", " ".join(FORMULAS))
    rarer = FUNCTIONS.entries[FUNCTIONS.entries.index(FUNCTIONS["pi"][0]) :]
    assert [entry.names for entry in rarer if f"{entry.names[0]}(" not in text] == []


def test_the_gradient_passes_through_a_cholesky_factor():
    graph = graph_of("a ~ dflat()\n y <- sum(chol(M + a * (G + t(G))) * G)", data_for("M G"))
    bench, y = Bench(graph.store), graph.store.read(graph.names.cells["y"].ravel())
    bench.set(a := graph.names.cells["a"].ravel(), 0.05)
    ends = [(linalg.cholesky(MATRIX + x * (G + G.T)) * G).sum() for x in (0.049999, 0.050001)]
    assert values_at(graph.store, [y], 1, bench.memory())[0] == pytest.approx(np.mean(ends))
    assert bench.gradient(y, 1, a) == pytest.approx(np.diff(ends) / 2e-6, rel=1e-5)


@pytest.mark.parametrize(
    ("text", "dialect", "sd"),
    [
        ("model { y <- pnorm(1, 0, 4) }", None, 0.5),
        ("model { y <- pnorm(1, 0, 4) }", "nimble", 4),
        ("nimbleCode({ y <- pnorm(1, 0, 4) }) # a model", None, 4),
        ("nimbleCode({ y <- pnorm(1, 0, 4) }) # a model", "jags", 0.5),
        ("model { y <- pnorm(1, 0, sd = 4) }", "bugs", 4),
        ("model { y <- pnorm(1, 0, 1)\n x ~ dnorm(0, sd = 3) }", None, 1),
    ],
)
def test_the_dialect_decides_what_pnorm_takes(text, dialect, sd):
    assert computed(text, dialect=dialect) == pytest.approx(stats.norm(0, sd).cdf(1))


def test_named_arguments_alone_do_not_decide_the_dialect():
    with pytest.raises(ModelError, match="JAGS takes the parameters for mean, tau, and NIMBLE"):
        graph_of("y <- pnorm(1, 0, 4)\n x ~ dnorm(0, sd = 3)")


@pytest.mark.parametrize(("k", "y"), [(1, 10), (2, 20), (3, 30)])
def test_else(k, y):
    text = "if (k == 1) y <- 10 else if (k == 2) { y <- 20 }\n else { y <- absent + 30 }"
    assert computed(text, {"k": k, **({"absent": 0} if k == 3 else {})}) == y


def test_a_link_may_stand_left_of_a_distribution():
    graph = graph_of("for (i in 1:2) logit(p[i]) ~ dnorm(0, 1) T(0, )\n y ~ dbern(p[2])", {"y": 1})
    expected = stats.halfnorm.logpdf([1, 2]).sum() + special.log_expit(2)
    assert log_joint(graph, logit_p=[1, 2]) == pytest.approx(expected)


def test_a_script_is_read_for_its_model_and_its_lists():
    script = """library(nimble)
    set.seed(1); z <- rnorm(3)
    coinCode <- nimbleCode({
      for (i in 1:N) x[i] ~ dbern(prob = p)
      p ~ dbeta(1, 1)
    })
    coinConsts <- list(N = 3)
    coinData <- list(x = c(1, 1, 0))
    coinInits <- list(p = runif(1))
    coin <- nimbleModel(coinCode, coinConsts, coinData, coinInits)"""
    assert minibugs.run(script).summary["p"].mean == pytest.approx(0.6)


def test_replicates_of_a_vector():
    text = "x[1:2] ~ dmulti(c(1, 3), 2)\n r[1:2] <- replicate.postM(x[])\n p[1:2] <- p.valueM(x[])"
    graph = graph_of(text, {"x": [1, 1]})
    (copy, other) = (plate for plate in graph.plates if not plate.observed)
    bench = Bench(graph.store)
    bench.set(copy.cells, [[0, 2]])
    bench.set(other.cells, [[2, 0]])
    names = graph.names.cells
    found = bench.by_numpy(names["r"], names["p"], bench.cells(copy.log_density(), 1))
    np.testing.assert_allclose(np.concatenate(found), [0, 2, 0, 1, np.log(9 / 16)])
