"""Seeded random models, in each of the ways that people write them.

A model is a linear predictor `eta`, with or without group effects, and a likelihood. Each of those
has a table of spellings with one posterior, of which the first is the plainest. To add a spelling,
add a line to its table.
"""

from typing import NamedTuple

import numpy as np
from scipy import special


def each(statements):
    return f"for (i in 1:N) {{ {statements} }}"


class Likelihood(NamedTuple):
    priors: str
    simulate: object
    """(rng, eta) to the data y."""
    spellings: dict


PREDICTORS = {
    "sum": each("fixed[i] <- b[1] * x[i, 1] + b[2] * x[i, 2]"),
    "inprod": each("fixed[i] <- inprod(x[i, ], b[])"),
    "terms": each("for (k in 1:2) { part[i, k] <- b[k] * x[i, k] }  fixed[i] <- sum(part[i, ])"),
    "matrix": "fixed <- x %*% b",
}
_EFFECTS = "for (j in 1:G) { u[j] ~ dnorm(0, pow(sd, -2)) }"
EFFECTS = {
    "subscript": _EFFECTS + each("eta[i] <- fixed[i] + u[group[i]]"),
    "dummies": _EFFECTS + each("eta[i] <- fixed[i] + inprod(dummy[i, ], u[])"),
    "vector": "for (j in 1:G) { for (k in 1:G) { Q[j, k] <- equals(j, k) / sd^2 } }"
    "u[1:G] ~ dmnorm(rep(0, G), Q[, ])" + each("eta[i] <- fixed[i] + u[group[i]]"),
}

