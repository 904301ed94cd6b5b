"""The coefficients of an explicit method and of a stiff one, in a form that serves both.

Stage i takes the rate f at the time t + node[i] h and the point y + sum(point[i, j] K[j]). Then

    explicit:  K[i] = h f
    stiff:     (I - GAMMA h J) K[i] = GAMMA (h f + sum(coupling[i, j] K[j]) + drift[i] h^2 df/dt)

The last stage's point is the new state, so its rate is the first of the next step.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats

STAGES = 7
DEGREE = 4
GAMMA = 0.25


class Tableau(NamedTuple):
    node: Floats
    point: Floats
    error: Floats
    """The weights of the K that estimate a step's error."""
    dense: Floats
    """For each K, the coefficients of s, s^2, ... in its weight at the share s of a step."""
    coupling: Floats
    drift: Floats


def _rows(*rows: Sequence[float], count: int = STAGES) -> Floats:
    """Padded with zeros."""
    table = np.zeros((count, STAGES))
    for line, row in zip(table, rows, strict=False):
        line[: len(row)] = row
    return table


def _dense(terms: Floats) -> Floats:
    """From the multiples of s, s (1 - s), s^2 (1 - s) and s^2 (1 - s)^2."""
    powers = np.array([[1, 0, 0, 0], [1, -1, 0, 0], [0, 1, -1, 0], [0, 1, -2, 1]])
    return np.asarray(terms.T @ powers)


def _dormand_prince() -> Tableau:
    """Order 5(4), from Dormand and Prince (1980), with the dense output of Shampine (1986)."""
    point = _rows(
        [],
        [1 / 5],
        [3 / 40, 9 / 40],
        [44 / 45, -56 / 15, 32 / 9],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    )
    error = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
    quartic = [
        -12715105075 / 11282082432,
        0,
        87487479700 / 32700410799,
        -10690763975 / 1880347072,
        701980252875 / 199316789632,
        -1453857185 / 822651844,
        69997945 / 29380423,
    ]
    whole, (first, *_, last) = point[-1], np.eye(STAGES)
    dense = _dense(np.array([whole, first - whole, 2 * whole - first - last, quartic]))
    node = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
    return Tableau(node, point, error, dense, _rows(), np.zeros(STAGES))


def _rodas() -> Tableau:
    """The L-stable Rosenbrock method RODAS, of order 4(3) (Hairer and Wanner 1996, VI.4)."""
    fifth = [1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895]
    point = _rows(
        [],
        [1.544],
        [0.9466785280815826, 0.2557011698983284],
        [3.314825187068521, 2.896124015972201, 0.9986419139977817],
        fifth,
        [*fifth, 1],
        [*fifth, 1, 1],
    )
    coupling = _rows(
        [],
        [-5.6688],
        [-2.430093356833875, -0.2063599157091915],
        [-0.1073529058151375, -9.594562251023355, -20.47028614809616],
        [7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616],
        [8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136,
         -6.058818238834054],
    )  # fmt: skip
    terms = _rows(
        list(point[-1]),
        [10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823,
         1.025137723295662],
        [-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386,
         -6.594389125716872],
        count=DEGREE,
    )  # fmt: skip
    node = np.array([0, 0.386, 0.21, 0.63, 1, 1, 1])
    drift = np.array([0.25, -0.1043, 0.1035, -0.0362, 0, 0, 0])
    return Tableau(node, point, point[-1] - point[-2], _dense(terms), coupling, drift)


EXPLICIT, STIFF = _dormand_prince(), _rodas()
