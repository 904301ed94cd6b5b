"""Elementary and special functions. On vectors they are inline: a call goes lane by lane."""

from __future__ import annotations

import ctypes
import math
import sys
from collections.abc import Iterator, Sequence
from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from minibugs.jit.control import per_lane, when
from minibugs.jit.module import current
from minibugs.jit.values import (
    INT,
    INT32,
    REAL,
    Number,
    Value,
    Var,
    call_pure,
    intrinsic,
    maximum,
    minimum,
    select,
    value,
)

_LOG_2 = math.log(2)
_LOG_2_HEAD = float.fromhex("0x1.62e42fee00000p-1")
_LOG_2_TAIL = float.fromhex("0x1.a39ef35793c76p-33")
_ROUNDER = 1.5 * 2.0**52
"""Adding this leaves a small whole number in the low bits."""
_HALF_PI = [
    float.fromhex(part) for part in ("0x1.921fb544p0", "0x1.0b4611a6p-34", "0x1.3198a2e037073p-69")
]
"""The first two parts have 33 bits, so that their multiples up to 2^20 are exact."""
_LARGEST_ANGLE = 1e6
"""Beyond it, the inline reduction of an angle loses digits."""
_STIRLING_SHIFT = 8
"""From here on, Stirling's series with the terms below is accurate to rounding error."""
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
"""The even Bernoulli numbers, from B2."""
_FRACTION_TERMS = 100
"""They give erfcx to rounding error from 2 up. SciPy has it too, but is slow to import."""


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


def floor(x: Value) -> Value:
    return intrinsic("floor", x)


def libm(name: str, *args: Value) -> Value:
    current.get().module.externals[name] = _libm_address(name)
    return call_pure(name, REAL, 1, args)


