"""The variables of a network, and what must hold of them together."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import product

from minibugs.algebra.indexing import Floats
from minibugs.errors import DataError, Span, did_you_mean
from minibugs.limits import MAX_TABLE_ENTRIES


@dataclass(frozen=True, eq=False)
class NetNode:
    """One discrete variable of a Bayes net, with its parents and its table."""

    parents: tuple[str, ...]
    states: tuple[str, ...] = ()
    """Empty until the cases or the caller name them."""
    table: Floats | None = None
    """Probabilities, with an axis for each parent and a last one for the states."""
    experience: Floats | None = None
    """For each row of the table, the total of its Dirichlet parameters."""
    span: Span | None = field(default=None, repr=False)


Nodes = Mapping[str, NetNode]
Tables = Mapping[str, Floats]
"""For each variable, an array whose last axes are those of its table."""


def family(nodes: Nodes, name: str) -> tuple[str, ...]:
    """The variables along the axes of a table."""
    return (*nodes[name].parents, name)


def shape_of(nodes: Nodes, name: str) -> tuple[int, ...]:
    return tuple(len(nodes[member].states) for member in family(nodes, name))


def configurations(nodes: Nodes, name: str) -> Iterator[tuple[str, ...]]:
    """The parents' states in each row of a table."""
    return product(*(nodes[parent].states for parent in nodes[name].parents))


def parents_first(nodes: Nodes) -> list[str]:
    try:
        return list(
            TopologicalSorter({k: node.parents for k, node in nodes.items()}).static_order()
        )
    except CycleError as error:
        cycle = error.args[1]
        message = f"the arrows form a cycle: {listed(cycle, ' -> ')}"
        raise DataError(message, nodes[cycle[0]].span, "remove or reverse one of them") from None


def check_structure(nodes: Nodes) -> None:
    """Refuses what is no network, or is past the limit, before any table is made."""
    entries = 0
    for name, node in nodes.items():
        for parent in node.parents:
            if parent not in nodes:
                hint = did_you_mean(parent, nodes) or f"declare {parent} too"
                raise DataError(f"{name} has an undeclared parent, {parent}", node.span, hint)
        if len(set(node.parents)) < len(node.parents):
            raise DataError(f"{name} has the same parent twice", node.span, "remove one")
        entries += math.prod(max(size, 2) for size in shape_of(nodes, name))
        if entries > MAX_TABLE_ENTRIES:
            raise DataError(
                f"with {name} and its {len(node.parents)} parents, the tables pass the limit of "
                f"{MAX_TABLE_ENTRIES:,} entries",
                node.span,
                "give it fewer parents or states",
            )
    parents_first(nodes)


def tables_of(nodes: Nodes) -> dict[str, Floats]:
    """The probabilities of a network that must have them."""
    tables = {name: node.table for name, node in nodes.items() if node.table is not None}
    for name in (name for name in nodes if name not in tables):
        hint = "give a BIF file with its tables, such as `minibugs learn --output` writes"
        raise DataError(f"the network has no probabilities for {name}", nodes[name].span, hint)
    return tables


def listed(words: Sequence[str], joint: str = ", ", most: int = 8) -> str:
    return joint.join([*words[:most], "..."] if len(words) > most else words)
