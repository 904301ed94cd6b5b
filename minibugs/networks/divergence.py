"""The Kullback-Leibler divergence of one network from another."""

from __future__ import annotations

from functools import cache, partial

import numpy as np

from minibugs.errors import DataError
from minibugs.networks.elimination import marginal
from minibugs.networks.nodes import Nodes, family, listed, tables_of


def require_comparable(truth: Nodes, nodes: Nodes) -> None:
    tables_of(truth)
    hint = "its arrows may differ, but it needs the same variables and states"
    if odd := sorted(truth.keys() ^ nodes.keys()):
        raise DataError(f"only one of the truth and the network has {listed(odd)}", hint=hint)
    for name, node in nodes.items():
        if odd := sorted(set(node.states) ^ set(truth[name].states)):
            message = f"only one of the truth and the network has {name}={odd[0]}"
            raise DataError(message, truth[name].span, hint)


def divergence(truth: Nodes, learned: Nodes) -> float:
    """KL(truth || learned), in nats for each case."""
    true_marginal, total = cache(partial(marginal, truth, tables_of(truth))), 0.0
    for sign, nodes in ((1, truth), (-1, learned)):
        for name, table in tables_of(nodes).items():
            members = family(nodes, name)
            order = np.ix_(*([*map(truth[m].states.index, nodes[m].states)] for m in members))
            chances = true_marginal(members)[order]
            with np.errstate(divide="ignore"):
                total += sign * float(chances[chances > 0] @ np.log(table[chances > 0]))
    return max(0.0, total)
