"""Cases that the prior rules out: a Dirichlet parameter of 0 stays 0, whatever the cases say."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from minibugs.errors import ModelError
from minibugs.networks.cases import GAP, Cases
from minibugs.networks.elimination import Elimination
from minibugs.networks.nodes import Tables, family

_HINT = "a probability of 0 stays 0: replace it by a small number, or use --bdeu"


def check_each_table(priors: Tables, cases: Cases) -> None:
    for name in (name for name, prior in priors.items() if not prior.all()):
        members, possible = family(cases.nodes, name), priors[name] > 0
        for axis in range(possible.ndim):  # GAP then indexes a last place that stands for any state
            possible = np.append(possible, np.asarray(possible.any(axis=axis, keepdims=True)), axis)
        index = tuple(cases.states[member] for member in members)
        for case in np.flatnonzero(~possible[index] & (cases.counts > 0))[:1]:
            known = [(member, k) for member in members if (k := cases.states[member][case]) != GAP]
            seen = ", ".join(f"{member}={cases.nodes[member].states[k]}" for member, k in known)
            raise cases.error(int(case), f"has {seen}, which the prior rules out", _HINT)


def check_across_gaps(priors: Tables, cases: Cases) -> None:
    """The slow check, for zeros in several tables that together leave a gap no state."""
    if all(prior.all() for prior in priors.values()):
        return
    allowed: dict[str, Any] = {name: (prior[None] > 0) * 1.0 for name, prior in priors.items()}
    for case in np.flatnonzero(cases.has_gap & (cases.counts > 0)).tolist():
        given = {name: int(x[case]) for name, x in cases.states.items() if x[case] != GAP}
        gap = next(name for name in cases.nodes if name not in given)
        with suppress(ModelError):  # too large to check
            if Elimination(cases.nodes, [gap], given).run(allowed)[1][0] == -np.inf:
                raise cases.error(case, "is ruled out by the prior, whatever its gaps hold", _HINT)
