"""Seeded, simulated problems of the kinds that people wait for, written as they write them."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, ndtr


@dataclass
class Case:
    model: str
    data: dict
    monitor: list
    inits: dict = field(default_factory=dict)
    burnin: int = 500
    draws: int = 2000


def choose(rng, chances):
    """A state from 1 for each line of chances."""
    return (rng.random(chances.shape[:-1])[..., None] > chances.cumsum(-1)).sum(-1) + 1


def multilevel_logistic(rng, scale):
    n, groups = int(4000 * scale), int(200 * scale)
    x, group = rng.normal(size=(n, 3)), rng.integers(groups, size=n)
    y = rng.binomial(1, expit(x @ [0.5, -0.3, 0.1] + rng.normal(0.3, 0.8, groups)[group]))
    model = """model {
      for (i in 1:n) {
        y[i] ~ dbern(p[i])
        logit(p[i]) <- a[group[i]] + inprod(x[i, ], b[])
      }
      for (j in 1:J) { a[j] ~ dnorm(mu, tau) }
      for (k in 1:3) { b[k] ~ dnorm(0, 0.01) }
      mu ~ dnorm(0, 0.01)
      tau <- pow(sigma, -2)
      sigma ~ dunif(0, 10)
    }"""
    data = {"n": n, "J": groups, "x": x, "group": group + 1, "y": y}
    return Case(model, data, ["mu", "sigma", "b"], burnin=300, draws=1000)


def clamped_survey(rng, scale):
    n, states = int(2000 * scale), 49
    state, age, school = (rng.integers(k, size=n) for k in (states, 4, 4))
    region, female, before = (
        rng.integers(5, size=states),
        rng.integers(2, size=n),
        rng.normal(0.5, 0.1, states),
    )
    of_state = rng.normal(0, 0.2, 5)[region] + 2 * before + rng.normal(0, 0.15, states)
    logit = (
        -0.8
        - 0.2 * female
        + rng.normal(0, 0.1, 4)[age]
        + rng.normal(0, 0.3, 4)[school]
        + of_state[state]
    )
    model = """model {
      for (i in 1:n) {
        y[i] ~ dbin(p.bound[i], 1)
        p.bound[i] <- max(0, min(1, p[i]))
        logit(p[i]) <- b.0 + b.female * female[i] + b.age[age[i]] + b.school[school[i]] + b.state[state[i]]
      }
      b.0 ~ dnorm(0, 0.0001)
      b.female ~ dnorm(0, 0.0001)
      b.before ~ dnorm(0, 0.0001)
      for (j in 1:4) {
        b.age[j] ~ dnorm(0, tau[1])
        b.school[j] ~ dnorm(0, tau[2])
      }
      for (j in 1:S) { b.state[j] ~ dnorm(b.region[region[j]] + b.before * before[j], tau[3]) }
      for (j in 1:5) { b.region[j] ~ dnorm(0, tau[4]) }
      for (k in 1:4) {
        tau[k] <- pow(sigma[k], -2)
        sigma[k] ~ dunif(0, 100)
      }
    }"""
    data = {
        "n": n,
        "S": states,
        "y": rng.binomial(1, expit(logit)),
        "female": female,
        "before": before,
    }
    data |= {"state": state + 1, "age": age + 1, "school": school + 1, "region": region + 1}
    return Case(model, data, ["b.0", "b.female", "b.before", "sigma"], {"sigma": np.full(4, 0.5)})


def multistate(rng, scale):
    n, occasions = int(500 * scale), 7
    moves = np.array([[0.56, 0.24, 0.2], [0.35, 0.35, 0.3], [0, 0, 1]])
    sights = np.array([[0.7, 0, 0.3], [0, 0.4, 0.6], [0, 0, 1]])
    first, z = rng.integers(occasions - 1, size=n), np.zeros((n, occasions), int)
    for t in range(occasions):
        z[:, t] = np.where(t <= first, rng.integers(1, 3, n), choose(rng, moves[z[:, t - 1] - 1]))
    time = np.arange(occasions)
    y = np.where(
        time == first[:, None], z, np.where(time < first[:, None], 3, choose(rng, sights[z - 1]))
    )
    model = """model {
      for (s in 1:2) {
        phi[s] ~ dunif(0, 1)
        psi[s] ~ dunif(0, 1)
        p[s] ~ dunif(0, 1)
      }
      for (i in 1:n) {
        for (t in f[i]:(T - 1)) {
          ps[1, i, t, 1] <- phi[1] * (1 - psi[1])
          ps[1, i, t, 2] <- phi[1] * psi[1]
          ps[1, i, t, 3] <- 1 - phi[1]
          ps[2, i, t, 1] <- phi[2] * psi[2]
          ps[2, i, t, 2] <- phi[2] * (1 - psi[2])
          ps[2, i, t, 3] <- 1 - phi[2]
          ps[3, i, t, 1] <- 0
          ps[3, i, t, 2] <- 0
          ps[3, i, t, 3] <- 1
          po[1, i, t, 1] <- p[1]
          po[1, i, t, 2] <- 0
          po[1, i, t, 3] <- 1 - p[1]
          po[2, i, t, 1] <- 0
          po[2, i, t, 2] <- p[2]
          po[2, i, t, 3] <- 1 - p[2]
          po[3, i, t, 1] <- 0
          po[3, i, t, 2] <- 0
          po[3, i, t, 3] <- 1
        }
        z[i, f[i]] <- y[i, f[i]]
        for (t in (f[i] + 1):T) {
          z[i, t] ~ dcat(ps[z[i, t - 1], i, t - 1, ])
          y[i, t] ~ dcat(po[z[i, t], i, t - 1, ])
        }
      }
    }"""
    inits = {"z": np.where(time > first[:, None], z, np.nan)}
    return Case(model, {"n": n, "T": occasions, "f": first + 1, "y": y}, ["phi", "psi", "p"], inits)


def jolly_seber(rng, scale):
    n, occasions = int(300 * scale), 7
    time, entry = np.arange(occasions), rng.choice(occasions, (n, 1), p=[0.34, *[0.11] * 6])
    alive = np.cumprod((rng.random((n, occasions)) < 0.7) | (time <= entry), axis=1) * (
        time >= entry
    )
    y = alive * (rng.random((n, occasions)) < 0.5)
    y = np.vstack([y[y.any(axis=1)], np.zeros((n, occasions))])
    model = """model {
      phi ~ dunif(0, 1)
      p ~ dunif(0, 1)
      for (t in 1:T) { gamma[t] ~ dunif(0, 1) }
      for (i in 1:M) {
        z[i, 1] ~ dbern(gamma[1])
        y[i, 1] ~ dbern(z[i, 1] * p)
        for (t in 2:T) {
          q[i, t - 1] <- 1 - z[i, t - 1]
          z[i, t] ~ dbern(phi * z[i, t - 1] + gamma[t] * prod(q[i, 1:(t - 1)]))
          y[i, t] ~ dbern(z[i, t] * p)
        }
        ever[i] <- 1 - equals(sum(z[i, ]), 0)
      }
      Nsuper <- sum(ever[])
    }"""
    data = {"M": len(y), "T": occasions, "y": y}
    return Case(model, data, ["phi", "p", "gamma", "Nsuper"], {"z": np.ones(y.shape)})


def individual_survival(rng, scale):
    n, occasions = int(300 * scale), 10
    time, first = np.arange(occasions), rng.integers(occasions - 1, size=(n, 1))
    weight = rng.normal(size=(n, 1))
    survival = expit(1 + 0.5 * weight + rng.normal(0, 0.5, occasions))
    alive = np.cumprod((rng.random((n, occasions)) < survival) | (time <= first), axis=1) * (
        time >= first
    )
    y = alive * ((rng.random((n, occasions)) < 0.5) | (time == first))
    model = """model {
      for (i in 1:n) {
        z[i, f[i]] <- 1
        for (t in (f[i] + 1):T) {
          logit(phi[i, t - 1]) <- mu + beta * weight[i] + year[t - 1]
          z[i, t] ~ dbern(phi[i, t - 1] * z[i, t - 1])
          y[i, t] ~ dbern(p * z[i, t])
        }
      }
      for (t in 1:(T - 1)) { year[t] ~ dnorm(0, pow(sigma, -2)) }
      mu ~ dnorm(0, 0.1)
      beta ~ dnorm(0, 0.1)
      sigma ~ dunif(0, 5)
      p ~ dunif(0, 1)
    }"""
    data = {"n": n, "T": occasions, "f": first[:, 0] + 1, "weight": weight[:, 0], "y": y}
    return Case(model, data, ["mu", "beta", "sigma", "p"], {"z": np.where(time > first, 1, np.nan)})


def network_meta_analysis(rng, scale):
    studies, treatments = int(40 * scale), 7
    arms, size = rng.choice([2, 2, 3], studies), rng.integers(40, 400, (studies, 3))
    given = np.sort([rng.choice(treatments, 3, replace=False) for _ in range(studies)])
    effect = np.append(0, rng.normal(-0.4, 0.3, treatments - 1))
    events = rng.binomial(
        size,
        expit(
            rng.normal(-1.5, 0.5, (studies, 1)) + effect[given] + rng.normal(0, 0.15, size.shape)
        ),
    )
    used = np.arange(3) < arms[:, None]
    model = """model {
      for (i in 1:ns) {
        w[i, 1] <- 0
        delta[i, 1] <- 0
        mu[i] ~ dnorm(0, 0.0001)
        for (k in 1:na[i]) {
          r[i, k] ~ dbin(p[i, k], n[i, k])
          logit(p[i, k]) <- mu[i] + delta[i, k]
        }
        for (k in 2:na[i]) {
          delta[i, k] ~ dnorm(md[i, k], tau * 2 * (k - 1) / k)
          md[i, k] <- d[t[i, k]] - d[t[i, 1]] + sum(w[i, 1:(k - 1)]) / (k - 1)
          w[i, k] <- delta[i, k] - d[t[i, k]] + d[t[i, 1]]
        }
      }
      d[1] <- 0
      for (k in 2:nt) { d[k] ~ dnorm(0, 0.0001) }
      sd ~ dunif(0, 5)
      tau <- pow(sd, -2)
    }"""
    data = {"ns": studies, "nt": treatments, "na": arms}
    data |= {
        name: np.where(used, x, np.nan)
        for name, x in (("t", given + 1), ("r", events), ("n", size))
    }
    return Case(model, data, [f"d[2:{treatments}]", "sd"], burnin=2000, draws=10000)


def graded_response(rng, scale):
    people, items = int(300 * scale), 8
    trait, cuts = rng.normal(size=(people, 1, 1)), np.sort(rng.normal(0, 1.2, (items, 3)))
    above = expit(rng.lognormal(0.2, 0.3, (items, 1)) * (trait - cuts))
    y = 1 + (rng.random((people, items, 1)) < above).sum(axis=2)
    model = """model {
      for (i in 1:n) {
        theta[i] ~ dnorm(0, 1)
        for (j in 1:J) {
          y[i, j] ~ dcat(prob[i, j, 1:4])
          for (k in 1:3) { logit(P[i, j, k]) <- a[j] * (kappa[j, k] - theta[i]) }
          P[i, j, 4] <- 1
          prob[i, j, 1] <- P[i, j, 1]
          for (k in 2:4) { prob[i, j, k] <- P[i, j, k] - P[i, j, k - 1] }
        }
      }
      for (j in 1:J) {
        a[j] ~ dnorm(1, 0.25) T(0, )
        for (k in 1:3) { raw[j, k] ~ dnorm(0, 0.25) }
        kappa[j, 1:3] <- sort(raw[j, 1:3])
      }
    }"""
    inits = {"raw": np.tile([-1.0, 0, 1], (items, 1))}
    return Case(model, {"n": people, "J": items, "y": y}, ["a", "kappa[1:2,1:3]"], inits, 300, 1000)


def latent_classes(rng, scale):
    people, items = int(1000 * scale), 7
    chances = np.array([[0.15] * items, [0.85, 0.8, 0.75, 0.2, 0.3, 0.2, 0.25], [0.85] * items])
    y = rng.binomial(1, chances[rng.choice(3, people, p=[0.4, 0.35, 0.25])])
    model = """model {
      for (i in 1:n) {
        class[i] ~ dcat(share[])
        for (j in 1:J) { y[i, j] ~ dbern(p[class[i], j]) }
      }
      share[1:3] ~ ddirch(ones[])
      for (c in 1:3) {
        ones[c] <- 1
        for (j in 1:J) { p[c, j] ~ dbeta(1, 1) }
      }
    }"""
    inits = {"p": chances, "class": 1 + np.abs(y[:, None] - chances).sum(axis=2).argmin(axis=1)}
    return Case(model, {"n": people, "J": items, "y": y}, ["share", "p[1:3,1:2]"], inits)


def reinforcement_learning(rng, scale):
    people, trials = int(20 * scale), 100
    rate, greed = expit(rng.normal(-1, 0.5, people)), rng.lognormal(1.2, 0.3, people)
    worth, choices, rewards, rows = np.zeros((people, 2)), [], [], np.arange(people)
    for t in range(trials):
        choices.append(rng.binomial(1, expit(greed * (worth[:, 1] - worth[:, 0]))))
        rewards.append(rng.binomial(1, np.where(choices[-1] == t // 25 % 2, 0.75, 0.25)))
        worth[rows, choices[-1]] += rate * (rewards[-1] - worth[rows, choices[-1]])
    model = """model {
      for (s in 1:S) {
        probit(alpha[s]) <- a[s]
        a[s] ~ dnorm(mu[1], pow(sigma[1], -2))
        beta[s] ~ dlnorm(mu[2], pow(sigma[2], -2))
        for (k in 1:2) { Q[s, 1, k] <- 0 }
        for (t in 1:T) {
          for (k in 1:2) {
            e[s, t, k] <- exp(beta[s] * Q[s, t, k])
            p[s, t, k] <- e[s, t, k] / sum(e[s, t, ])
            Q[s, t + 1, k] <- ifelse(choice[s, t] == k, Q[s, t, k] + alpha[s] * (reward[s, t] - Q[s, t, k]), Q[s, t, k])
          }
          choice[s, t] ~ dcat(p[s, t, ])
        }
      }
      for (k in 1:2) {
        mu[k] ~ dnorm(0, 1)
        sigma[k] ~ dunif(0, 2)
      }
    }"""
    data = {
        "S": people,
        "T": trials,
        "choice": np.transpose(choices) + 1,
        "reward": np.transpose(rewards),
    }
    return Case(model, data, ["mu", "sigma"])


def signal_detection(rng, scale):
    people = int(40 * scale)
    d, c, guessing = (
        rng.normal(1.5, 0.5, people),
        rng.normal(0, 0.3, people),
        rng.random(people) < 0.15,
    )
    hits, alarms = (
        rng.binomial(50, np.where(guessing, 0.5, ndtr(sign * d / 2 - c))) for sign in (1, -1)
    )
    model = """model {
      for (i in 1:n) {
        guesses[i] ~ dbern(share)
        d[i] ~ dnorm(mu.d, tau.d)
        c[i] ~ dnorm(mu.c, tau.c)
        hits[i] ~ dbin(equals(guesses[i], 1) * 0.5 + equals(guesses[i], 0) * phi(d[i] / 2 - c[i]), 50)
        alarms[i] ~ dbin(equals(guesses[i], 1) * 0.5 + equals(guesses[i], 0) * phi(-d[i] / 2 - c[i]), 50)
      }
      share ~ dbeta(1, 1)
      mu.d ~ dnorm(0, 0.001)
      mu.c ~ dnorm(0, 0.001)
      tau.d ~ dgamma(0.001, 0.001)
      tau.c ~ dgamma(0.001, 0.001)
      sd.d <- 1 / sqrt(tau.d)
      sd.c <- 1 / sqrt(tau.c)
    }"""
    data = {"n": people, "hits": hits, "alarms": alarms}
    return Case(
        model,
        data,
        ["share", "mu.d", "mu.c", "sd.d", "sd.c"],
        {"mu.d": 1, "guesses": np.zeros(people)},
        1000,
        5000,
    )


def hidden_markov(rng, scale):
    length, z = int(1000 * scale), [0]
    for _ in range(length - 1):
        z.append(z[-1] if rng.random() < 0.92 else 1 - z[-1])
    model = """model {
      z[1] ~ dcat(ones[])
      for (t in 2:T) { z[t] ~ dcat(P[z[t - 1], ]) }
      for (t in 1:T) { y[t] ~ dnorm(mu[z[t]], tau) }
      for (k in 1:2) {
        ones[k] <- 1
        P[k, 1:2] ~ ddirch(ones[])
      }
      mu[1] ~ dnorm(0, 0.01)
      gap ~ dnorm(0, 0.01) T(0, )
      mu[2] <- mu[1] + gap
      tau ~ dgamma(0.1, 0.1)
    }"""
    data = {"T": length, "y": rng.normal(1.5 * np.array(z))}
    return Case(model, data, ["mu", "tau", "P[1:2,1]"], {"gap": 1})


def variable_selection(rng, scale):
    n, width = int(200 * scale), 20
    x = rng.normal(size=(n, width)) + 0.5 * rng.normal(size=(n, 1))
    model = """model {
      for (i in 1:n) { y[i] ~ dnorm(a + inprod(x[i, ], b[]), tau) }
      for (k in 1:K) {
        included[k] ~ dbern(0.3)
        size[k] ~ dnorm(0, 1)
        b[k] <- included[k] * size[k]
      }
      a ~ dnorm(0, 0.01)
      tau ~ dgamma(0.1, 0.1)
      count <- sum(included[])
    }"""
    data = {"n": n, "K": width, "x": x, "y": rng.normal(1 + x[:, :4] @ [0.8, -0.5, 0.25, 0.15])}
    return Case(model, data, ["a", "tau", "count", "b[1:4]"], burnin=1000, draws=5000)


def random_slopes(rng, scale):
    groups, visits = int(100 * scale), 6
    effects = rng.multivariate_normal([10, 1], [[4, 0.5], [0.5, 0.25]], groups)
    model = """model {
      for (j in 1:J) {
        B[j, 1:2] ~ dmnorm(mu[], Omega[, ])
        for (t in 1:T) { y[j, t] ~ dnorm(B[j, 1] + B[j, 2] * t, pow(sigma, -2)) }
      }
      for (k in 1:2) {
        mu[k] ~ dnorm(0, 0.0001)
        s[k] ~ dunif(0, 100)
        Sigma[k, k] <- s[k] * s[k]
      }
      Sigma[1, 2] <- rho * s[1] * s[2]
      Sigma[2, 1] <- Sigma[1, 2]
      Omega[1:2, 1:2] <- inverse(Sigma[, ])
      rho ~ dunif(-1, 1)
      sigma ~ dunif(0, 100)
    }"""
    y = rng.normal(effects[:, :1] + effects[:, 1:] * np.arange(1, visits + 1), 2)
    return Case(
        model,
        {"J": groups, "T": visits, "y": y},
        ["mu", "s", "rho", "sigma"],
        burnin=1000,
        draws=5000,
    )


def dynamic_occupancy(rng, scale):
    sites, years, visits = int(200 * scale), 8, 3
    z = [rng.binomial(1, 0.5, sites)]
    for _ in range(years - 1):
        z.append(rng.binomial(1, np.where(z[-1], 0.8, 0.15)))
    effort = rng.normal(size=(sites, years, visits))
    y = rng.binomial(1, np.transpose(z)[:, :, None] * expit(-0.5 + 0.7 * effort))
    model = """model {
      for (i in 1:n) {
        z[i, 1] ~ dbern(psi)
        for (t in 2:T) { z[i, t] ~ dbern(z[i, t - 1] * phi[t - 1] + (1 - z[i, t - 1]) * gamma[t - 1]) }
        for (t in 1:T) {
          for (j in 1:J) { y[i, t, j] ~ dbern(z[i, t] * ilogit(a + b * effort[i, t, j])) }
        }
      }
      for (t in 1:(T - 1)) {
        phi[t] ~ dunif(0, 1)
        gamma[t] ~ dunif(0, 1)
      }
      psi ~ dunif(0, 1)
      a ~ dnorm(0, 0.1)
      b ~ dnorm(0, 0.1)
    }"""
    data = {"n": sites, "T": years, "J": visits, "effort": effort, "y": y}
    return Case(model, data, ["psi", "a", "b", "phi", "gamma"], {"z": np.ones((sites, years))})


def growth_curves(rng, scale):
    n, ages = int(30 * scale), np.array([-14, -7, 0, 7, 14])
    y = rng.normal(rng.normal(240, 14, (n, 1)) + rng.normal(6, 0.5, (n, 1)) * ages, 6)
    model = """model {
      for (i in 1:n) {
        for (j in 1:5) { y[i, j] ~ dnorm(size[i] + growth[i] * age[j], tau[3]) }
        size[i] ~ dnorm(mu[1], tau[1])
        growth[i] ~ dnorm(mu[2], tau[2])
      }
      for (k in 1:2) { mu[k] ~ dnorm(0, 1.0E-6) }
      for (k in 1:3) { tau[k] ~ dgamma(0.001, 0.001) }
    }"""
    return Case(model, {"n": n, "age": ages, "y": y}, ["mu", "tau"], burnin=1000, draws=10_000)


CASES = [
    growth_curves,     multilevel_logistic, clamped_survey, multistate, jolly_seber, individual_survival,
    network_meta_analysis, graded_response, latent_classes, reinforcement_learning,
    signal_detection, hidden_markov, variable_selection, random_slopes, dynamic_occupancy,
]  # fmt: skip