@cache
def _libm_address(name: str) -> int:
    """The function of the C library that Python itself uses.

    Left to itself, LLVM on Windows takes a name from whichever library was loaded last. That is
    often the obsolete msvcrt.dll, so that the draws for a seed would depend on what was imported.
    """
    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    return ctypes.c_size_t.from_buffer(library[name]).value


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule on the even and the odd terms, which can run side by side."""
    halves: list[Number] = []
    for part in (coefficients[::2], coefficients[1::2]):
        total: Number = part[-1]
        for coefficient in part[-2::-1]:
            total = x * x * total + coefficient
        halves.append(total)
    return x * halves[1] + halves[0]


def _reduced_exp(x: Value) -> tuple[Value, Value]:
    """(k, q) with exp(x) = 2^k (1 + q), where k is in the low bits of an integer."""
    shifted = x * (1 / _LOG_2) + _ROUNDER
    k = shifted - _ROUNDER
    r = x - k * _LOG_2_HEAD - k * _LOG_2_TAIL
    series = polynomial(r, [1 / math.factorial(n) for n in range(2, 13)])
    return shifted.bits_as(INT), r * r * series + r


def _power_of_two(k: Value) -> Value:
    return ((k + 1023) << 52).bits_as(REAL)


def exp(x: Value) -> Value:
    if x.lanes == 1:
        return libm("exp", x)
    # At the upper limit a factor is itself infinite, so a fused inf - exp(inf) is NaN, and not inf.
    k, q = _reduced_exp(minimum(maximum(x, -746.0), 1419.0))
    half = k >> 1  # two factors reach the subnormal numbers and infinity
    return (q + 1) * _power_of_two(half) * _power_of_two(k - half)


def exp_of_negative(x: Value) -> Value:
    """exp(x) for x <= 0, flushed to zero below 1e-307."""
    if x.lanes == 1:
        return libm("exp", x)
    k, q = _reduced_exp(x)
    scale = _power_of_two(k)
    return select(x < -708.0, 0.0, q * scale + scale)


def expm1(x: Value) -> Value:
    if x.lanes == 1:
        return libm("expm1", x)
    _, q = _reduced_exp(minimum(maximum(x, -746.0), 710.0))
    return select(abs(x) < 0.34, q, exp(x) - 1)


def _twice_atanh(s: Value) -> Value:
    """log((1 + s) / (1 - s)), for |s| < 0.172."""
    return s * polynomial(s * s, [2 / (2 * n + 1) for n in range(10)])


def log(x: Value) -> Value:
    if x.lanes == 1:
        return libm("log", x)
    tiny = x < 2.0**-1022
    bits = select(tiny, x * 2.0**54, x).bits_as(INT)
    biased = (bits + (0x3FF0000000000000 - 0x3FE6A09E667F3BCD)) >> 52  # m is near 1, within sqrt(2)
    m = (bits - ((biased - 1023) << 52)).bits_as(REAL)
    bias = select(tiny, 2.0**52 + 1077, 2.0**52 + 1023)
    exponent = (biased | 0x4330000000000000).bits_as(REAL) - bias
    result = exponent * _LOG_2 + _twice_atanh((m - 1) / (m + 1))
    special = select(x.equals(0.0), -math.inf, select(x > 0.0, math.inf, math.nan))
    return select((x > 0.0) & (x < math.inf), result, special)


def log1p(x: Value) -> Value:
    if x.lanes == 1:
        return libm("log1p", x)
    u = 1 + x
    return log(u) + select(abs(x) < 0.5, (x - (u - 1)) / u, 0.0)


def log1mexp(x: Value) -> Value:
    near, small = x > -_LOG_2, exp(x)
    u = select(near, -expm1(x), 1 - small)
    return log(u) + select(near, 0.0, (1 - u - small) / u)


def ilogit(x: Value) -> Value:
    small = exp_of_negative(-abs(x))
    return select(x > 0.0, 1.0, small) * (1 / (1 + small))


def softplus(x: Value) -> Value:
    small = exp_of_negative(-abs(x))
    upper = small > math.sqrt(2) - 1
    s = select(upper, small - 1, small) / (small + select(upper, 3.0, 2.0))
    return maximum(x, 0.0) + select(upper, _LOG_2, 0.0) + _twice_atanh(s)


def _wave(name: str, quarter_turns: int, x: Value) -> Value:
    """sin(x + quarter_turns pi / 2), by Cody and Waite's reduction to the nearest root."""
    if x.lanes == 1:
        return libm(name, x)
    shifted = (x * (1 / math.pi) + quarter_turns / 2) + _ROUNDER
    multiple, r = 2 * (shifted - _ROUNDER) - quarter_turns, x
    for part in _HALF_PI:
        r -= multiple * part
    series = polynomial(r * r, [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 11)])
    size = minimum(maximum(r * (r * r) * series + r, -1.0), 1.0)
    result = Var((size.bits_as(INT) ^ (shifted.bits_as(INT) << 63)).bits_as(REAL))
    is_huge = abs(x) > _LARGEST_ANGLE
    with when(is_huge.any()):
        result.now = select(is_huge, per_lane(partial(libm, name), x.lanes, x.lanes, x), result.now)
    return result.now


sin = partial(_wave, "sin", 0)
cos = partial(_wave, "cos", 1)


def _shifted_exponentials(terms: Sequence[Value]) -> tuple[Value, list[Value]]:
    """The greatest term, and exp(term - greatest). NaN counts as minus infinity."""
    clean = [select(term.equals(term), term, -math.inf) for term in terms]
    top = value(-1e300)
    for term in clean:
        top = maximum(top, term)
    if len(clean) == 2:
        other = exp_of_negative(minimum(clean[0], clean[1]) - top)
        one, first = (top > -1e300).to(REAL), clean[0] < clean[1]
        return top, [select(first, other, one), select(first, one, other)]
    return top, [exp_of_negative(term - top) for term in clean]


def log_sum_exp(*terms: Value) -> Value:
    top, parts = _shifted_exponentials(terms)
    return top + log(sum(parts[1:], parts[0]))


def softmax(position: int, *terms: Value) -> Value:
    _, parts = _shifted_exponentials(terms)
    return parts[position] * (1 / maximum(sum(parts[1:], parts[0]), 1.0))


def _stirling_start(x: Value) -> tuple[Value, Value, Value]:
    """(z, p, dp/dx), where z is large enough for the series and gamma(z) = p gamma(x)."""
    small = x < float(_STIRLING_SHIFT)
    pairs = x * (x + 7)  # (x + k)(x + 7 - k) is this plus k (7 - k)
    left, right = pairs * (pairs + 6), (pairs + 10) * (pairs + 12)
    slope = (2 * x + 7) * ((2 * pairs + 6) * right + left * (2 * pairs + 22))
    return select(small, x + 8, x), select(small, left * right, 1.0), select(small, slope, 0.0)


