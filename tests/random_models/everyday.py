"""Seeded random models as people write them, with all that misleads a sampler.

The true values are in their own units, and the priors are far wider than those. Each model comes
with its density in NumPy, or with its posterior by quadrature.
"""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from random_models import quadrature
from scipy import special, stats

# A curve in x, whose parameters are a rate k, a place m, a width s, a frequency w or a power h.
CURVES = [
    "exp(-k * x)", "1 - exp(-k * x)", "x / (s + x)", "sin(w * x)", "cos(w * x)", "pow(x, h)",
    "exp(-pow(x / s, 2))", "step(x - m)", "max(x - m, 0)", "x * exp(-k * x)", "1 / (1 + k * x)",
    "ilogit(k * (x - m) * 3)", "exp(-pow((x - m) / s, 2) * 8)", "exp(-k * x / 3) * sin(w * x)",
    "1 / (1 + pow(s / x, 2 * h))", "sin(w * x + h)", "exp(-k * x) - exp(-w * x)",
]  # fmt: skip
FUNCTIONS = {
    "exp": np.exp, "sin": np.sin, "cos": np.cos, "pow": np.power, "max": np.maximum,
    "ilogit": special.expit, "step": lambda x: (x >= 0) * 1.0,
}  # fmt: skip


@dataclass
class Prior:
    text: str
    distribution: object
    """A frozen one of SciPy's."""


@dataclass
class EverydayModel:
    family: str
    priors: dict
    statements: list
    data: dict
    truth: dict = field(default_factory=dict)
    """Of the parameters that have `priors`."""
    log_likelihood: Callable | None = None
    """Of arrays of those, each with a last axis of length 1."""
    marginals: Callable | None = None
    """Gives the values and probabilities of some nodes."""
    exchangeable: list = field(default_factory=list)
    """Rows of parameters that are sorted together, by the first row."""

    @property
    def text(self):
        priors = [f"{name} ~ {prior.text}" for name, prior in self.priors.items()]
        return "model {\n" + "\n".join([*self.statements, *priors]) + "\n}\n"


def _pick(rng, options):
    return options[rng.integers(len(options))]


def _bound(rng, size, most_orders):
    return 10.0 ** (np.ceil(np.log10(1.5 * size)) + rng.integers(most_orders + 1))


def _uniform(low, high):
    return Prior(f"dunif({low:g}, {high:g})", stats.uniform(low, high - low))


def _normal(sd):
    return Prior(f"dnorm(0, {sd**-2:g})", stats.norm(0, sd))


def _vague_gamma():
    return Prior("dgamma(0.001, 0.001)", stats.gamma(0.001, scale=1000))


def _positive_prior(rng, size, most_orders=4):
    top = _bound(rng, size, most_orders)
    options = [
        _uniform(0, top),
        _uniform(0, top),
        Prior(f"dnorm(0, {top**-2:g}) T(0, )", stats.halfnorm(0, top)),
        Prior(f"dexp({1 / top:g})", stats.expon(0, top)),
    ]
    if most_orders > 1 and size < 1000:
        options += [_vague_gamma(), Prior("dlnorm(0, 0.01)", stats.lognorm(10))]
    return _pick(rng, options)


def _real_prior(rng, size, is_normal):
    top = _bound(rng, size, 3)
    return _normal(top) if is_normal or rng.random() < 0.4 else _uniform(-top, top)


def _noise(rng, sd):
    """The prior of a normal's scale, its precision in BUGS, and that as a function."""
    if rng.random() < 0.5 and 0.05 < sd < 1e4:
        return {"tau": _vague_gamma()}, {"tau": sd**-2}, "tau", lambda tau: tau**-0.5
    return {"sigma": _uniform(0, _bound(rng, sd, 3))}, {"sigma": sd}, "pow(sigma, -2)", lambda s: s


