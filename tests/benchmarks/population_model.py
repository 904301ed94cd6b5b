"""A long integrated population model: two sexes and four stages, with five sources of data."""

import numpy as np
from field_models import Case
from scipy.special import expit

MODEL = """model {
  # Vital rates, with correlated year effects and a covariate
  for (t in 1:(T - 1)) {
    e[t, 1:3] ~ dmnorm(zero[], Omega[, ])
    for (s in 1:2) {
      logit(s.young[s, t]) <- a.young[s] + b[1] * winter[t] + e[t, 1]
      logit(s.adult[s, t]) <- a.adult[s] + b[2] * winter[t] + e[t, 2]
      logit(p[s, t]) <- a.seen[s] + e.seen[t]
    }
    log(fecundity[t]) <- a.brood + b[3] * (pairs[t] - 100) / 50 + e[t, 3]
    logit(recruits[t]) <- a.recruit + e.recruit[t]
    log(arrivals[t]) <- a.arrive + e.arrive[t]
    logit(found[t]) <- a.found + b[4] * (t - T / 2) / T
    e.seen[t] ~ dnorm(0, pow(sd.seen, -2))
    e.recruit[t] ~ dnorm(0, pow(sd.recruit, -2))
    e.arrive[t] ~ dnorm(0, pow(sd.arrive, -2))
  }
  for (s in 1:2) {
    mean.young[s] ~ dunif(0, 1)
    mean.adult[s] ~ dunif(0, 1)
    mean.seen[s] ~ dunif(0, 1)
    a.young[s] <- logit(mean.young[s])
    a.adult[s] <- logit(mean.adult[s])
    a.seen[s] <- logit(mean.seen[s])
  }
  for (k in 1:4) { b[k] ~ dnorm(0, 1) }
  a.brood ~ dnorm(0, 0.5)
  a.recruit ~ dnorm(0, 0.5)
  a.arrive ~ dnorm(1, 1)
  a.found ~ dnorm(0, 0.5)
  share ~ dbeta(10, 10)
  sd.seen ~ dunif(0, 2)
  sd.recruit ~ dunif(0, 2)
  sd.arrive ~ dunif(0, 1)
  sd.count ~ dunif(0.02, 1)
  Omega[1:3, 1:3] ~ dwish(R[, ], 4)
  Sigma[1:3, 1:3] <- inverse(Omega[, ])

  # Yearlings, floaters, new breeders and old breeders
  for (s in 1:2) {
    yearlings[s, 1] ~ dpois(40)
    floaters[s, 1] ~ dpois(15)
    new[s, 1] ~ dpois(25)
    old[s, 1] ~ dpois(70)
    immigrants[s, 1] ~ dpois(3)
    for (t in 1:(T - 1)) {
      yearlings[s, t + 1] ~ dbin(s.young[s, t], fledged[s, t])
      waiting[s, t] ~ dbin(s.adult[s, t], yearlings[s, t] + floaters[s, t])
      new[s, t + 1] ~ dbin(recruits[t], waiting[s, t])
      floaters[s, t + 1] <- waiting[s, t] - new[s, t + 1]
      old[s, t + 1] ~ dbin(s.adult[s, t], breeders[s, t])
      immigrants[s, t + 1] ~ dpois(arrivals[t])
    }
    for (t in 1:T) {
      breeders[s, t] <- new[s, t] + old[s, t] + immigrants[s, t]
      total[s, t] <- breeders[s, t] + yearlings[s, t] + floaters[s, t]
    }
  }
  for (t in 1:(T - 1)) {
    fledged[1, t] ~ dpois(share * fecundity[t] * pairs[t])
    fledged[2, t] ~ dpois((1 - share) * fecundity[t] * pairs[t])
  }

  # Counts of nests, of singing males and of flocks
  for (t in 1:T) {
    pairs[t] <- breeders[1, t]
    nests[t] ~ dpois(pairs[t])
    singing[t] ~ dlnorm(log(breeders[2, t] + 1), pow(sd.count, -2))
    flocks[t] ~ dpois(yearlings[1, t] + yearlings[2, t] + floaters[1, t] + floaters[2, t])
  }

  # Broods
  for (t in 1:(T - 1)) {
    chicks[t] ~ dpois(broods[t] * fecundity[t])
    daughters[t] ~ dbin(share, chicks[t])
    settled[t] ~ dbin(recruits[t], followed[t])
  }

  # Live recaptures, as m-arrays for birds marked as young and as adults
  for (s in 1:2) {
    for (t in 1:(T - 1)) {
      m.young[s, t, 1:T] ~ dmulti(q.young[s, t, ], released)
      m.adult[s, t, 1:T] ~ dmulti(q.adult[s, t, ], released)
      missed[s, t] <- 1 - p[s, t]
      q.young[s, t, t] <- s.young[s, t] * p[s, t]
      q.adult[s, t, t] <- s.adult[s, t] * p[s, t]
      for (j in (t + 1):(T - 1)) {
        unseen[s, t, j] <- prod(missed[s, t:(j - 1)]) * p[s, j]
        q.young[s, t, j] <- s.young[s, t] * prod(s.adult[s, (t + 1):j]) * unseen[s, t, j]
        q.adult[s, t, j] <- prod(s.adult[s, t:j]) * unseen[s, t, j]
      }
      for (j in 1:(t - 1)) {
        q.young[s, t, j] <- 0
        q.adult[s, t, j] <- 0
      }
      q.young[s, t, T] <- 1 - sum(q.young[s, t, 1:(T - 1)])
      q.adult[s, t, T] <- 1 - sum(q.adult[s, t, 1:(T - 1)])
    }
  }

  # Dead recoveries of other adult females
  for (t in 1:(T - 1)) {
    m.dead[t, 1:T] ~ dmulti(q.dead[t, ], released)
    q.dead[t, t] <- (1 - s.adult[1, t]) * found[t]
    for (j in (t + 1):(T - 1)) {
      q.dead[t, j] <- prod(s.adult[1, t:(j - 1)]) * (1 - s.adult[1, j]) * found[j]
    }
    for (j in 1:(t - 1)) { q.dead[t, j] <- 0 }
    q.dead[t, T] <- 1 - sum(q.dead[t, 1:(T - 1)])
  }

  # Growth, and its correlation with survival
  for (t in 1:(T - 1)) {
    lambda[t] <- sum(total[, t + 1]) / sum(total[, t])
    log.lambda[t] <- log(lambda[t])
    immigration[t] <- immigrants[1, t + 1] / pairs[t]
    product[t] <- (lambda[t] - mean(lambda[])) * (s.adult[1, t] - mean(s.adult[1, ]))
  }
  growth <- exp(mean(log.lambda[]))
  correlation <- sum(product[]) / ((T - 2) * sd(lambda[]) * sd(s.adult[1, ]))
  declined <- step(pairs[1] - pairs[T])

  # Freeman and Tukey's checks of fit
  for (t in 1:T) {
    nests.new[t] ~ dpois(pairs[t])
    gap.nests[t] <- pow(sqrt(nests[t]) - sqrt(pairs[t]), 2)
    gap.nests.new[t] <- pow(sqrt(nests.new[t]) - sqrt(pairs[t]), 2)
  }
  for (t in 1:(T - 1)) {
    chicks.new[t] ~ dpois(broods[t] * fecundity[t])
    gap.chicks[t] <- pow(sqrt(chicks[t]) - sqrt(broods[t] * fecundity[t]), 2)
    gap.chicks.new[t] <- pow(sqrt(chicks.new[t]) - sqrt(broods[t] * fecundity[t]), 2)
    for (s in 1:2) {
      m.new[s, t, 1:T] ~ dmulti(q.adult[s, t, ], released)
      for (j in 1:T) {
        expected[s, t, j] <- q.adult[s, t, j] * released
        gap.m[s, t, j] <- pow(sqrt(m.adult[s, t, j]) - sqrt(expected[s, t, j]), 2)
        gap.m.new[s, t, j] <- pow(sqrt(m.new[s, t, j]) - sqrt(expected[s, t, j]), 2)
      }
    }
  }
  fit[1] <- step(sum(gap.nests.new[]) - sum(gap.nests[]))
  fit[2] <- step(sum(gap.chicks.new[]) - sum(gap.chicks[]))
  fit[3] <- step(sum(gap.m.new[, , ]) - sum(gap.m[, , ]))
}"""


