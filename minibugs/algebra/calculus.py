"""Derivatives, and taking sums and linear forms apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from minibugs.algebra.expr import OPS, Expr, apply, as_expr, postorder
from minibugs.algebra.ops import select, times

IsVariable = Callable[[Expr], bool]
"""Tells which reads count as variables."""


def depending_on(roots: Sequence[Expr], is_variable: IsVariable) -> set[Expr]:
    """The parts of the expressions that hold a variable."""
    found: set[Expr] = set()
    for part in postorder(roots):
        if any(arg in found for arg in part.args) or (part.is_read and is_variable(part)):
            found.add(part)
    return found


def adjoints(seeded: Sequence[tuple[Expr, Expr]], is_variable: IsVariable) -> dict[Expr, Expr]:
    """Reverse mode: the derivative of sum(seed * expression) by each variable read."""
    roots = [root for root, _ in seeded]
    active = depending_on(roots, is_variable)
    found: dict[Expr, Expr] = {}

    def accumulate(part: Expr, amount: Expr) -> None:
        found[part] = found[part] + amount if part in found else amount

    for root, seed in seeded:
        accumulate(root, seed)
    for part in reversed(postorder(roots)):
        if part not in found or part not in active or part.is_read:
            continue
        partials = OPS[part.op].partials
        for arg, slope in zip(
            part.args, partials(part, *part.args) if partials else (), strict=False
        ):
            if slope is not None and arg in active:
                accumulate(arg, _chain(found[part], as_expr(slope)))
    return {part: total for part, total in found.items() if part.is_read and is_variable(part)}


def _chain(outer: Expr, slope: Expr) -> Expr:
    """A branch that was not taken has adjoint zero, even where its own slope is infinite."""
    if slope.op in ("lt", "le", "eq"):
        return select(slope, outer, 0)
    return outer * slope if slope.facts.finite else times(outer, slope)


def add_up(parts: Sequence[Expr]) -> Expr:
    return combine("add", parts) if parts else as_expr(0)


def combine(op: str, parts: Sequence[Expr]) -> Expr:
    """Folds in a balanced tree, which is shallow and lets the processor overlap the work."""
    if op == "log_sum_exp":
        return apply(op, *parts)
    if len(parts) <= 3:
        return parts[0] if len(parts) == 1 else apply(op, combine(op, parts[:-1]), parts[-1])
    half = len(parts) // 2
    return apply(op, combine(op, parts[:half]), combine(op, parts[half:]))


def split_sum(root: Expr, is_variable: IsVariable) -> tuple[Expr, Expr]:
    """The sum of the terms that a variable can change, and the sum of the others."""
    active = depending_on([root], is_variable)
    halves: dict[Expr, tuple[Expr, ...]] = {}
    zero = as_expr(0)
    for part in postorder([root]):
        if part not in active:
            halves[part] = zero, part
        elif part.op in ("add", "neg") or (part.op == "mul" and not active.issuperset(part.args)):
            is_factor = [part.op == "mul" and arg not in active for arg in part.args]
            halves[part] = tuple(
                apply(
                    part.op,
                    *(
                        a if kept else halves[a][k]
                        for a, kept in zip(part.args, is_factor, strict=True)
                    ),
                )
                for k in range(2)
            )
        else:
            halves[part] = part, zero
    return halves[root][0], halves[root][1]


class Linear(NamedTuple):
    """offset + sum(slope * variable), where neither offset nor slopes hold a variable."""

    offset: Expr
    slopes: dict[Expr, Expr]

    def transformed(self, change: Callable[[Expr], Expr]) -> Linear:
        return Linear(change(self.offset), {k: change(v) for k, v in self.slopes.items()})


def linear_form(root: Expr, is_variable: IsVariable) -> Linear | None:
    """The expression as a linear function of the variables, if it is one."""
    active = depending_on([root], is_variable)
    zero = as_expr(0)
    forms: dict[Expr, Linear | None] = {}
    for part in postorder([root]):
        if part not in active:
            forms[part] = Linear(part, {})
        elif part.is_read:
            direct = part.plane == 0 and not any(arg in active for arg in part.args)
            forms[part] = Linear(zero, {part: as_expr(1)}) if direct else None
        else:
            args = [form for arg in part.args if (form := forms[arg]) is not None]
            forms[part] = linear_step(part.op, args) if len(args) == len(part.args) else None
    return forms[root]


def linear_step(op: str, args: list[Linear]) -> Linear | None:
    """The operation's result on linear functions, if that is linear too."""

    def merged(a: Linear, b: Linear, how: Callable[[Expr, Expr], Expr]) -> Linear:
        zero = as_expr(0)
        keys = {**a.slopes, **b.slopes}
        slopes = {key: how(a.slopes.get(key, zero), b.slopes.get(key, zero)) for key in keys}
        return Linear(how(a.offset, b.offset), slopes)

    if op == "neg":
        return args[0].transformed(lambda x: -x)
    if op == "add":
        return merged(args[0], args[1], lambda x, y: x + y)
    if op == "select" and not args[0].slopes:
        return merged(args[1], args[2], lambda x, y: select(args[0].offset, x, y))
    if op in ("mul", "times") and not args[0].slopes:
        args = args[::-1]
    if op in ("mul", "times", "div") and not args[1].slopes:
        return args[0].transformed(lambda x: apply(op, x, args[1].offset))
    return None


def monomials(value: Expr) -> dict[Expr, Expr]:
    """The expression as a sum of factors with constant coefficients.

    Columns of data go into the coefficients, so that the factors take few distinct values.
    """
    one = as_expr(1)
    found: dict[Expr, dict[Expr, Expr]] = {}
    for part in postorder([value]):
        terms: Sequence[tuple[Expr, Expr]] = [(part, one)]
        args = [list(found[arg].items()) for arg in part.args]
        if part.is_constant:
            terms = [(one, part)]
        elif part.op == "neg":
            terms = [(factor, -amount) for factor, amount in args[0]]
        elif part.op == "add" and part.varies:
            terms = args[0] + args[1]
        elif part.op in ("mul", "times") and min(map(len, args)) == 1:
            terms = [(f * g, a * b) for f, a in args[0] for g, b in args[1]]
        elif part.op == "div" and len(args[1]) == 1:
            terms = [(f / g, a / b) for f, a in args[0] for g, b in args[1]]
        found[part] = {}
        for factor, amount in terms:
            found[part][factor] = found[part].get(factor, as_expr(0)) + amount
    return found[value]
