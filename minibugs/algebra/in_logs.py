"""Takes a likelihood that a model writes out by hand, for the ones or zeros trick, into logs."""

from __future__ import annotations

import math

from minibugs.algebra.calculus import combine
from minibugs.algebra.expr import Expr, postorder, rebuild
from minibugs.algebra.ops import equal, log, log_sum_exp, select

_PRODUCTS = ("mul", "times", "div")


def in_logs(density: Expr) -> Expr:
    """The same log density, without those exponentials that it only adds, bounds and takes logs of.

    They would underflow for an observation far from all the components of a mixture.
    """
    parts = postorder([density])
    logged = [part.args[0] for part in parts if part.op == "log"]
    logged += [x for part in parts if part.op == "require" for x in _bounded(part.args[0])]
    needless = {factor for x in logged for factor in _exponentials(x)}
    if not needless:
        return density
    (result,) = rebuild([density], _step)
    return result if needless.isdisjoint(postorder([result])) else density


def _bounded(test: Expr) -> list[Expr]:
    """What a condition holds below 1."""
    if test.op == "and":
        return [x for arg in test.args for x in _bounded(arg)]
    return [test.args[0]] if test.op == "le" and test.args[1].equals(1) else []


def _exponentials(x: Expr) -> list[Expr]:
    """Those of which x is a sum of multiples, where nothing is negative."""
    if x.op == "exp":
        return [x]
    if x.op in ("add", *_PRODUCTS) and all(arg.facts.low >= 0 for arg in x.args):
        return [
            factor for arg in x.args[: 1 if x.op == "div" else 2] for factor in _exponentials(arg)
        ]
    return []


def _step(part: Expr, args: tuple[Expr, ...]) -> Expr | None:
    if part.op == "log" and _exponentials(args[0]):
        return _log(args[0])
    if part.op == "le" and args[1].equals(1) and _exponentials(args[0]):
        return _log(args[0]) <= 0
    if part.op == "le" and args[0].equals(0) and _exponentials(args[1]):
        return _is_number(_log(args[1]))
    return None


def _is_number(x: Expr) -> Expr:
    return equal(x, x)


def _log(x: Expr) -> Expr:
    if x.op == "exp" or not _exponentials(x):
        return log(x)
    if x.op in _PRODUCTS:
        first, second = map(_log, x.args)
        return first - second if x.op == "div" else first + second
    terms = [_log(term) for term in _addends(x)]
    return select(combine("and", list(map(_is_number, terms))), log_sum_exp(*terms), math.nan)


def _addends(x: Expr) -> list[Expr]:
    is_sum = x.op == "add" and all(arg.facts.low >= 0 for arg in x.args)
    return [term for arg in x.args for term in _addends(arg)] if is_sum else [x]
