"""CPU seconds of each question to a fit: python tests/benchmarks/after_the_fit.py."""

import time

import numpy as np

import minibugs

MODEL = """model {
    for (i in 1:length(y)) { y[i] ~ dbern(ilogit(a + inprod(x[i, ], b))) }
    for (k in 1:3) { b[k] ~ dnorm(0, 0.01) }
    a ~ dnorm(0, 0.01)
}"""
QUESTIONS = {
    "an expression": lambda fit, x: str(fit.summarise("exp(10 * a)", prob="a > 0")),
    "LOO, WAIC and DIC": lambda fit, x: fit.criteria,
    "100 new rows": lambda fit, x: str(fit.predict({"x": x[:100]})),
    "as many new rows as were fitted": lambda fit, x: fit.predict({"x": x}),
    "replicates": lambda fit, x: fit.predict(),
    "predictive check": lambda fit, x: fit.predictive_check(),
    "prior sensitivity": lambda fit, x: fit.prior_sensitivity(),
    "evidence": lambda fit, x: minibugs.evidence(fit, seed=1),
}


def timed(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def seconds(size):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(size, 3))
    y = rng.binomial(1, 1 / (1 + np.exp(-x @ [0.5, -0.3, 0.1])))
    fit, own = timed(minibugs.run, MODEL, {"x": x, "y": y}, seed=1)
    return [own, *(timed(question, fit, x)[1] for question in QUESTIONS.values())]


if __name__ == "__main__":
    for name, *row in zip(["the fit", *QUESTIONS], seconds(100), seconds(100_000), strict=True):
        print(f"| {name} | {row[0]:.2f} | {row[1]:.2f} |")
