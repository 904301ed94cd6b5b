"""The probability of a statement that compares one quantity of known distribution with numbers."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.calculus import add_up, linear_form
from minibugs.algebra.evaluate import evaluate_known
from minibugs.algebra.expr import Expr, postorder
from minibugs.exact.solution import Solution

_COMPARISONS = ("lt", "le", "eq")


def exact_probability(solution: Solution, statement: Expr) -> float | None:
    if statement.is_constant:
        return float(statement.data)
    tests = [
        p
        for p in postorder([statement])
        if p.op in _COMPARISONS and not any(q.op in _COMPARISONS for q in postorder(p.args))
    ]
    forms = [linear_form(test.args[0] - test.args[1], lambda _: True) for test in tests]
    if not tests or forms[0] is None or not forms[0].slopes:
        return None
    lead = next(iter(forms[0].slopes))
    quantity = add_up(
        [read * (slope / forms[0].slopes[lead]) for read, slope in forms[0].slopes.items()]
    )
    lines = []
    for form in forms:
        if (
            form is None
            or form.slopes.keys() != forms[0].slopes.keys()
            or form.slopes[lead].equals(0)
        ):
            return None
        if any(
            form.slopes[read] / form.slopes[lead] is not slope / forms[0].slopes[lead]
            for read, slope in forms[0].slopes.items()
        ):
            return None
        lines.append((float(form.offset.data), float(form.slopes[lead].data)))
    marginal = solution.marginals(quantity, 1)
    if marginal is None:
        return None
    cuts = np.unique([-offset / slope for offset, slope in lines])
    if marginal.is_discrete:
        cuts = np.unique([np.floor(cuts), np.ceil(cuts) - 1])
        points = np.append(cuts, cuts[-1] + 1)
    else:
        points = np.concatenate([[-np.inf], cuts[:-1] / 2 + cuts[1:] / 2, [np.inf]])
    compare = {"lt": np.less, "le": np.less_equal, "eq": np.equal}
    given = {
        test: compare[test.op](np.sign(slope) * (points + offset / slope), 0) * 1.0
        for test, (offset, slope) in zip(tests, lines, strict=True)
    }
    (holds,) = evaluate_known([statement], lambda *_: np.float64(np.nan), len(points), given)
    below = np.diff(marginal.cdf(cuts), prepend=0, append=1)
    above = -np.diff(marginal.upper_tail(cuts), prepend=1, append=0)
    masses = np.where(np.cumsum(below) < 0.5, below, above)  # each from its accurate tail
    return None if np.isnan(holds).any() else float(masses[holds != 0].sum())
