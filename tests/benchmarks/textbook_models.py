"""Seeded, simulated problems of kinds that textbooks teach, written as they write them."""

import numpy as np
from field_models import Case, choose
from scipy.special import expit, softmax


def disease_map(rng, scale):
    side = round(10 * scale**0.5)
    row, column = np.divmod(np.arange(side * side), side)
    W = 1.0 * (abs(row[:, None] - row) + abs(column[:, None] - column) == 1)
    n, D = len(W), np.diag(W.sum(axis=1))
    u = rng.multivariate_normal(np.zeros(n), np.linalg.inv(4 * (D - 0.95 * W)))
    E, x = rng.uniform(3, 30, n), rng.normal(size=n)
    model = """model {
      for (i in 1:n) {
        y[i] ~ dpois(mu[i])
        log(mu[i]) <- log(E[i]) + a + b * x[i] + u[i] + v[i]
        v[i] ~ dnorm(0, tau.v)
      }
      u[1:n] ~ dmnorm(rep(0, n), tau.u * (D - rho * W))
      a ~ dnorm(0, 0.001)
      b ~ dnorm(0, 0.001)
      rho ~ dunif(0, 1)
      tau.u ~ dgamma(1, 0.1)
      tau.v ~ dgamma(1, 0.1)
    }"""
    y = rng.poisson(E * np.exp(0.3 * x + u + rng.normal(0, 0.2, n)))
    data = {"n": n, "W": W, "D": D, "E": E, "x": x, "y": y}
    return Case(model, data, ["b", "rho", "tau.u", "tau.v"])


def stochastic_volatility(rng, scale):
    h = np.zeros(int(1000 * scale))
    for t in range(1, len(h)):
        h[t] = 0.95 * h[t - 1] + rng.normal(0, 0.25)
    model = """model {
      h[1] ~ dnorm(mu, tau * (1 - phi^2))
      for (t in 2:n) { h[t] ~ dnorm(mu + phi * (h[t - 1] - mu), tau) }
      for (t in 1:n) { y[t] ~ dnorm(0, exp(-h[t])) }
      mu ~ dnorm(0, 0.1)
      phi.star ~ dbeta(20, 1.5)
      phi <- 2 * phi.star - 1
      tau ~ dgamma(2.5, 0.025)
    }"""
    return Case(model, {"n": len(h), "y": rng.normal(0, np.exp(h / 2))}, ["mu", "phi", "tau"])


def frailty(rng, scale):
    n, centres = int(600 * scale), int(40 * scale)
    centre, treated, age = (
        rng.integers(centres, size=n),
        rng.integers(2, size=n),
        rng.normal(60, 9, n),
    )
    rate = rng.gamma(3, 1 / 3, centres)[centre] * np.exp(-5 - 0.5 * treated + 0.03 * age)
    t, end = (rng.exponential(size=n) / rate) ** (1 / 1.3), rng.uniform(5, 25, n)
    model = """model {
      for (i in 1:n) {
        censored[i] ~ dinterval(t[i], end[i])
        t[i] ~ dweib(shape, w[centre[i]] * exp(b[1] + b[2] * treated[i] + b[3] * age[i]))
      }
      for (j in 1:J) { w[j] ~ dgamma(psi, psi) }
      for (k in 1:3) { b[k] ~ dnorm(0, 0.001) }
      shape ~ dunif(0, 10)
      psi ~ dgamma(0.01, 0.01)
    }"""
    data = {"n": n, "J": centres, "centre": centre + 1, "treated": treated, "age": age, "end": end}
    data |= {"censored": t > end, "t": np.where(t > end, np.nan, t)}
    inits = {"t": np.where(t > end, end + 1, np.nan), "shape": 1}
    return Case(model, data, ["b", "shape", "psi"], inits)


