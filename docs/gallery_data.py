"""Simulates the data of the gallery's models: python docs/gallery_data.py."""

from __future__ import annotations

from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from numpy.random import Generator
from scipy import stats
from scipy.special import expit

FOLDER = Path(__file__).parents[1] / "models" / "gallery"
Columns = dict[str, Any]


def drug(rng: Generator) -> Columns:
    hours = np.array([0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 12, 15, 18, 21, 24])
    level = 100 * 1.2 / (20 * (1.2 - 0.18)) * (np.exp(-0.18 * hours) - np.exp(-1.2 * hours))
    return {"hours": hours, "measured": rng.lognormal(np.log(level), 0.12)}


def owls(rng: Generator) -> Columns:
    altitude, visits = rng.integers(100, 1200, 90), rng.integers(3, 7, 90)
    occupied = rng.binomial(1, expit(0.5 - 1.5 * (altitude - 600) / 300))
    return {"altitude": altitude, "visits": visits, "heard": rng.binomial(visits, 0.4 * occupied)}


def trials(rng: Generator) -> Columns:
    names = ["Aarhus", "Bergen", "Cork", "Dakar", "Evora", "Fukuoka", "Graz", "Hobart", "Izmir"]
    size, baseline = rng.integers(40, 600, 9), rng.normal(-1.2, 0.4, 9)
    return {
        "trial": names,
        "control.events": rng.binomial(size, expit(baseline)),
        "control.size": size,
        "treated.events": rng.binomial(size, expit(baseline + rng.normal(-0.5, 0.3, 9))),
        "treated.size": size,
    }


def bearings(rng: Generator) -> Columns:
    life = np.round(40 * rng.weibull(2.2, 30), 1)
    return {"life": np.where(life < 45, life, np.nan), "ran": np.where(life < 45, 0, 45)}


def league(rng: Generator) -> Columns:
    teams = np.array(
        [
            f"{start}{end}"
            for start in ("Ash", "Elm", "Oak", "Thorn")
            for end in ("by", "ford", "wick")
        ]
    )
    home, away = np.array(list(permutations(range(len(teams)), 2))).T
    attack, defence = rng.normal(0, 0.3, (2, len(teams)))
    return {
        "home": teams[home],
        "away": teams[away],
        "home.goals": rng.poisson(np.exp(0.1 + 0.3 + attack[home] - defence[away])),
        "away.goals": rng.poisson(np.exp(0.1 + attack[away] - defence[home])),
    }


def returns(rng: Generator) -> Columns:
    h = [rng.normal(0, 0.35 / np.sqrt(1 - 0.95**2))]
    while len(h) < 250:
        h.append(rng.normal(0.95 * h[-1], 0.35))
    return {"day": np.arange(1, 251), "change": rng.normal(0, np.exp(np.array(h) / 2))}


def exam(rng: Generator) -> Columns:
    topics = np.array(
        ["angles", "areas", "decimals", "equations", "fractions", "graphs", "primes", "ratios"]
    )
    pupil, question = np.indices((60, len(topics))).reshape(2, -1)
    ability, difficulty = rng.normal(0, 1.2, 60), rng.permutation(np.linspace(-2, 2, len(topics)))
    right = rng.binomial(1, expit(ability[pupil] - difficulty[question]))
    return {"pupil": pupil + 1, "question": topics[question], "right": right}


def floods(rng: Generator) -> Columns:
    flow = stats.genextreme.rvs(-0.1, 300, 80, size=60, random_state=rng)
    return {"flow": flow.round()}


def crashes(rng: Generator) -> Columns:
    month = np.arange(1, 73)
    return {"month": month, "crashes": rng.poisson(np.where(month <= 38, 5, 2.5))}


def galaxies(rng: Generator) -> Columns:
    speed = rng.normal(2.2, 0.2, 50)
    speed_error, mass_error = rng.uniform(0.02, 0.06, 50), rng.uniform(0.05, 0.15, 50)
    return {
        "speed": rng.normal(speed, speed_error),
        "speed.error": speed_error,
        "mass": rng.normal(10 + 3.8 * (speed - 2), np.hypot(0.15, mass_error)),
        "mass.error": mass_error,
    }


if __name__ == "__main__":
    models = drug, owls, trials, bearings, league, returns, exam, floods, crashes, galaxies
    for seed, model in enumerate(models):
        table = pandas.DataFrame(model(np.random.default_rng(seed))).round(3)
        table.to_csv(FOLDER / f"{model.__name__}.csv", index=False, na_rep="NA", float_format="%g")