_BERNOULLI = "p[i] <- ilogit(eta[i])  L[i] <- pow(p[i], y[i]) * pow(1 - p[i], 1 - y[i])"
_MIXED = "w[1] * dnorm(y[i], eta[i], tau) + q * dnorm(y[i], eta[i] + gap, tau)"
_ALIVE = "for (t in 1:4) { y[i, t] ~ dbern(p * z[i, t]) }  logit(phi[i]) <- eta[i]"
_SEEN = "for (t in 1:T) { y[t] ~ dnorm(level[t], pow(noise, -2)) }"
_CHANGE = "for (t in 1:N) {{ y[t] ~ dpois({}) }}".format
_STICKS = "for (k in 1:3) { v[k] ~ dbeta(1, alpha) }  w[1] <- v[1]"
_PRODUCT = "for (k in 2:4) { w[k] <- v[k] * prod(1 - v[1:(k - 1)]) }  v[4] <- 1"
_REMAINDER = "for (k in 2:3) { w[k] <- v[k] * (1 - sum(w[1:(k - 1)])) }  w[4] <- 1 - sum(w[1:3])"
LIKELIHOODS = {
    "logistic": Likelihood(
        "",
        lambda rng, eta: rng.binomial(1, special.expit(eta)),
        {
            "plain": each("logit(p[i]) <- eta[i]  y[i] ~ dbern(p[i])"),
            "ratio": each("y[i] ~ dbin(exp(eta[i]) / (1 + exp(eta[i])), 1)"),
            "clamped": each("y[i] ~ dbern(max(1.0E-12, min(1 - 1.0E-12, 1 / (1 + exp(-eta[i])))))"),
            "ones trick": each(_BERNOULLI + "  one[i] ~ dbern(L[i] / 10)"),
            "zeros trick": each(_BERNOULLI + "  zero[i] ~ dpois(1000 - log(L[i]))"),
            "softmax": each("code[i] ~ dcat(c(1, exp(eta[i])))"),
            "latent": each("v[i] ~ dlogis(eta[i], 1)  y[i] ~ dinterval(v[i], 0)"),
        },
    ),
    "zero-inflated": Likelihood(
        "r ~ dunif(0, 20)  psi ~ dunif(0, 1)" + each("z[i] ~ dbern(psi)  log(m[i]) <- eta[i]"),
        lambda rng, eta: rng.poisson(np.exp(eta) * rng.gamma(1, 2, len(eta))),
        {
            "negative binomial": each("y[i] ~ dnegbin(r / (r + z[i] * m[i]), r)"),
            "tiny constant": each("y[i] ~ dnegbin(r / (r + z[i] * m[i] + 1.0E-14), r)"),
            "factor": each("g[i] ~ dgamma(r, r)  y[i] ~ dpois(z[i] * g[i] * m[i])"),
            "rate": each("g[i] ~ dgamma(r, r / m[i])  y[i] ~ dpois(z[i] * g[i])"),
            "log": each("g[i] ~ dgamma(r, r)  y[i] ~ dpois(z[i] * exp(eta[i] + log(g[i])))"),
            "ifelse": each("g[i] ~ dgamma(r, 1)  y[i] ~ dpois(ifelse(z[i] == 1, g[i] * m[i] / r, 0))"),
        },
    ),
    "robust": Likelihood(
        "nu ~ dunif(1, 30)  s ~ dunif(0, 5)",
        lambda rng, eta: eta + rng.standard_t(3, len(eta)),
        {
            "t": each("y[i] ~ dt(eta[i], 1 / (s * s), nu)"),
            "weights": each("g[i] ~ dgamma(nu / 2, nu / 2)  y[i] ~ dnorm(eta[i], g[i] / (s * s))"),
            "precisions": each("g[i] ~ dgamma(nu / 2, nu * s * s / 2)  y[i] ~ dnorm(eta[i], g[i])"),
            "chi-squared": each("g[i] ~ dchisqr(nu)  y[i] ~ dnorm(eta[i], pow(s * sqrt(nu / g[i]), -2))"),
        },
    ),
    "mixture": Likelihood(
        "gap ~ dunif(1, 5)  tau ~ dgamma(2, 2)  q ~ dbeta(2, 2)  w <- c(1 - q, q)",
        lambda rng, eta: rng.normal(eta + 3 * rng.integers(0, 2, len(eta))),
        {
            "indicator": each("z[i] ~ dbern(q)  y[i] ~ dnorm(eta[i] + z[i] * gap, tau)"),
            "ifelse": each("z[i] ~ dbern(q)  y[i] ~ dnorm(ifelse(z[i] == 1, eta[i] + gap, eta[i]), tau)"),
            "label": each("z[i] ~ dcat(w[])  m[i, 1] <- eta[i]  m[i, 2] <- eta[i] + gap  y[i] ~ dnorm(m[i, z[i]], tau)"),
            "own chance": each("c[i] ~ dbeta(5 * q, 5 * (1 - q))  z[i] ~ dbern(c[i])  y[i] ~ dnorm(eta[i] + z[i] * gap, tau)"),
            "one-hot": each("z[i, 1:2] ~ dmulti(w[], 1)  y[i] ~ dnorm(eta[i] + z[i, 2] * gap, tau)"),
            "uniform draw": each("v[i] ~ dunif(0, 1)  y[i] ~ dnorm(eta[i] + step(q - v[i]) * gap, tau)"),
            "ones trick": each(f"one[i] ~ dbern(({_MIXED}) / 100)"),
            "zeros trick": each(f"zero[i] ~ dpois(100 - log({_MIXED}))"),
        },
    ),
    "survival": Likelihood(
        "p ~ dunif(0, 1)" + each(_ALIVE),
        lambda rng, eta: rng.binomial(1, 0.6, (len(eta), 4)) * (np.arange(4) < rng.integers(0, 5, (len(eta), 1))),
        {
            "alive": each("z[i, 1] ~ dbern(phi[i])  for (t in 2:4) { z[i, t] ~ dbern(phi[i] * z[i, t - 1]) }"),
            "product": each("for (t in 1:4) { s[i, t] ~ dbern(phi[i])  z[i, t] <- prod(s[i, 1:t]) }"),
            "survived": each("z[i, 1] <- s[i, 1]  for (t in 1:4) { s[i, t] ~ dbern(phi[i]) }  for (t in 2:4) { z[i, t] <- z[i, t - 1] * s[i, t] }"),
            "lifetime": each("life[i] ~ dexp(-log(phi[i]))  for (t in 1:4) { z[i, t] <- step(life[i] - t) }"),
            "whole lifetime": each("life[i] ~ dnegbin(1 - phi[i], 1)  for (t in 1:4) { z[i, t] <- step(life[i] - t) }"),
        },
    ),
    "random walk": Likelihood(
        "level[1] ~ dnorm(0, 1)  drift ~ dlogis(0, 1)  s ~ dunif(0, 2)  noise ~ dunif(0, 2)" + _SEEN,
        lambda rng, eta: eta.cumsum(),
        {
            "states": "for (t in 2:T) { level[t] ~ dnorm(level[t - 1] + drift, pow(s, -2)) }",
            "steps": "for (t in 2:T) { r[t] ~ dnorm(drift, pow(s, -2))  level[t] <- level[t - 1] + r[t] }",
            "running sum": "for (t in 2:T) { r[t] ~ dnorm(drift, pow(s, -2))  level[t] <- level[1] + sum(r[2:t]) }",
            "unit noise": "for (t in 2:T) { e[t] ~ dnorm(0, 1)  level[t] <- level[t - 1] + drift + s * e[t] }",
        },
    ),
    "change point": Likelihood(
        "a ~ dlnorm(0, 1)  k ~ dbin(0.4, N)  for (j in 1:2) { r[j] ~ dgamma(a, j) }",
        lambda rng, eta: rng.poisson(np.exp(eta)),
        {
            "subscript": _CHANGE("r[1 + step(t - k - 0.5)]"),
            "ifelse": _CHANGE("ifelse(t <= k, r[1], r[2])"),
            "switches": _CHANGE("r[1] * step(k - t) + r[2] * (t > k)"),
            "powers": _CHANGE("pow(r[1], step(k - t)) * pow(r[2], 1 - step(k - t))"),
        },
    ),
    "sticks": Likelihood(
        "alpha ~ dgamma(0.5, 0.5)  " + _STICKS,
        lambda rng, eta: rng.integers(1, 5, len(eta)),
        {
            "product": _PRODUCT + each("y[i] ~ dcat(w[])"),
            "remainder": _REMAINDER + each("y[i] ~ dcat(w[])"),
            "counts": _PRODUCT + "  counts[] ~ dmulti(w[], N)",
        },
    ),
}  # fmt: skip