def zero_inflated(rng, scale):
    n, sites = int(800 * scale), int(40 * scale)
    site, x = rng.integers(sites, size=n), rng.normal(size=n)
    mean = np.exp(1.2 + 0.5 * x + rng.normal(0, 0.5, sites)[site])
    y = rng.negative_binomial(2, 2 / (2 + mean)) * rng.binomial(1, expit(0.8 - 0.6 * x))
    model = """model {
      for (i in 1:n) {
        z[i] ~ dbern(ilogit(g[1] + g[2] * x[i]))
        log(mu[i]) <- b[1] + b[2] * x[i] + a[site[i]]
        y[i] ~ dnegbin(size / (size + z[i] * mu[i] + 0.00001), size)
      }
      for (j in 1:J) { a[j] ~ dnorm(0, 1 / sigma^2) }
      for (k in 1:2) {
        b[k] ~ dnorm(0, 0.01)
        g[k] ~ dnorm(0, 0.1)
      }
      sigma ~ dt(0, 1, 1) T(0, )
      size ~ dunif(0.001, 20)
    }"""
    data = {"n": n, "J": sites, "site": site + 1, "x": x, "y": y}
    return Case(model, data, ["b", "g", "sigma", "size"], {"z": np.ones(n)})


def pharmacokinetics(rng, scale):
    n, hour = int(30 * scale), np.array([0.25, 0.5, 1, 2, 4, 6, 9, 12, 24])
    ka, clearance, volume = np.exp(rng.normal([0.3, 1, 3.4], [0.5, 0.3, 0.2], (n, 3))).T[:, :, None]
    ke = clearance / volume
    mean = 320 * ka / (volume * (ka - ke)) * (np.exp(-ke * hour) - np.exp(-ka * hour))
    model = """model {
      for (i in 1:n) {
        theta[i, 1:3] ~ dmnorm(mu[], Omega[, ])
        ka[i] <- exp(theta[i, 1])
        V[i] <- exp(theta[i, 3])
        ke[i] <- exp(theta[i, 2]) / V[i]
        for (j in 1:9) {
          m[i, j] <- 320 * ka[i] / (V[i] * (ka[i] - ke[i])) * (exp(-ke[i] * hour[j]) - exp(-ka[i] * hour[j]))
          y[i, j] ~ dlnorm(log(m[i, j]), tau)
        }
      }
      mu[1] ~ dnorm(0, 1)
      mu[2] ~ dnorm(1, 0.1)
      mu[3] ~ dnorm(3.5, 4)
      Omega[1:3, 1:3] ~ dwish(R[, ], 4)
      tau ~ dgamma(0.001, 0.001)
    }"""
    data = {"n": n, "hour": hour, "R": 0.2 * np.eye(3), "y": rng.lognormal(np.log(mean), 0.15)}
    return Case(model, data, ["mu", "tau"])


def topics(rng, scale):
    documents, length, words = int(40 * scale), 60, 30
    phi, theta = rng.dirichlet(np.full(words, 0.3), 3), rng.dirichlet(np.full(3, 0.5), documents)
    z = choose(rng, np.repeat(theta[:, None], length, axis=1))
    model = """model {
      for (k in 1:3) { phi[k, 1:V] ~ ddirch(rep(0.5, V)) }
      for (d in 1:D) {
        theta[d, 1:3] ~ ddirch(c(0.5, 0.5, 0.5))
        for (i in 1:L) {
          z[d, i] ~ dcat(theta[d, ])
          w[d, i] ~ dcat(phi[z[d, i], ])
        }
      }
      for (d in 1:3) { purity[d] <- max(theta[d, ]) }
    }"""
    return Case(
        model, {"D": documents, "L": length, "V": words, "w": choose(rng, phi[z - 1])}, ["purity"]
    )