def m_array(rng, released, first, later, leaves):
    """`first` and `later` are each year's chances of going on unseen, and `leaves` of a record."""
    years = len(first)
    chances = np.zeros((years, years + 1))
    for t in range(years):
        reached = np.cumprod([1, first[t], *later[t + 1 :]])[:-1]
        chances[t, t:years] = reached * np.r_[leaves[0][t], leaves[1][t + 1 :]]
    chances[:, -1] = 1 - chances.sum(axis=1)
    return rng.multinomial(released, chances)


def long_population_model(rng, scale):
    years, released = int(20 * scale), 60
    young, adult = expit(rng.normal([[-0.6], [0.85]], 0.2, (2, years - 1)))
    fecundity = rng.lognormal(0.65, 0.1, years - 1)
    breeders, others = np.full((2, years), 98), np.full((2, years), 55)
    for t in range(years - 1):
        waiting = rng.binomial(others[:, t], adult[t])
        new = rng.binomial(waiting, 0.65)
        breeders[:, t + 1] = new + rng.binomial(breeders[:, t], adult[t]) + rng.poisson(3, 2)
        yearlings = rng.poisson(young[t] * fecundity[t] * breeders[0, t] / 2, 2)
        others[:, t + 1] = waiting - new + yearlings
    chicks, dead = rng.poisson(30 * fecundity), 0.2 * (1 - adult)
    data = {
        "T": years,
        "released": released,
        "zero": np.zeros(3),
        "R": 0.1 * np.eye(3),
        "winter": rng.normal(size=years - 1),
        "nests": rng.poisson(breeders[0]),
        "singing": rng.lognormal(np.log(breeders[1] + 1), 0.1),
        "flocks": rng.poisson(others.sum(axis=0)),
        "broods": np.full(years - 1, 30),
        "chicks": chicks,
        "daughters": rng.binomial(chicks, 0.5),
        "followed": np.full(years - 1, 15),
        "settled": rng.binomial(15, 0.65, years - 1),
        "m.dead": m_array(rng, released, adult, adult, (dead, dead)),
    }
    for name, first in (("m.young", young), ("m.adult", adult)):
        seen = first / 2, adult / 2
        data[name] = [m_array(rng, released, *seen, seen) for _ in range(2)]
    return Case(MODEL, data, ["mean.young", "mean.adult", "a.brood", "growth", "fit"])
