"""Moves of whole numbers that keep some sums: a Markov basis (Diaconis and Sturmfels 1998)."""

from __future__ import annotations

import math
import random
from collections import defaultdict
from fractions import Fraction

import numpy as np

from minibugs.structure.pivots import Echelon

Move = dict[int, int]
"""The change at each of some places in a line."""

_TRIES_FOR_EACH_TERM, _MOST_TRIES = 100, 30_000
"""In the search for short moves. They find all those of a table of 6 by 6."""
_MOST_DENOMINATOR = 10_000
"""A slope is read as a fraction with at most this denominator, which undoes rounding error."""


def short_moves(solved: Echelon) -> list[Move]:
    """Changes of the free terms. Every solution is a sum of them away from every other.

    The first are those of one free term. Two moves that cancel at some place give another, which
    is kept if it is no longer. So a single sum gets its pairs, and a table its 2 by 2 swaps, and
    no move depends on a pivot that happens to be at its bound.
    """
    moves = [_of_one_term(solved, k) for k in range(len(solved.free))]
    known, at_place = {frozenset(move) for move in moves}, defaultdict(list)
    for move in moves:
        for place in move:
            at_place[place].append(move)
    rng = random.Random(0)
    for _ in range(min(_TRIES_FOR_EACH_TERM * (len(moves) - 1), _MOST_TRIES)):
        first = rng.choice(moves)
        second = rng.choice(at_place[shared := rng.choice(list(first))])
        new = _cancelling(first, second, shared)
        if 0 < len(new) <= max(len(first), len(second)) and frozenset(new) not in known:
            known.add(frozenset(new))
            moves.append(new)
            for place in new:
                at_place[place].append(new)
    free = {int(place): k for k, place in enumerate(solved.free)}
    found = [{free[place]: n for place, n in move.items() if place in free} for move in moves]
    # Where slopes are fractions, a solution may lie between those that these moves reach.
    return found + [{k: 1} for k in range(len(free)) if found[k][k] > 1]


def _of_one_term(solved: Echelon, k: int) -> Move:
    """The least step of a free term that keeps the pivots whole."""
    rows = np.flatnonzero(solved.slopes[:, k])
    slopes = [Fraction(x).limit_denominator(_MOST_DENOMINATOR) for x in solved.slopes[rows, k]]
    step = math.lcm(*(slope.denominator for slope in slopes))
    pivots = zip(solved.pivots[rows].tolist(), slopes, strict=True)
    return {int(solved.free[k]): step, **{place: int(slope * step) for place, slope in pivots}}


def _cancelling(a: Move, b: Move, shared: int) -> Move:
    changes = {k: a.get(k, 0) * b[shared] - b.get(k, 0) * a[shared] for k in a | b}
    divisor = math.gcd(*changes.values())
    return {place: n // divisor for place, n in changes.items() if n}
