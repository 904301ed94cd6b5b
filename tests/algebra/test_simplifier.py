"""Random expressions, built with every rewrite, against the same operations applied plainly."""

import numpy as np
import pytest
from evaluators import Bench

from minibugs.algebra.calculus import linear_form, split_sum
from minibugs.algebra.evaluate import evaluate
from minibugs.algebra.expr import OPS, REWRITES, TINY, Facts, apply, const
from minibugs.algebra.inline import inline
from minibugs.algebra.ops import floor
from minibugs.algebra.store import Kind

ROWS = 16
NUMBERS = [0, 1, -1, 2, 0.5, 3, -2, 4, -0.5, 49, 0.1]
UNARY = "neg abs floor sqrt exp expm1 log log1p log1mexp ilogit softplus phi log_phi lgamma require"
BINARY = "add mul times div pow min max lt le eq and or either log_sum_exp"
ARITY = {**dict.fromkeys(UNARY.split(), 1), **dict.fromkeys(BINARY.split(), 2), "select": 3}
SATURATING = {"exp", "expm1", "pow", "ilogit", "softplus", "log1mexp"}
# The shapes that the rules look for, which chance alone would seldom make.
IDIOMS = [
    ("add", 1, ("neg", "a")),
    ("log", ("add", 1, ("neg", "a"))),
    ("log", ("either", "b", "a")),
    ("log", ("mul", "a", "b")),
    ("log", ("div", "a", "b")),
    ("log", ("select", "b", "a", 0.5)),
    ("log", ("min", "a", "b")),
    ("times", "b", ("log", "a")),
    ("times", "b", ("log", ("add", 1, ("neg", "a")))),
    ("div", "a", ("add", "a", 1)),
    ("div", "a", ("add", "a", "b")),
    ("div", "a", ("div", 1, "b")),
    ("floor", ("div", "a", "b")),
    ("floor", ("add", "a", 0.5)),
    ("add", "a", ("neg", "a")),
    ("eq", ("eq", "a", 0), 0),
    ("eq", "a", "a"),
    ("mul", "a", "a"),
    ("log1p", ("neg", "a")),
]


def is_invalid(op, values):
    """As in JAGS, that includes division by zero."""
    a, b = values[0], values[-1]
    undefined = {"div": b == 0, "pow": (a == 0) & (b < 0) | (a < 0) & (b % 1 != 0)}
    return np.isnan(values).any(axis=0) | undefined.get(op, False)


def is_extreme(op, values, plain):
    """Whether the plain value is near overflow, or has rounded to the limit of its function."""
    limit = 4 if "phi" in op else 10 if op in SATURATING else np.inf
    far = np.any([np.isfinite(value) & (abs(value) > limit) for value in values], axis=0)
    return far | np.isfinite(plain) & (plain != 0) & (abs(np.log(abs(plain))) > 12)


def is_unstable(op, pairs):
    """Whether the rounding of a computed argument decides the plain value."""
    values, unstable = [value for _, value in pairs], False
    for k, (expr, value) in enumerate(pairs):
        is_exact = expr.facts.whole or not (expr.args or expr.plane)
        for factor in (1 + 1e-13, 1 - 1e-13):
            nudged = np.where(is_exact & (value == np.round(value, 3)), value, value * factor)
            moved = OPS[op].evaluate(*values[:k], nudged, *values[k + 1 :])
            unstable |= ~np.isclose(OPS[op].evaluate(*values), moved, rtol=1e-9, atol=0)
    return unstable


class Generator:
    """Makes pairs of an expression and its plain value, which is NaN where that is unsure."""

    def __init__(self, seed):
        self.rng, self.bench = np.random.default_rng(seed), Bench()
        rng = self.rng
        kinds = [
            (Facts(finite=True), rng.normal(0, 2, ROWS)),
            (Facts(TINY, finite=True, logs=1), rng.gamma(2, 1, ROWS)),
            (Facts(TINY, 1.0, finite=True, logs=2), rng.beta(2, 2, ROWS)),
            (Facts(-2.0, 3.0, finite=True), rng.uniform(-2, 3, ROWS)),
            (Facts(0.0, 1.0, True, True), rng.integers(0, 2, ROWS)),
            (Facts(0.0, 49.0, True, True), rng.choice([0, 1, 2, 49], ROWS)),
            (Facts(1.0, whole=True, finite=True), rng.choice([1, 2, 49], ROWS)),
        ]
        self.leaves = [
            leaf for facts, values in kinds for leaf in self._leaves(facts, values * 1.0)
        ]

    def _leaves(self, facts, values):
        """Unknowns, one unknown for all rows, data, and unknowns with data on the boundary."""
        store, unknown = self.bench.store, self.bench.unknown
        ends = np.clip(np.round([facts.low, facts.high]), -3, 49)
        mixed = np.append(unknown(values[2:], facts), store.constant(ends))
        top = np.append(unknown(values[1:], facts), store.constant(ends[1:]))
        return [
            (store.read(unknown(values, facts)), values),
            (store.read(unknown(values[0], facts)), np.full(ROWS, values[0])),
            (const(values), values),
            (store.read(mixed), np.append(values[2:], ends)),
            (store.read(top), np.append(values[1:], ends[1])),
        ]

    def applied(self, op, *pairs):
        values = [value for _, value in pairs]
        with np.errstate(all="ignore"):
            plain = OPS[op].evaluate(*values)
            dropped = (
                is_invalid(op, values) | is_extreme(op, values, plain) | is_unstable(op, pairs)
            )
            # A rewrite may give the whole number that the plain 1 / (1 / 49) only comes near.
            plain = np.where(np.isclose(plain, np.round(plain), 1e-14, 0), np.round(plain), plain)
        return apply(op, *(expr for expr, _ in pairs)), np.where(dropped, np.nan, plain)

    def _filled(self, idiom, parts):
        if isinstance(idiom, tuple):
            return self.applied(idiom[0], *(self._filled(part, parts) for part in idiom[1:]))
        return parts[idiom] if isinstance(idiom, str) else self._number(idiom)

    def _number(self, number):
        return const(number), np.full(ROWS, float(number))

    def pair(self, depth):
        roll = self.rng.random()
        if depth == 0 or roll < 0.15:
            if self.rng.random() < 0.25:
                return self._number(self.rng.choice(NUMBERS))
            return self.leaves[self.rng.integers(len(self.leaves))]
        if roll < 0.5:
            parts = {"a": self.pair(depth - 1), "b": self.pair(depth - 1)}
            return self._filled(IDIOMS[self.rng.integers(len(IDIOMS))], parts)
        op = str(self.rng.choice(list(ARITY)))
        return self.applied(op, *(self.pair(depth - 1) for _ in range(ARITY[op])))


