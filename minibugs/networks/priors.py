"""The Dirichlet prior of each row of each table."""

from __future__ import annotations

import math
from numbers import Real

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.errors import UsageError
from minibugs.networks.nodes import Nodes, Tables, shape_of

_LEAST, _MOST = 1e-6, 1e12
"""The range of a prior's total. Beyond it, rounding loses either the prior or the counts."""


def dirichlet_priors(nodes: Nodes, experience: float | None, bdeu: float | None) -> Tables:
    """With neither option, a table goes on from its stored experience, or has 1 for each state."""
    if experience is not None and bdeu is not None:
        raise UsageError("--experience and --bdeu are two priors", hint="choose one")
    for total in (experience, bdeu):
        if total is not None and not (isinstance(total, Real) and _LEAST <= total <= _MOST):
            message = f"a prior's number of cases must be from {_LEAST} to {_MOST:g}, not {total!r}"
            raise UsageError(message)

    def prior(name: str) -> Floats:
        node, shape = nodes[name], shape_of(nodes, name)
        if bdeu is not None:
            return np.full(shape, bdeu / math.prod(shape))
        table = np.full(shape, 1 / shape[-1]) if node.table is None else node.table
        if experience is not None:
            return table * experience
        return np.ones(shape) if node.experience is None else table * node.experience[..., None]

    return {name: prior(name) for name in nodes}
