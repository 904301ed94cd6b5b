"""Writes a log density as a linear function of x, x^2, log(x) and log(1 - x), where it is one.

That is the form of an exponential family in x, and so what makes a prior for x conjugate,
whatever the distribution and however its arguments are spelled (Hoffman, Johnson and Tran 2018).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from minibugs.algebra.calculus import IsVariable, Linear, depending_on, linear_step
from minibugs.algebra.expr import Expr, Facts, Plane, apply, as_expr, postorder, substitute
from minibugs.algebra.ops import exp, log, require, select, sqrt

_MOST_SWITCHES = 3
"""In one argument. Each doubles the cases that are looked at."""
_DEEPEST = 100
"""The analysis is recursive, and no deeper expression is likely to have the form."""


class ExponentialForm(NamedTuple):
    """rest + the sum, over the variables, of coefficients times sufficient statistics."""

    rest: Expr
    coefficients: dict[Expr, list[Expr]]


class _Monomial(NamedTuple):
    """A factor times powers of x and of 1 - x. Each power is listed under the log of its base."""

    factor: Expr
    powers: dict[Expr, Expr]

    def log(self) -> Linear:
        return Linear(log(self.factor), self.powers)

    def raised(self, power: float, factor: Expr) -> _Monomial:
        return _Monomial(factor, {base: power * own for base, own in self.powers.items()})


def exponential_form(
    density: Expr,
    is_variable: IsVariable,
    sufficient: Callable[[Expr], Sequence[Expr]],
    facts: Facts,
) -> ExponentialForm | None:
    """`sufficient` gives the statistics of a variable, and `facts` hold for every variable."""
    analysis = _Analysis(is_variable, facts)
    form = analysis.linear(density) if density.depth <= _DEEPEST else None
    if form is None:
        return None
    slopes = _nonzero(form.slopes)
    coefficients: dict[Expr, list[Expr]] = {}
    for variable in dict.fromkeys(map(_variable_of, slopes)):
        coefficients[variable] = []
        for statistic in sufficient(variable.in_plane(Plane.VALUE, facts)):
            multiple = analysis.linear(statistic)
            assert multiple is not None
            ((key, scale),) = _nonzero(multiple.slopes).items()
            coefficients[variable].append(slopes.pop(key, as_expr(0)) / scale)
    return None if slopes else ExponentialForm(form.offset, coefficients)


def _nonzero(slopes: dict[Expr, Expr]) -> dict[Expr, Expr]:
    return {key: slope for key, slope in slopes.items() if not slope.equals(0)}


def _variable_of(statistic: Expr) -> Expr:
    """A statistic is a read of some plane, with no facts, or the square of one."""
    return (statistic if statistic.is_read else statistic.args[0]).in_plane(Plane.VALUE)


class _Analysis:
    """Two views of a part of an expression, as a sum and as a product, each from the other."""

    def __init__(self, is_variable: IsVariable, facts: Facts) -> None:
        self.is_variable, self.facts = is_variable, facts
        self.linear, self.monomial = cache(self._linear), cache(self._monomial)
        self.varies = cache(self._varies)

    def _varies(self, part: Expr) -> bool:
        return (part.is_read and self.is_variable(part)) or any(map(self.varies, part.args))

    def _linear(self, part: Expr) -> Linear | None:
        if not self.varies(part):
            return Linear(part, {})
        if part.is_read:
            is_direct = not any(map(self.varies, part.args))
            key = part.in_plane(part.plane)
            return Linear(as_expr(0), {key: as_expr(1)}) if is_direct else None
        if part.op in ("log", "log1p"):
            product = self.monomial(part.args[0] if part.op == "log" else part.args[0] + 1)
            return product and product.log()
        if part.op == "require":
            condition = self._condition(part.args[0])
            return None if condition is None else Linear(require(condition), {})
        args = [form for arg in part.args if (form := self.linear(arg))]
        are_linear = len(args) == len(part.args)
        if are_linear and (form := linear_step(part.op, args) or _quadratic(part.op, args)):
            return form
        product = None if part.op == "add" else self.monomial(part)
        if product and len(powers := _nonzero(product.powers)) == 1:
            ((base, power),) = powers.items()
            if base.plane == Plane.LOG and power.equals(1):
                return Linear(as_expr(0), {_variable_of(base): product.factor})
        return None

    def _condition(self, test: Expr) -> Expr | None:
        """The same test without the variables, as that of a product's sign can be written."""
        if not self.varies(test):
            return test
        if test.op == "and":
            first, second = map(self._condition, test.args)
            return None if first is None or second is None else first & second
        if test.op in ("lt", "le"):
            product = self.monomial(test.args[1] - test.args[0])
            return None if product is None else apply(test.op, 0, product.factor)
        return None

    def _monomial(self, part: Expr, switches: int = _MOST_SWITCHES) -> _Monomial | None:
        if not self.varies(part):
            return _Monomial(part, {})
        if self.facts.low < 0:
            return None
        if part.is_read or part.op == "add":
            return self._of_sum(part) or self._by_cases(part, switches)
        if part.op == "exp":
            form = self.linear(part.args[0])
            if form and all(key.plane != Plane.VALUE for key in form.slopes):
                return _Monomial(exp(form.offset), form.slopes)
        elif part.op in ("select", "either") and not self.varies(part.args[0]):
            test, a, b = part.args if part.op == "select" else (*part.args, 1 - part.args[1])
            return _selected(test, self.monomial(a), self.monomial(b))
        elif part.op in ("neg", "sqrt", "mul", "times", "div"):
            args = [product for arg in part.args if (product := self.monomial(arg))]
            return _product(part.op, args) if len(args) == len(part.args) else None
        return None

    def _of_sum(self, part: Expr) -> _Monomial | None:
        """c x, or c (1 - x)."""
        form = self.linear(part)
        if form is None or len(form.slopes) != 1:
            return None
        ((x, slope),) = form.slopes.items()
        if not x.is_read or x.plane != Plane.VALUE:
            return None
        if form.offset.equals(0):
            return _Monomial(slope, {x.in_plane(Plane.LOG): as_expr(1)})
        if self.facts.high <= 1 and (form.offset + slope).equals(0):
            return _Monomial(form.offset, {x.in_plane(Plane.LOG_COMPLEMENT): as_expr(1)})
        return None

    def _by_cases(self, part: Expr, switches: int) -> _Monomial | None:
        """For each value of a 0/1 factor, as in 1 - z x or z x + (1 - z) y."""
        active = depending_on([part], self.is_variable)
        factors = (arg for each in postorder([part]) if each in active for arg in each.args)
        tests = (x for x in factors if x not in active and x.facts.is_truth)
        test = next((x for x in tests if x.varies or not x.is_constant), None)
        if test is None or not switches or part.is_read:
            return None

        def case(value: int) -> _Monomial | None:
            return self.monomial(substitute([part], {test: as_expr(value)})[0], switches - 1)

        return (on := case(1)) and _selected(test, on, case(0))


