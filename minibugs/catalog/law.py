"""A distribution applied to the rows of a plate, with any bounds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from minibugs.algebra.calculus import add_up
from minibugs.algebra.expr import Expr, as_expr, const, take
from minibugs.algebra.in_logs import in_logs
from minibugs.algebra.indexing import Ints
from minibugs.algebra.nodes import Link, links_of
from minibugs.algebra.ops import (
    WHOLE_TOLERANCE,
    exp,
    floor,
    ilogit,
    is_whole,
    log,
    log_one_minus_exp,
    log_sum_exp,
    maximum,
    minimum,
    require,
    select,
)
from minibugs.algebra.store import Store
from minibugs.algebra.views import Value, View, fold, scan
from minibugs.catalog.distribution import (
    COUNT,
    INF,
    NOT_NEGATIVE,
    Distribution,
    Mismatch,
    Rule,
    Space,
    uniform,
)
from minibugs.catalog.tails import LOG_2, Tails
from minibugs.limits import MAX_TABLE_ENTRIES

_BISECTIONS = 48
"""Enough to find any count below 2.8e14."""
_REAL_BISECTIONS = 56
"""A few more than a double has bits."""
_WIDEST_LOG = 700.0
"""A real quantile is looked for within this many factors of e from 1."""


def _whole_below(x: Expr) -> Expr:
    return x if x.facts.whole else floor(x + WHOLE_TOLERANCE)


def _whole_above(x: Expr) -> Expr:
    return -_whole_below(-x)


def point_in(low: Expr, high: Expr, s: Expr) -> Expr:
    """Maps the real line onto a range, in rising order."""
    above = select(high < INF, low + (high - low) * ilogit(s), low + exp(s))
    return select(low > -INF, above, select(high < INF, high - exp(-s), exp(s) - exp(-s)))


@dataclass(frozen=True, eq=False)
class Law:
    """The right side of a `~` statement: a distribution, with its arguments for each row."""

    distribution: Distribution
    parameters: tuple[Value, ...]
    store: Store
    rows: int
    truncation: tuple[Expr, Expr] | None = None
    """Bounds that the density is renormalised to, as with T(,)."""
    censoring: tuple[Value, Value] | None = None
    """Bounds that only restrict the value, as with C(,)."""
    fractional: bool = False
    """Whether the value and any number of trials need not be whole, as for data in WinBUGS."""

    @property
    def space(self) -> Space:
        return self.distribution.space

    @property
    def is_bounded(self) -> bool:
        return self.truncation is not None or self.censoring is not None

    @property
    def values(self) -> list[Value]:
        return [*self.parameters, *(self.truncation or ()), *(self.censoring or ())]

    @cached_property
    def links(self) -> list[Link]:
        scalars = [value for value in self.values if isinstance(value, Expr)]
        views = [value for value in self.values if isinstance(value, View)]
        return links_of(scalars, self.rows) + [link for view in views for link in view.links]

    def scalar(self, position: int) -> Expr:
        value = self.parameters[position]
        assert isinstance(value, Expr)
        return value

    def array(self, position: int) -> View:
        value = self.parameters[position]
        assert isinstance(value, View)
        return value

    def scalars(self) -> list[Expr]:
        """Every scalar expression in the law, the choices of its arrays included."""
        found = (value if isinstance(value, Expr) else value.choice for value in self.values)
        return [expr for expr in found if expr is not None]

    def changed(
        self, scalars: list[Expr], rows: Ints | None = None, store: Store | None = None
    ) -> Law:
        """The law with new `scalars()`, which are given over `rows` if those are."""
        store, supply = store or self.store, iter(scalars)

        def renewed(value: Value) -> Value:
            if isinstance(value, Expr):
                return next(supply)
            view = replace(value, store=store, choice=None)
            view = view if rows is None else view.take(rows)
            return replace(view, choice=None if value.choice is None else next(supply)).settled()

        parameters = tuple(map(renewed, self.parameters))
        truncation = self.truncation and (next(supply), next(supply))
        censoring = self.censoring and (renewed(self.censoring[0]), renewed(self.censoring[1]))
        count = self.rows if rows is None else len(rows)
        return Law(
            self.distribution, parameters, store, count, truncation, censoring, self.fractional
        )

    def take(self, rows: Ints) -> Law:
        return self.changed(self.store.refresh(take(self.scalars(), rows)), rows)

    def on(self, store: Store) -> Law:
        """The same law, read afresh from a copy of its store."""
        return self.changed(store.refresh(self.scalars()), store=store)

    def moved_to(self, store: Store) -> Law:
        """The same law, on a copy of its store in which nothing has changed."""
        return self.changed(self.scalars(), store=store)

    def shape(self) -> tuple[int, ...]:
        """The shape of one row's value. Parameters that do not fit together are refused."""
        return self.distribution.shape(*self.parameters) if self.distribution.shape else ()

    def support(self) -> tuple[Expr, Expr]:
        """The least and greatest value of each element, before any bounds."""
        low, high = self.distribution.support(*self.parameters)
        return as_expr(low), as_expr(high)

    def bounds(self) -> tuple[Expr, Expr]:
        """The support, narrowed by the scalar bounds."""
        low, high = self.support()
        for lower, upper in filter(None, (self.truncation, self.censoring)):
            if isinstance(lower, Expr) and isinstance(upper, Expr):
                low, high = maximum(low, lower), minimum(high, upper)
        is_whole_only = self.space.discrete and not self.fractional
        return (_whole_above(low), _whole_below(high)) if is_whole_only else (low, high)

    def rules(self) -> list[Rule]:
        """The condition on each parameter."""
        rules = [parameter.rule for parameter in self.distribution.parameters]
        return [NOT_NEGATIVE if self.fractional and rule is COUNT else rule for rule in rules]

    def is_valid(self) -> Expr:
        entry = self.distribution
        valid = entry.joint_rule.holds(*self.parameters) if entry.joint_rule else as_expr(1)
        for rule, value in zip(self.rules(), self.parameters, strict=True):
            valid &= rule.holds(value)
        return valid

    def is_within_bounds(self, x: Value) -> Expr:
        def inside(value: Expr, low: Expr, high: Expr) -> Expr:
            above = as_expr(1) if low.equals(-INF) else value >= low
            return above if high.equals(INF) else above & (value <= high)

        if isinstance(x, Expr):
            return inside(x, *self.bounds())
        within = fold("and", inside, x, *self.support())
        return within & fold("and", inside, x, *self.censoring) if self.censoring else within

    def is_whole(self, x: Value) -> Expr:
        if not self.space.discrete or self.fractional:
            return as_expr(1)
        return is_whole(x) if isinstance(x, Expr) else fold("and", is_whole, x)

    def log_density(self, x: Value, in_support: bool = False) -> Expr:
        """The full log density. NaN, like minus infinity, stands for probability zero."""
        entry = self.distribution
        conditions = [self.is_valid()]
        if not in_support:
            conditions.append(self.is_within_bounds(x))
        if not (x.is_constant if isinstance(x, Expr) else x.is_fixed):
            conditions.append(self.is_whole(x))  # data have been checked
        if entry.value_rule and not in_support:
            conditions.append(entry.value_rule.holds(x, *self.parameters))
        if self.truncation and entry.cut_above and not self.truncation[1].equals(INF):
            low, high = _whole_above(self.truncation[0]), _whole_below(self.truncation[1])
            mass = self.log_mass(*self.truncation)
            density = entry.cut_above(x, low, high, mass, *self.parameters)
            return in_logs(add_up([density, *map(require, conditions)]))
        density = add_up([entry.log_density(x, *self.parameters), *map(require, conditions)])
        if not entry.normalised:
            density -= self._summed()
        if self.truncation and entry.proper:
            density -= self.log_mass(*self.truncation)
        return in_logs(density)

    def require_summable(self) -> None:
        """Refuses a discrete law that has no formula for its tails, and too many values to add."""
        if self.space is Space.WHOLE and self.distribution.tails is None:
            low, high = self.support()
            width = high.facts.high - low.facts.low + 1
            if not (width * self.rows <= MAX_TABLE_ENTRIES and abs(low.facts.low) < 2**52):
                raise Mismatch(
                    "the possible values must be summed over, so they need a fixed upper limit, "
                    f"and there may be at most {MAX_TABLE_ENTRIES:,} of them in the whole statement"
                )

    def _summed(
        self, include: Callable[[Expr, Expr], Expr] | None = None, x: Expr | None = None
    ) -> Expr:
        """The log of the density summed over a finite support, or the part that is included."""
        self.require_summable()
        low, high = self.support()
        points = np.arange(low.facts.low, max(low.facts.low, high.facts.high) + 1)

        def term(k: Expr, least: Expr, most: Expr, limit: Expr, *parameters: Expr) -> Expr:
            counts = (k >= least) & (k <= most) & (include(k, limit) if include else 1)
            return select(counts, self.distribution.log_density(k, *parameters), -INF)

        operands = low, high, as_expr(0) if x is None else x
        if all(isinstance(value, Expr) for value in self.parameters):
            each = View.of(self.store, self.store.constant(points), self.rows)
            return fold("log_sum_exp", term, each, *operands, *self.parameters)
        rows = np.tile(np.arange(self.rows), len(points))
        parameters: tuple[Any, ...] = self.take(rows).parameters
        terms = term(const(points.repeat(self.rows)), *take(operands, rows), *parameters)
        cells = self.store.define(terms, len(rows)).reshape(len(points), self.rows)
        return View.of(self.store, cells.T).reduce("log_sum_exp")

    def tails(self, x: Expr) -> Tails:
        """log P(X <= x) and log P(X > x) for any x, before any bounds."""
        low, high = self.support()
        x = _whole_below(x) if self.space.discrete else x
        below = x < low if self.space.discrete else x <= low
        above = x >= high
        if below.equals(1) or x.equals(-INF):
            return as_expr(-INF), as_expr(0)
        if above.equals(1) or x.equals(INF):
            return as_expr(0), as_expr(-INF)
        if self.distribution.tails:
            lower, upper = self.distribution.tails(x, *self.parameters)
        elif self.space is Space.WHOLE:
            lower = self._summed(lambda k, limit: k <= limit, x) - self._summed()
            upper = self._summed(lambda k, limit: k > limit, x) - self._summed()
        else:
            raise Mismatch("there is no cumulative distribution function")
        return (
            select(below, -INF, select(above, 0, lower)),
            select(below, 0, select(above, -INF, upper)),
        )

    def _tails_around(self, lower: Expr, upper: Expr) -> tuple[Tails, Tails]:
        """The tails just below `lower` and at `upper`."""
        return self.tails(_whole_above(lower) - 1 if self.space.discrete else lower), self.tails(
            upper
        )

    def log_mass(self, lower: Expr, upper: Expr) -> Expr:
        """log P(lower <= X <= upper), from the tail in which the difference is accurate."""
        (p0, q0), (p1, q1) = self._tails_around(lower, upper)
        if p0.equals(-INF) or q1.equals(-INF):
            return p1 if p0.equals(-INF) else q0
        if self.distribution.is_symmetric:
            is_above = lower > self.scalar(0)
            larger = self.symmetric_tail(select(is_above, lower, upper), is_above)
            smaller = self.symmetric_tail(select(is_above, upper, lower), is_above)
        else:
            in_lower_tail = p0 < -LOG_2
            larger, smaller = select(in_lower_tail, p1, q0), select(in_lower_tail, p0, q1)
        return larger + log_one_minus_exp(smaller - larger)

    def symmetric_tail(self, x: Expr, is_upper: Expr) -> Expr:
        """Either of its `tails`, for the cost of one, if the distribution is symmetric."""
        centred = replace(self, parameters=(as_expr(0), *self.parameters[1:]))
        return centred.tails(select(is_upper, -1, 1) * (x - self.scalar(0)))[0]

    def log_probability_of_range(self) -> Expr:
        """The likelihood of a censored value."""
        mass = self.log_mass(*self.bounds()) + require(self.is_valid())
        return mass - self.log_mass(*self.truncation) if self.truncation else mass

    @property
    def has_quantile(self) -> bool:
        entry = self.distribution
        if self.space is Space.WHOLE:
            low, high = self.support()
            return entry.tails is not None or high.facts.high - low.facts.low < 10_000
        # Bisection is slow, but worth it to integrate a censored value out.
        return entry.quantile is not None or bool(self.censoring and entry.tails)

    def quantile(self, lp: Expr, lq: Expr) -> Expr:
        """The least x whose log tails reach (lp, lq), before any bounds."""
        if self.distribution.quantile:
            return self.distribution.quantile(lp, lq, *self.parameters)
        low, high = self.support()
        lp, lq = (self.store.read(self.store.define(tail, self.rows)) for tail in (lp, lq))
        if self.space is not Space.WHOLE:
            return self._real_quantile(lp, lq)
        width = high.facts.high - low.facts.low + 1
        bits = int(max(width, 1)).bit_length() if width < 2**_BISECTIONS else _BISECTIONS
        steps = View.of(self.store, self.store.constant(2.0 ** np.arange(bits)[::-1]), self.rows)
        spread = self._repeated(bits)

        def bisect(x: Expr, step: Expr, lower: Expr, upper: Expr) -> Expr:
            p, q = spread.tails(x + step - 1)
            short = select(lower < upper, p < lower - 1e-13, q > upper + 1e-13)
            return select(short, x + step, x)

        return minimum(scan(bisect, low, steps, lp, lq).item(bits - 1), high)

    def _repeated(self, times: int) -> Law:
        unbounded = replace(self, truncation=None, censoring=None)
        return unbounded.take(np.tile(np.arange(self.rows), times))

    def _real_quantile(self, lp: Expr, lq: Expr) -> Expr:
        """By bisection, on a scale that is logarithmic towards each end of the support."""
        steps = self.store.constant(_WIDEST_LOG / 2.0 ** np.arange(1, _REAL_BISECTIONS + 1))
        spread = self._repeated(_REAL_BISECTIONS)

        def bisect(s: Expr, step: Expr, lower: Expr, upper: Expr) -> Expr:
            p, q = spread.tails(point_in(*spread.support(), s))
            is_short = select(lower < upper, p < lower, q > upper)
            is_past = select(lower < upper, p >= lower, q <= upper)
            # A formula that overflows has been taken too far out.
            return s + select(is_short | (~is_past & (s < 0)), step, -step)

        places = scan(bisect, as_expr(0), View.of(self.store, steps, self.rows), lp, lq)
        return point_in(*self.support(), places.item(_REAL_BISECTIONS - 1))

    def bounded_quantile(self, u: Expr) -> Expr:
        """The quantile at u of the distribution within its bounds."""
        if not self.distribution.quantile:  # the tails are stored apart, and must see one variate
            u = self.store.read(self.store.define(u, self.rows))
        if not self.is_bounded:
            return self.quantile(log(u), log(1 - u))
        low, high = self.bounds()
        (p0, q0), (p1, q1) = self._tails_around(low, high)
        lp = log_sum_exp(p0 + log(1 - u), p1 + log(u))
        lq = log_sum_exp(q0 + log(1 - u), q1 + log(u))
        # Only the smaller of the two has kept its digits.
        is_lower, larger = lp < lq, log_one_minus_exp(minimum(lp, lq))
        x = self.quantile(select(is_lower, lp, larger), select(is_lower, larger, lq))
        return minimum(maximum(x, low), high)

    @property
    def can_draw(self) -> bool:
        entry = self.distribution
        is_direct = entry.draw is not None and not self.is_bounded
        return is_direct or entry.tails is not None or self.has_quantile

    def draw(self) -> Value:
        if self.distribution.draw is None or self.is_bounded:
            return self.bounded_quantile(uniform())
        value: Value = self.distribution.draw(*self.parameters)
        return value
