"""Dense matrices, stored by row, and sorting."""

from __future__ import annotations

import math

from minibugs.jit.control import function, give, lanes, leave, loop, repeat, when
from minibugs.jit.maths import sqrt
from minibugs.jit.values import INT, Array, Value, Var, maximum, minimum, select, value


@function
def add_multiple(target: Array, factor: Value, source: Array, count: Value) -> None:
    """target += factor * source."""
    whole = count & -lanes()
    with loop(0, whole, lanes()) as k:
        target[k] = target.load(k, lanes()) + factor * source.load(k, lanes())
    with loop(whole, count) as k:
        target[k] += factor * source[k]


def fill(target: Array, number: float, count: Value) -> None:
    whole = count & -lanes()
    with loop(0, whole, lanes()) as k:
        target[k] = value(float(number)).spread(lanes())
    with loop(whole, count) as k:
        target[k] = number


@function
def multiply(result: Array, a: Array, b: Array, n: Value) -> None:
    fill(result, 0.0, n * n)
    with loop(n) as i, loop(n) as k:
        add_multiple(result + i * n, a[i * n + k], b + k * n, n)


@function
def transpose(result: Array, a: Array, n: Value) -> None:
    with loop(n) as i, loop(n) as j:
        result[i * n + j] = a[j * n + i]


@function
def symmetry(a: Array, n: Value, tolerance: Value) -> Value:
    """1, or NaN if mirrored entries differ by more than that share of their diagonal entries."""
    with loop(n) as i, loop(i + 1) as j:
        slack = tolerance * (abs(a[i * n + i]) + abs(a[j * n + j]))
        with when(~(abs(a[i * n + j] - a[j * n + i]) <= slack)):
            give(math.nan)
    return value(1.0)


@function
def cholesky(a: Array, n: Value, tolerance: Value) -> Value:
    """Leaves U, with A = U'U, in the upper triangle. Gives 1, or NaN if there is no such U."""
    validity = symmetry(a, n, tolerance)
    with loop(n) as k:
        row = a + k * n
        with when(~(row[k] > 0.0)):
            give(math.nan)
        scale = 1 / sqrt(row[k])
        with loop(k, n) as j:
            row[j] *= scale
        with loop(k + 1, n) as i, when(~row[i].equals(0.0)):
            add_multiple(a + (i * n + i), -row[i], row + i, n - i)
    return validity


@function
def invert(a: Array, pivots: Array, n: Value) -> None:
    """Gauss-Jordan elimination in place. A singular matrix gives NaN."""
    with loop(n) as k:
        best = Var(k)
        with loop(k + 1, n) as i:
            best.now = select(abs(a[i * n + k]) > abs(a[best.now * n + k]), i, best.now)
        pivots[k] = best.now
        row, other = a + k * n, a + best.now * n
        with loop(n) as j:
            row[j], other[j] = other[j], row[j]
        scale = select(row[k].equals(0.0), math.nan, 1 / row[k])
        row[k] = 1.0
        with loop(n) as j:
            row[j] *= scale
        with loop(n) as i, when(~i.equals(k)):
            factor = a[i * n + k]
            a[i * n + k] = 0.0
            add_multiple(a + i * n, -factor, row, n)
    with loop(n - 1, -1, -1) as k, loop(n) as i:
        row = a + i * n
        row[k], row[pivots[k]] = row[pivots[k]], row[k]


@function
def exponential(result: Array, a: Array, work: Array, n: Value) -> None:
    """Halves the matrix until its Taylor series is short, then squares as often."""
    size, norm, halvings, scale = n * n, Var(0.0), Var(0), Var(1.0)
    with loop(size) as k:
        norm.now += abs(a[k])
    with repeat():
        leave(~(norm.now * scale.now > 0.25) | (halvings.now > 1100))
        scale.now *= 0.5
        halvings.now += 1
    fill(result, 0.0, size)
    with loop(12, -1, -1) as order:
        multiply(work, a, result, n)
        with loop(size) as k:
            result[k] = work[k] * scale.now / (order + 1).to(scale.now.kind)
        with loop(n) as k:
            result[k * n + k] += 1
    with loop(halvings.now):
        multiply(work, result, result, n)
        with loop(size) as k:
            result[k] = work[k]


@function
def diagonalise(a: Array, n: Value) -> None:
    """Jacobi rotations, which leave a symmetric matrix's eigenvalues on its diagonal."""
    with loop(15), loop(n) as p, loop(p + 1, n) as q, when(abs(a[p * n + q]) > 1e-300):
        ratio = (a[q * n + q] - a[p * n + p]) / (2 * a[p * n + q])
        tangent = select(ratio < 0.0, -1.0, 1.0) / (abs(ratio) + sqrt(ratio * ratio + 1))
        cosine = 1 / sqrt(tangent * tangent + 1)
        for along, across in ((n, value(1)), (value(1), n)):
            with loop(n) as k:
                i, j = k * along + p * across, k * along + q * across
                a[i], a[j] = cosine * (a[i] - tangent * a[j]), cosine * (tangent * a[i] + a[j])


@function
def sort_positions(order: Array, keys: Array, work: Array, n: Value) -> None:
    """The positions that sort the keys, with ties in their order: a bottom-up merge sort."""
    with loop(n) as k:
        order[k] = k
    width = Var(1)
    with repeat():
        leave(width.now >= n)
        with loop((n + 2 * width.now - 1) / (2 * width.now)) as pair:
            start = pair * 2 * width.now
            middle, stop = minimum(start + width.now, n), minimum(start + 2 * width.now, n)
            left, right = Var(start), Var(middle)
            with loop(start, stop) as k:
                a, b = order[minimum(left.now, n - 1)], order[maximum(minimum(right.now, n - 1), 0)]
                from_left = (left.now < middle) & ((right.now >= stop) | ~(keys[b] < keys[a]))
                work[k] = select(from_left, a, b)
                left.now += from_left.to(INT)
                right.now += (~from_left).to(INT)
        with loop(n) as k:
            order[k] = work[k]
        width.now *= 2