def assert_same(found, plain, expr):
    valid = ~np.isnan(plain)
    np.testing.assert_allclose(found[valid], plain[valid], 1e-6, 1e-9, err_msg=repr(expr))


def test_every_rule_is_exercised():
    assert REWRITES.keys() - ARITY.keys() == {"subscript"}


@pytest.mark.parametrize("seed", range(12))
def test_values_and_bounds_are_true(seed):
    generator = Generator(seed)
    store, memory, checked = generator.bench.store, generator.bench.memory(), 0
    for k in range(400):
        expr, plain = generator.pair(1 + k % 3)
        valid = ~np.isnan(plain)
        checked += valid.sum()
        assert_same(evaluate([expr], memory, ROWS)[0], plain, expr)
        (known,) = store.known([expr], ROWS)
        assert_same(np.where(np.isnan(known), plain, known), plain, expr)
        facts, values = expr.facts, plain[valid]
        slack = 1e-9 * (1 + np.nan_to_num(abs(values), posinf=0))
        assert (values + slack >= facts.low).all() and (values - slack <= facts.high).all(), expr
        assert not facts.finite or np.isfinite(values).all(), expr
        assert not facts.whole or np.allclose(values, np.round(values)), expr
    assert checked > 0.6 * 400 * ROWS


@pytest.mark.parametrize("seed", range(4))
def test_machine_code_and_inlining_keep_values(seed):
    generator = Generator(seed)
    bench, store, cells, expected = generator.bench, generator.bench.store, [], []
    for k in range(40):
        expr, plain = generator.pair(2)
        if k % 2:  # later expressions read this one from its cells
            generator.leaves.append((store.read(store.define(expr, ROWS)), plain))
        for rows, (piece,) in inline(store, [expr], ROWS):
            cells.append(store.define(piece, len(rows)))
            expected.append((plain[rows], piece))
    for results in bench.both_ways(*cells):
        for found, (plain, piece) in zip(results, expected, strict=True):
            assert_same(found, plain, piece)


@pytest.mark.parametrize("seed", range(4))
def test_linear_forms_and_varying_parts(seed):
    generator = Generator(seed)
    bench, forms = generator.bench, 0
    variable, values = generator.leaves[0]
    generator.leaves = [generator.leaves[0]] * 20 + generator.leaves[5:]
    memory, moved = bench.memory(), bench.memory()
    moved[0, variable.data] += 0.25
    for _ in range(400):
        expr, plain = generator.pair(2)
        plain = np.where(np.isinf(plain), np.nan, plain)
        if (form := linear_form(expr, lambda read: read is variable)) and form.slopes:
            offset, slope = evaluate([form.offset, form.slopes[variable]], memory, ROWS)
            finite = np.isfinite(offset) & np.isfinite(slope)
            assert_same(offset[finite] + slope[finite] * values[finite], plain[finite], expr)
            forms += 1
        parts = [expr, split_sum(expr, lambda read: read is variable)[0]]
        before, after = (np.array(evaluate(parts, each, ROWS)) for each in (memory, moved))
        finite = np.isfinite(plain) & (abs(after[0]) < 1e6)
        assert_same(*(after[:, finite] - before[:, finite])[::-1], expr)
    assert forms > 5


def test_a_quotient_reaches_its_bound():
    bench = Bench()
    count = bench.store.read(bench.unknown([0, 49], Facts(0.0, 49.0, True, True)))
    assert bench.by_numpy(bench.cells(floor(count / 49), 2))[0].tolist() == [0, 1]


def test_what_is_certain_is_fixed_row_by_row():
    bench = Bench()
    cells = bench.cells(const([0, 2, 0]) * bench.column([1, 2, 3]), 3)
    assert bench.store.kind[cells].tolist() == [Kind.FIXED, Kind.COMPUTED, Kind.FIXED]