def _curve_at(formula, x, values):
    with np.errstate(all="ignore"):
        return eval(formula, FUNCTIONS | {"x": x}, values)


def curve(rng):
    formula, n, span = _pick(rng, CURVES), int(rng.integers(25, 90)), 10 ** rng.uniform(-1, 4)
    x = np.sort(rng.uniform(0.01, 1, n)) * span
    sizes = {
        "k": rng.uniform(2, 8) / span, "m": rng.uniform(0.25, 0.75) * span, "h": rng.uniform(0.5, 2),
        "s": rng.uniform(0.15, 0.5) * span, "w": rng.uniform(15, 50) / span,
    }  # fmt: skip
    truth = {name: size for name, size in sizes.items() if re.search(rf"\b{name}\b", formula)}
    # Under wider priors a period is aliased, and a power overflows, for any method.
    orders = {"w": 1, "h": 0}
    priors = {name: _positive_prior(rng, v, orders.get(name, 4)) for name, v in truth.items()}
    shape, is_small = _curve_at(formula, x, truth), len(truth) == 1 and rng.random() < 0.7
    written, shape_parameters = re.sub(r"\bx\b", "x[i]", formula), list(truth)
    kind = "normal" if is_small else _pick(rng, ["normal", "normal", "t", "poisson"])

    height = 3.0 if kind == "poisson" else 10 ** rng.uniform(-1, 3)
    truth |= {"a": height / np.ptp(shape), "c": height * rng.uniform(0.5, 1)}
    priors |= {"c": _real_prior(rng, truth["c"], is_small)}
    has_sign = not is_small and rng.random() < 0.5
    priors["a"] = (_positive_prior if has_sign else partial(_real_prior, is_normal=is_small))(
        rng, truth["a"]
    )
    mean, predictor = truth["a"] * shape + truth["c"], f"a * ({written}) + c"
    if kind == "poisson":
        y, law, sd_of = rng.poisson(np.exp(mean)), f"dpois(exp({predictor}))", None
    else:
        sd = height * rng.uniform(0.03, 0.12)
        scale_prior, scale, precision, sd_of = _noise(rng, sd)
        priors, truth = priors | scale_prior, truth | scale
        y = mean + sd * (rng.standard_t(4, n) if kind == "t" else rng.normal(size=n))
        law = (
            f"dt({predictor}, {precision}, 4)"
            if kind == "t"
            else f"dnorm({predictor}, {precision})"
        )
    scale_name = list(truth)[-1]

    def log_likelihood(v):
        mu = v["a"] * _curve_at(formula, x, v) + v["c"]
        if kind == "poisson":
            return (y * mu - np.exp(mu)).sum(axis=-1)
        errors = stats.t(4) if kind == "t" else stats.norm
        spread = sd_of(v[scale_name])
        return (errors.logpdf((y - mu) / spread) - np.log(spread)).sum(axis=-1)

    def marginals():
        (name,) = shape_parameters
        sds = np.array([priors[each].distribution.std() for each in "ac"])

        def designs(values):
            shapes = _curve_at(formula, x, {name: values[:, None]})
            return np.stack([shapes, np.ones_like(shapes)], axis=-1) * sds

        scales = quadrature.Scales(priors[scale_name].distribution, sd_of, truth[scale_name])
        evidence = partial(quadrature.linear_evidence, y=y, scales=scales)
        found = quadrature.adaptive(priors[name].distribution, truth[name], designs, evidence)
        return {name: found}

    statements = [f"for (i in 1:{n}) {{ y[i] ~ {law} }}"]
    data, exact = {"x": x, "y": y}, marginals if is_small else None
    return EverydayModel("curve", priors, statements, data, truth, log_likelihood, exact)


