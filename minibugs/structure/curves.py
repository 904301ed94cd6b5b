"""The parameters that shape a curve in a covariate, such as a rate, a period or a threshold.

A likelihood is seldom far from concave in the others, and its modes in these lie where they are in
proportion to the covariate.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from minibugs.algebra.expr import Expr, Plane, postorder
from minibugs.algebra.indexing import Floats
from minibugs.algebra.nodes import Map
from minibugs.structure.target import Target

_LINEAR = ("add", "neg", "mul", "times")
_LARGEST_LOG = 50


def shape_parameters(target: Target) -> dict[int, Floats]:
    """For each such unknown, the values of the covariates that it meets."""
    formulas = [node.exprs[0] for node in target.nodes if isinstance(node, Map)]
    for plate in target.plates:
        links = plate.distribution.log_concave.links
        formulas += [x.args[0] if x.op in links else x for x in plate.law.scalars()]
    unknowns, found = target.unknowns(), dict[int, list[Floats]]()
    for curve in (curve for formula in formulas for curve in _curves(formula)):
        parts = postorder([curve])
        covariates = [part.data for part in parts if part.is_constant and part.varies]
        shared = [part for part in parts if part.op == "ref" and not part.varies]
        for read in shared if covariates else ():
            x = np.concatenate(covariates)
            if read.plane == Plane.LOG:  # then the covariate's log was taken too, with some sign
                x = np.exp(np.append(x, -x).clip(-_LARGEST_LOG, _LARGEST_LOG))
            sources = target.flow.upstream(target.store.mask(read.data.reshape(1)))
            for cell in unknowns[sources[unknowns]]:
                found.setdefault(int(cell), []).append(x)
    return {cell: np.concatenate(columns) for cell, columns in found.items()}


def _curves(formula: Expr) -> Iterator[Expr]:
    """The outermost parts that are not sums or products."""
    pending, seen = [formula], set()
    while pending:
        part = pending.pop()
        if part in seen or not part.args:
            continue
        seen.add(part)
        if part.op in _LINEAR:
            pending += part.args
        elif part.op == "div":
            pending.append(part.args[0])
            yield part.args[1]
        else:
            yield part