def age_period_cohort(rng, scale):
    ages, periods = 12, int(15 * scale)
    age, period = np.divmod(np.arange(ages * periods), periods)
    cohort, years = ages - 1 - age + period, rng.uniform(5e4, 2e5, len(age))
    y = rng.poisson(
        years
        * np.exp(
            -10 + 0.5 * age - 0.015 * age**2 + 0.1 * np.sin(period / 3) + 0.2 * np.cos(cohort / 5)
        )
    )
    walk = """for (j in 1:2) {{ {0}[j] ~ dnorm(0, 0.01) }}
      for (j in 3:{1}) {{ {0}[j] ~ dnorm(2 * {0}[j - 1] - {0}[j - 2], pow(sigma[{2}], -2)) }}
      """
    model = f"""model {{
      for (i in 1:n) {{ y[i] ~ dpois(years[i] * exp(-8 + a[age[i]] + p[period[i]] + k[cohort[i]])) }}
      {walk.format("a", "A", 1)}{walk.format("p", "P", 2)}{walk.format("k", "K", 3)}
      for (j in 1:3) {{ sigma[j] ~ dunif(0, 1) }}
    }}"""
    data = {"n": len(y), "A": ages, "P": periods, "K": ages + periods - 1, "y": y, "years": years}
    data |= {"age": age + 1, "period": period + 1, "cohort": cohort + 1}
    return Case(model, data, ["sigma"], {name: np.zeros(data[name.upper()]) for name in "apk"})


