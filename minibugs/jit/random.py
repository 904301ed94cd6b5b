"""Random variates. The bits are those of NumPy's SFC64, computed in line from its four words."""

from __future__ import annotations

import math
from functools import cache

from minibugs.jit.control import function, give, leave, loop, repeat, when
from minibugs.jit.maths import exp, floor, log, sqrt
from minibugs.jit.values import INT, REAL, Array, Value, Var, constant_array, minimum, select

_LAYERS = 256
"""Of the ziggurat, so that one random byte chooses a layer."""
_TAIL_START = 3.6541528853610088
"""Where the base layer of a 256-layer ziggurat for the normal density ends."""
_DIRECT = 24
"""Counts with a smaller mean, or fewer trials, are drawn one event at a time."""


def bits(state: Array) -> Value:
    a, b, c, counter = (state[k] for k in range(4))
    result = a + b + counter
    state[0], state[1] = b ^ (b >> 11), c + (c << 3)
    state[2], state[3] = ((c << 24) | (c >> 40)) + result, counter + 1
    return result


def _fraction(word: Value) -> Value:
    return ((word >> 12).to(REAL) + 0.5) * 2.0**-52


def uniform(state: Array) -> Value:
    """Strictly between 0 and 1."""
    return _fraction(bits(state))


def below(state: Array, count: Value) -> Value:
    """An integer from 0 to count - 1."""
    return (uniform(state) * count.to(REAL)).to(INT)


@cache
def _ziggurat_edges() -> list[float]:
    height = math.exp(-0.5 * _TAIL_START**2)
    area = _TAIL_START * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL_START / math.sqrt(2))
    edges = [area / height, _TAIL_START]
    while len(edges) < _LAYERS:
        edges.append(math.sqrt(-2 * math.log(area / edges[-1] + math.exp(-0.5 * edges[-1] ** 2))))
    return [*edges, 0.0]


@function
def normal(state: Array) -> None:
    """Marsaglia and Tsang's ziggurat."""
    edges = constant_array("ziggurat", _ziggurat_edges())
    word = bits(state)
    layer = word & (_LAYERS - 1)
    x = (2 * _fraction(word) - 1) * edges[layer]
    with when(abs(x) < edges[layer + 1]):
        give(x)
    give(_normal_edge(state, x, layer))


@function
def _normal_edge(state: Array, x: Value, layer: Value) -> Value:
    edges = constant_array("ziggurat", _ziggurat_edges())
    with when(layer.equals(0)), repeat():
        beyond = log(uniform(state)) * (-1 / _TAIL_START)
        with when(-2 * log(uniform(state)) > beyond * beyond):
            give(select(x < 0.0, -1.0, 1.0) * (_TAIL_START + beyond))
    low, high = (exp(0.5 * (x * x - edges[k] * edges[k])) for k in (layer, layer + 1))
    with when(low + uniform(state) * (high - low) < 1.0):
        give(x)
    return normal(state)


@function
def _gamma_from_one(state: Array, shape: Value) -> None:
    """Marsaglia and Tsang's method, for a shape of 1 or more."""
    with when(~(shape < math.inf)):
        give(shape)
    d = shape - 1 / 3
    c = 1 / sqrt(9 * d)
    with repeat():
        x, u = normal(state), uniform(state)
        root = 1 + c * x
        v = root * root * root
        with when(root > 0.0):
            with when(u < 1 - 0.0331 * (x * x) * (x * x)):
                give(d * v)
            with when(log(u) < 0.5 * x * x + d * (1 - v + log(v))):
                give(d * v)


@function
def gamma(state: Array, shape: Value) -> Value:
    with when(shape >= 1.0):
        give(_gamma_from_one(state, shape))
    return exp(log_gamma(state, shape))


@function
def log_gamma(state: Array, shape: Value) -> Value:
    """The log of a gamma variate, which does not underflow however small the shape."""
    with when(shape >= 1.0):
        give(log(_gamma_from_one(state, shape)))
    with when(~(shape >= 0.0)):
        give(math.nan)
    return log(_gamma_from_one(state, shape + 1)) + log(uniform(state)) / shape


@function
def binomial(state: Array, p: Value, n: Value) -> Value:
    """Halves the trials at their median uniform, which is beta, until few are left."""
    with when(~((p >= 0.0) & (p <= 1.0) & (n >= 0.0) & (n < math.inf))):
        give(math.nan)
    count, chance, trials = Var(0.0), Var(p), Var(floor(n + 0.5))
    with repeat():
        leave(trials.now <= float(_DIRECT))
        rank = floor(trials.now / 2) + 1
        below = gamma(state, rank)
        median = below / (below + gamma(state, trials.now - rank + 1))
        passed = median < chance.now
        count.now += select(passed, rank, 0.0)
        trials.now = select(passed, trials.now - rank, rank - 1)
        chance.now = minimum(
            select(passed, (chance.now - median) / (1 - median), chance.now / median), 1.0
        )
    with loop(trials.now.to(INT)):
        count.now += (uniform(state) < chance.now).to(REAL)
    return count.now


@function
def poisson(state: Array, mean: Value) -> Value:
    """Skips ahead by gamma waiting times until little of the mean is left."""
    with when(~((mean >= 0.0) & (mean < 1e18))):
        give(select(mean > 0.0, mean, math.nan))
    count, rest = Var(0.0), Var(mean)
    with repeat():
        leave(rest.now <= float(_DIRECT))
        events = floor(0.875 * rest.now)
        wait = gamma(state, events)
        with when(wait > rest.now):
            give(count.now + binomial(state, rest.now / wait, events - 1))
        count.now += events
        rest.now -= wait
    threshold, product = exp(-rest.now), Var(uniform(state))
    with repeat():
        leave(product.now <= threshold)
        product.now *= uniform(state)
        count.now += 1
    return count.now


def choose(state: Array, weights: Array, count: Value) -> Value:
    """A position drawn in proportion to the weights, never one of weight zero."""
    total = Var(0.0)
    with loop(count) as k:
        total.now += weights[k]
    point, partial, position = uniform(state) * total.now, Var(0.0), Var(0)
    with loop(count - 1) as k:
        partial.now += weights[k]
        position.now += (partial.now < point).to(INT)
    return position.now