def random_data(rng, likelihood):
    rows, groups = int(rng.integers(12, 40)), int(rng.integers(3, 7))
    x, group = rng.normal(size=(rows, 2)).round(1), rng.permutation(rows) % groups
    y = likelihood.simulate(rng, x @ rng.normal(0, 0.5, 2) + rng.normal(0, 0.5, groups)[group])
    design = {
        "N": rows,
        "T": rows,
        "G": groups,
        "x": x,
        "group": group + 1,
        "dummy": np.eye(groups)[group],
    }
    recoded = {"y": y, "code": y + 1, "counts": [(y == k).sum() for k in range(1, 5)]}
    return design | recoded | {"one": np.ones(rows), "zero": np.zeros(rows)}


def two_spellings(seed, kind, spelling):
    """The plainest text of a random model, one with that spelling of its likelihood, and data."""
    rng, likelihood = np.random.default_rng(seed), LIKELIHOODS[kind]
    tables = [PREDICTORS, EFFECTS] if rng.random() < 0.6 else [PREDICTORS]
    shared = [likelihood.priors, "for (k in 1:2) { b[k] ~ dnorm(0, 0.1) }"]
    shared.append("sd ~ dunif(0, 5)" if EFFECTS in tables else each("eta[i] <- fixed[i]"))
    plain = [next(iter(table.values())) for table in (*tables, likelihood.spellings)]
    other = [
        *(rng.choice(list(table.values())) for table in tables),
        likelihood.spellings[spelling],
    ]
    texts = (
        "model {\n" + "\n".join(rng.permutation([*shared, *own])) + "\n}" for own in (plain, other)
    )
    return *texts, random_data(rng, likelihood)