def regression(rng):
    n, count = int(rng.integers(60, 300)), int(rng.integers(1, 4))
    kind, z = _pick(rng, ["normal", "logit", "poisson"]), rng.normal(size=(n, count))
    spreads = 10 ** rng.uniform(-2, 4, count)
    x = (z + rng.choice([0, 3, 10, 200], count)) * spreads  # such as a year, or an income
    slopes = rng.uniform(0.2, 0.6, count) * rng.choice([-1, 1], count) / spreads
    truth = {"b0": 0.5 - x.mean(axis=0) @ slopes} | {f"b{j + 1}": b for j, b in enumerate(slopes)}
    priors = {name: _real_prior(rng, max(abs(b), 10), False) for name, b in truth.items()}
    predictor = " + ".join(["b0", *(f"b{j} * x[i, {j}]" for j in range(1, count + 1))])
    eta, sd_of = truth["b0"] + x @ slopes, None
    if kind == "normal":
        scale_prior, scale, precision, sd_of = _noise(rng, 0.5)
        priors, truth = priors | scale_prior, truth | scale
        y, law = rng.normal(eta, 0.5), f"dnorm({predictor}, {precision})"
    elif kind == "logit":
        y, law = rng.binomial(1, special.expit(eta)), f"dbern(ilogit({predictor}))"
    else:
        y, law = rng.poisson(np.exp(eta)), f"dpois(exp({predictor}))"

    def log_likelihood(v):
        mu = v["b0"] + sum(v[f"b{j + 1}"] * x[:, j] for j in range(count))
        if kind == "normal":
            return stats.norm.logpdf(y, mu, sd_of(v[list(truth)[-1]])).sum(axis=-1)
        return (y * mu - (np.logaddexp(0, mu) if kind == "logit" else np.exp(mu))).sum(axis=-1)

    statements = [f"for (i in 1:{n}) {{ y[i] ~ {law} }}"]
    return EverydayModel("regression", priors, statements, {"x": x, "y": y}, truth, log_likelihood)


def change_point(rng):
    """The data have up to three changes, so that the model's one may be in several places."""
    n, places = int(rng.integers(30, 150)), np.sort(rng.uniform(0.15, 0.85, rng.integers(1, 4)))
    is_high = np.searchsorted(places, np.arange(n) / n) % 2
    side = _pick(rng, ["[1 + step(i - k - 0.5)]", "[ifelse(i <= k, 1, 2)]", "[2 - step(k - i)]"])
    statements, data = ["k ~ dcat(p[])"], {"p": np.append(np.full(n - 1, 1 / (n - 1)), 0)}
    before = np.arange(1, n + 1) <= np.arange(1, n)[:, None]
    if rng.random() < 0.5:
        y = rng.poisson(10 ** rng.uniform(0, 2) * (1 + is_high * rng.uniform(0.4, 2)))
        shape, rate = _pick(rng, [(0.001, 0.001), (1, 0.01), (0.5, 0.001)])
        priors = {"level[1]": (prior := Prior(f"dgamma({shape}, {rate})", None)), "level[2]": prior}
        law = f"dpois(level{side})"
        logs = sum(
            special.gammaln(shape + part @ y) - (shape + part @ y) * np.log(rate + part.sum(axis=1))
            for part in (before, ~before)
        )
    else:
        sd = 10 ** rng.uniform(-1, 3)
        y = sd * rng.normal(rng.uniform(0, 10) + is_high * rng.uniform(1, 3))
        scale_prior, scale, precision, sd_of = _noise(rng, sd)
        prior = _real_prior(rng, np.abs(y).max(), True)
        priors = {"level[1]": prior, "level[2]": prior} | scale_prior
        law = f"dnorm(level{side}, {precision})"
        scales = quadrature.Scales(*[p.distribution for p in scale_prior.values()], sd_of, *scale.values())  # fmt: skip
        designs = np.stack([before, ~before], axis=-1) * prior.distribution.std()
        logs = quadrature.linear_evidence(designs, y, scales)
    statements.append(f"for (i in 1:{n}) {{ y[i] ~ {law} }}")
    exact = {"k": (np.arange(1, n), special.softmax(logs))}
    return EverydayModel("change point", priors, statements, data | {"y": y}, marginals=exact.copy)


