"""The NumPy evaluator: for constants and checks, and the oracle for the machine code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from minibugs.algebra.expr import HOLE, OPS, Expr, postorder
from minibugs.algebra.indexing import Floats, Ints

Load = Callable[[int, Any], Any]
"""Reads the given cells of a plane."""


def evaluate(
    roots: Sequence[Expr],
    memory: Floats,
    rows: Ints | int,
    rng: np.random.Generator | None = None,
) -> list[Floats]:
    """The values in the given rows, or in that many, for memory of shape (planes, cells)."""
    return _evaluate(roots, lambda plane, cells: memory[plane, cells], rows, rng, None)


def evaluate_known(
    roots: Sequence[Expr], load: Load, rows: Ints | int, given: dict[Expr, Floats]
) -> list[Floats]:
    """What is certain while some cells are unknown (NaN): 0 * x is 0, whatever x is."""
    return _evaluate(roots, load, rows, None, given)


def chosen_cells(cell_sets: Ints, which: Any, choice: Any) -> Ints:
    """The cells that a pick reads: HOLE where the choice is invalid."""
    valid = (choice >= 0) & (choice < cell_sets.shape[1])
    cells = cell_sets[np.asarray(which, np.int64), np.where(valid, choice, 0).astype(np.int64)]
    return np.where(valid, cells, HOLE)


def _evaluate(
    roots: Sequence[Expr],
    load: Load,
    rows: Ints | int,
    rng: np.random.Generator | None,
    given: dict[Expr, Floats] | None,
) -> list[Floats]:
    size = rows if isinstance(rows, int) else len(rows)
    partly = given is not None
    values: dict[Expr, Any] = {}
    with np.errstate(all="ignore"):
        for part in postorder(roots):
            args = [values[arg] for arg in part.args]
            value: Any
            if given and part in given:
                value = given[part]
            elif part.op == "pick":
                value = load(part.plane, chosen_cells(part.data, *args))
            elif part.op not in OPS:
                value = part.data if isinstance(rows, int) or not part.varies else part.data[rows]
                value = value if part.is_constant else load(part.plane, value)
            elif OPS[part.op].random:
                value = np.float64(np.nan) if partly else OPS[part.op].evaluate(rng, size, *args)
            else:
                value = OPS[part.op].evaluate(*args)
                value = _if_certain(part.op, args, value) if partly else value
            values[part] = value
    return [np.broadcast_to(values[root], (size,)) for root in roots]


def _if_certain(op: str, args: list[Any], value: Any) -> Any:
    gaps = [np.isnan(arg) for arg in args]
    unknown = gaps[0] if op == "select" else reduce(np.logical_or, gaps)
    if not unknown.any():
        return value
    value = np.where(unknown, np.nan, value)
    if op in ("mul", "times", "and"):
        return np.where((args[0] == 0) | (args[1] == 0), 0.0, value)
    if op == "add":
        return np.where((args[0] == -np.inf) | (args[1] == -np.inf), -np.inf, value)
    if op == "div":
        return np.where(args[0] == 0, 0.0, value)
    if op == "or":
        return np.where((np.abs(args[0]) > 0) | (np.abs(args[1]) > 0), 1.0, value)
    return value