def lgamma(x: Value) -> Value:
    z, product, _ = _stirling_start(x)
    w = 1 / z
    series = w * polynomial(w * w, [b / (2 * n * (2 * n - 1)) for n, b in enumerate(_BERNOULLI, 1)])
    result = (z - 0.5) * (log(z) - 1) + (0.5 * math.log(2 * math.pi) - 0.5) + series - log(product)
    return select(x < 0.0, math.nan, select(abs(x - 1.5).equals(0.5), 0.0, result))  # exact roots


def digamma(x: Value) -> Value:
    z, product, slope = _stirling_start(x)
    w = 1 / z
    series = w * w * polynomial(w * w, [b / (2 * n) for n, b in enumerate(_BERNOULLI, 1)])
    return log(z) - 0.5 * w - series - slope / product


def _erfcx(z: float) -> float:
    """exp(z^2) erfc(z). Far out it is Laplace's continued fraction, where exp would lose digits."""
    if z < 2:
        return math.exp(z * z) * math.erfc(z)
    tail = z
    for k in range(_FRACTION_TERMS, 0, -1):
        tail = z + k / 2 / tail
    return 1 / (tail * math.sqrt(math.pi))


@cache
def _erfcx_coefficients() -> list[float]:
    """A polynomial for (z + 4) erfcx(z) in t = (z - 4) / (z + 4), which spans all z >= 0."""
    chebyshev: Any = np.polynomial.chebyshev
    scaled = np.vectorize(lambda t: 8 / (1 - t) * _erfcx(4 * (1 + t) / (1 - t)))
    return [float(c) for c in chebyshev.cheb2poly(chebyshev.chebinterpolate(scaled, 21))]


def _normal_tail(x: Value) -> tuple[Value, Value]:
    """P(Z > |x|) as the product of a slowly varying factor and exp(-x^2 / 2)."""
    size = abs(x)
    w = 1 / (size * math.sqrt(0.5) + 4)
    factor = 0.5 * w * polynomial(1 - 8 * w, _erfcx_coefficients())
    return factor, exp_of_negative(-0.5 * size * size)


def phi(x: Value) -> Value:
    factor, bell = _normal_tail(x)
    return select(x < 0.0, factor * bell, 1 - factor * bell)


def log_phi(x: Value) -> Value:
    factor, bell = _normal_tail(x)
    upper = 1 - factor * bell
    rounded_off = 1 - upper - factor * bell
    return log(select(x < 0.0, factor, upper)) + select(x < 0.0, -0.5 * x * x, rounded_off)


def hazard(x: Value) -> Value:
    """The derivative of log_phi."""
    factor, bell = _normal_tail(x)
    lower_tail = select(x < 0.0, factor, 1 - factor * bell)
    return select(x < 0.0, 1.0, bell) / (lower_tail * math.sqrt(2 * math.pi))


def scipy_special(name: str, *args: Value) -> Value:
    """Calls the C function that scipy.special.cython_special exports for doubles."""
    symbol = f"scipy.{name}"
    current.get().module.externals[symbol] = _scipy_address(name, len(args))
    return call_pure(symbol, REAL, 1, [*args, value(0, INT32)])


@cache
def _scipy_address(name: str, arity: int) -> int:
    """The version for doubles that scipy.special.cython_special exports."""
    from scipy.special import cython_special

    wanted = f"double ({'double, ' * arity}int __pyx_skip_dispatch)".encode()
    for key, signature, address in exported_functions(cython_special):
        if key.removeprefix("__pyx_fuse_").lstrip("0123456789_") == name and signature == wanted:
            return address
    raise ImportError(f"this version of scipy does not export {name}")


def exported_functions(module: ModuleType) -> Iterator[tuple[str, bytes, int]]:
    """The name, signature and address of each C function of a Cython module."""
    # Prototypes of our own, since other packages share the attributes of ctypes.pythonapi.
    signature_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    for key, capsule in module.__pyx_capi__.items():
        yield key, signature_of(capsule), int(pointer_of(capsule, signature_of(capsule)))