def indicators(rng):
    """Covariates that are alike, so that either of two may be the one that is in."""
    n, count, sd = int(rng.integers(30, 120)), int(rng.integers(2, 6)), 10 ** rng.uniform(-1, 2)
    z = rng.normal(size=(n, count)) + rng.choice([0, 1, 3]) * rng.normal(size=(n, 1))
    z, spreads = z / z.std(axis=0), 10 ** rng.uniform(-1, rng.choice([0, 3]), count)
    effects = sd * rng.choice([0, 4, 6, 10], count) / np.sqrt(n)
    x, y = z * spreads, rng.normal(3 * sd + z @ effects, sd)
    scale_prior, scale, precision, sd_of = _noise(rng, sd)
    slab, wide = _normal(_bound(rng, sd, 1)), _normal(_bound(rng, 3 * sd, 2))
    statements = [
        f"for (j in 1:{count}) {{ g[j] ~ dbern(0.5)  b[j] ~ {slab.text}  beta[j] <- g[j] * b[j] }}",
        f"for (i in 1:{n}) {{ y[i] ~ dnorm(b0 + inprod(beta[], x[i, ]), {precision}) }}",
    ]

    def marginals():
        patterns = np.array(list(itertools.product([0, 1], repeat=count)))
        columns = x * patterns[:, None] * slab.distribution.std()
        ones = np.full((len(patterns), n, 1), wide.distribution.std())
        scales = quadrature.Scales(*[p.distribution for p in scale_prior.values()], sd_of, *scale.values())  # fmt: skip
        weights = special.softmax(quadrature.linear_evidence(np.dstack([ones, columns]), y, scales))
        shares = weights @ patterns
        return {f"g[{j + 1}]": (np.arange(2), np.array([1 - p, p])) for j, p in enumerate(shares)}

    priors = {"b0": wide} | scale_prior
    return EverydayModel("indicators", priors, statements, {"x": x, "y": y}, marginals=marginals)


def mixture(rng):
    n, count, sd = int(rng.integers(80, 250)), int(rng.integers(2, 4)), 10 ** rng.uniform(-1, 2)
    means = sd * (rng.choice([0, 20]) + np.cumsum(rng.uniform(3.5, 9, count)))
    shares = rng.dirichlet(np.full(count, 8))
    y = rng.normal(means[rng.choice(count, n, p=shares)], sd)
    scale_prior, scale, precision, sd_of = _noise(rng, sd)
    names, prior = [f"mu[{k + 1}]" for k in range(count)], _real_prior(rng, means[-1], False)
    weights, gamma = [f"w[{k + 1}]" for k in range(count)], Prior("dgamma(2, 1)", stats.gamma(2))
    priors = dict.fromkeys(names, prior) | dict.fromkeys(weights, gamma) | scale_prior
    truth = dict(zip([*names, *weights], [*means, *2 * count * shares], strict=True)) | scale

    def log_likelihood(v):
        spread = sd_of(v[next(iter(scale))])
        pairs = zip(names, weights, strict=True)
        parts = [np.log(v[w]) + stats.norm.logpdf(y, v[mu], spread) for mu, w in pairs]
        return (special.logsumexp(parts, axis=0) - np.log(sum(v[w] for w in weights))).sum(axis=-1)

    statements = [f"for (i in 1:{n}) {{ z[i] ~ dcat(w[])  y[i] ~ dnorm(mu[z[i]], {precision}) }}"]
    return EverydayModel(
        "mixture", priors, statements, {"y": y}, truth, log_likelihood, None, [names, weights]
    )


def everyday_model(seed):
    rng = np.random.default_rng([seed, 2])
    return _pick(rng, [curve] * 5 + [regression, change_point, indicators, mixture])(rng)