def measurement_error(rng, scale):
    n = int(800 * scale)
    z = rng.normal(size=n)
    x = rng.normal(1 + 0.5 * z)
    model = """model {
      for (i in 1:n) {
        x[i] ~ dnorm(a[1] + a[2] * z[i], tau.x)
        for (j in 1:2) { w[i, j] ~ dnorm(x[i], tau.w) }
        y[i] ~ dbern(ilogit(b[1] + b[2] * x[i] + b[3] * z[i]))
      }
      for (k in 1:2) { a[k] ~ dnorm(0, 0.001) }
      for (k in 1:3) { b[k] ~ dnorm(0, 0.001) }
      tau.x ~ dgamma(0.01, 0.01)
      tau.w ~ dgamma(0.01, 0.01)
    }"""
    w = rng.normal(x[:, None], 0.9, (n, 2))
    w[n // 4 :, 1] = np.nan
    data = {"n": n, "z": z, "w": w, "y": rng.binomial(1, expit(x - 1 - 0.5 * z))}
    return Case(model, data, ["b", "tau.x", "tau.w"])


def mixed_logit(rng, scale):
    people, tasks = int(100 * scale), 10
    x, taste = rng.normal(size=(people, tasks, 3, 3)), rng.normal([1, -1, 0.5], 0.7, (people, 3))
    model = """model {
      for (i in 1:n) {
        b[i, 1:3] ~ dmnorm(mu[], Omega[, ])
        for (t in 1:T) {
          for (j in 1:3) { e[i, t, j] <- exp(inprod(x[i, t, j, ], b[i, ])) }
          for (j in 1:3) { p[i, t, j] <- e[i, t, j] / sum(e[i, t, ]) }
          y[i, t] ~ dcat(p[i, t, ])
        }
      }
      for (k in 1:3) { mu[k] ~ dnorm(0, 0.01) }
      Omega[1:3, 1:3] ~ dwish(R[, ], 5)
      Sigma <- inverse(Omega)
    }"""
    y = choose(rng, softmax(np.einsum("itjk,ik->itj", x, taste), axis=2))
    return Case(model, {"n": people, "T": tasks, "x": x, "y": y, "R": np.eye(3)}, ["mu", "Sigma"])


def epidemic(rng, scale):
    people, cases = int(5000 * scale), [20]
    for _ in range(24):
        cases.append(rng.binomial(people - sum(cases), 1 - np.exp(-1.35 * cases[-1] / people)))
    model = """model {
      I[1] <- 20
      S[1] <- N - 20
      for (t in 2:25) {
        I[t] ~ dbin(1 - exp(-R0 * I[t - 1] / N), S[t - 1])
        S[t] <- S[t - 1] - I[t]
        y[t] ~ dbin(reported, I[t])
      }
      R0 ~ dunif(0, 5)
      reported ~ dbeta(4, 6)
    }"""
    y = rng.binomial(cases, 0.4)
    return Case(
        model, {"N": people, "y": y}, ["R0", "reported"], {"I": np.append(np.nan, 2 * y[1:] + 1)}
    )


def horseshoe(rng, scale):
    n, p = int(150 * scale), 60
    x = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    model = """model {
      for (i in 1:n) { y[i] ~ dnorm(a + inprod(x[i, ], b[]), tau) }
      for (j in 1:p) {
        b[j] ~ dnorm(0, 1 / (local[j] * global)^2)
        local[j] ~ dt(0, 1, 1) T(0, )
      }
      global ~ dt(0, 1, 1) T(0, )
      a ~ dnorm(0, 0.001)
      tau ~ dgamma(0.001, 0.001)
    }"""
    y = rng.normal(x[:, :4] @ [2, -1.5, 1, 0.4])
    return Case(model, {"n": n, "p": p, "x": x, "y": y}, ["b", "global", "tau"])


def growth_mixture(rng, scale):
    n, time = int(300 * scale), np.arange(5)
    z = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    b = rng.normal(np.array([[10, 0], [14, 1.5], [19, -1.5]])[z], [1.2, 0.3])
    model = """model {
      for (i in 1:n) {
        z[i] ~ dcat(w[])
        b[i, 1:2] ~ dmnorm(mu[z[i], ], Omega[, ])
        for (t in 1:5) { y[i, t] ~ dnorm(b[i, 1] + b[i, 2] * (t - 1), tau) }
      }
      for (k in 1:3) {
        raw[k] ~ dnorm(15, 0.01)
        mu[k, 2] ~ dnorm(0, 0.01)
      }
      mu[1:3, 1] <- sort(raw)
      w[1:3] ~ ddirch(c(2, 2, 2))
      Omega[1:2, 1:2] ~ dwish(R[, ], 3)
      tau ~ dgamma(0.001, 0.001)
    }"""
    data = {"n": n, "y": rng.normal(b[:, :1] + b[:, 1:] * time), "R": np.eye(2)}
    return Case(model, data, ["mu", "w", "tau"], {"raw": [10, 15, 20]})


def multivariate_probit(rng, scale):
    n = int(300 * scale)
    x = rng.normal(size=n)
    z = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], n) + x[:, None] * [0.7, -0.4]
    model = """model {
      for (i in 1:n) {
        for (j in 1:2) { m[i, j] <- b[j, 1] + b[j, 2] * x[i] }
        z[i, 1] ~ dnorm(m[i, 1], 1)
        z[i, 2] ~ dnorm(m[i, 2] + rho * (z[i, 1] - m[i, 1]), 1 / (1 - rho^2))
        for (j in 1:2) { y[i, j] ~ dinterval(z[i, j], 0) }
      }
      for (j in 1:2) { for (k in 1:2) { b[j, k] ~ dnorm(0, 0.1) } }
      rho ~ dunif(-1, 1)
    }"""
    return Case(model, {"n": n, "x": x, "y": z > 0}, ["b", "rho"], {"z": (z > 0) - 0.5})


def cox_regression(rng, scale):
    n = int(150 * scale)
    x = rng.normal(size=(n, 2))
    t, end = rng.exponential(np.exp(-x @ [0.6, -0.4])), rng.exponential(3, n)
    seen, events = np.minimum(t, end), np.sort(t[t < end])
    model = """model {
      for (j in 1:T) {
        for (i in 1:n) { dN[i, j] ~ dpois(Y[i, j] * exp(inprod(x[i, ], b[])) * dL0[j]) }
        dL0[j] ~ dgamma(0.001 * 0.1 * gap[j], 0.001)
      }
      for (k in 1:2) { b[k] ~ dnorm(0, 1.0E-6) }
    }"""
    data = {"n": n, "T": len(events), "x": x, "gap": np.diff(events, prepend=0)}
    data |= {"Y": seen[:, None] >= events, "dN": seen[:, None] == events}
    return Case(model, data, ["b"], {"dL0": np.ones(len(events))})


CASES = [
    disease_map, stochastic_volatility, frailty, zero_inflated, pharmacokinetics, topics,
    age_period_cohort, measurement_error, mixed_logit, epidemic, horseshoe, growth_mixture,
    multivariate_probit, cox_regression,
]  # fmt: skip