def _quadratic(op: str, args: list[Linear]) -> Linear | None:
    """The product of two linear functions of one variable."""
    keys = {key for form in args for key in form.slopes}
    if op not in ("mul", "times") or len(keys) != 1:
        return None
    (x,), (a, b) = keys, args
    if not x.is_read or x.plane != Plane.VALUE:
        return None
    cross = a.offset * b.slopes[x]
    slope = 2 * cross if a is b else cross + a.slopes[x] * b.offset
    return Linear(a.offset * b.offset, {x: slope, x * x: a.slopes[x] * b.slopes[x]})


def _product(op: str, args: list[_Monomial]) -> _Monomial:
    a, b = args[0], args[-1]
    if op == "neg":
        return _Monomial(-a.factor, a.powers)
    if op == "sqrt":
        return a.raised(0.5, sqrt(a.factor))
    b = b.raised(-1, b.factor) if op == "div" else b
    keys = a.powers | b.powers
    powers = {key: as_expr(a.powers.get(key, 0)) + b.powers.get(key, 0) for key in keys}
    return _Monomial(apply(op, a.factor, b.factor), powers)


def _selected(test: Expr, a: _Monomial | None, b: _Monomial | None) -> _Monomial | None:
    if a is None or b is None:
        return None
    keys = a.powers | b.powers
    powers = {key: select(test, a.powers.get(key, 0), b.powers.get(key, 0)) for key in keys}
    return _Monomial(select(test, a.factor, b.factor), powers)
