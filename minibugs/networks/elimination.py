"""Variable elimination, for many draws of the tables at once."""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.errors import ModelError
from minibugs.limits import MAX_TABLE_ENTRIES
from minibugs.networks.nodes import Nodes, Tables, family, listed


class _Factor(NamedTuple):
    """An array with an axis for each variable, and a last one for the draws."""

    variables: tuple[str, ...]
    values: Floats


class Elimination:
    """A plan for the joint distribution of the `wanted` variables, given states of others."""

    def __init__(self, nodes: Nodes, wanted: Sequence[str], given: Mapping[str, int]) -> None:
        self.nodes, self.wanted, self.given = nodes, tuple(wanted), given
        self.needed = self._with_ancestors([*wanted, *given])
        """The variables whose tables matter."""
        self.work = sum(self._size(family(nodes, name)) for name in self.needed)
        """The entries of all the tables that one draw reads or makes."""
        self._order = self._smallest_first()

    def _with_ancestors(self, names: list[str]) -> list[str]:
        found = set(names)
        for name in names:
            fresh = [parent for parent in self.nodes[name].parents if parent not in found]
            found.update(fresh)
            names += fresh
        return names

    def _size(self, variables: Sequence[str] | set[str]) -> int:
        return math.prod(len(self.nodes[name].states) for name in variables)

    def _smallest_first(self) -> dict[str, int]:
        """Each step sums out the variable that takes the smallest table."""
        linked: dict[str, set[str]] = {name: set() for name in self.needed}
        for name in self.needed:
            members = set(family(self.nodes, name)).difference(self.given)
            for member in members:
                linked[member] |= members
        open_names = linked.keys() - {*self.wanted, *self.given}
        queue = sorted((self._size(linked[name]), name) for name in open_names)
        order: dict[str, int] = {}
        while queue:
            size, name = heapq.heappop(queue)
            if name in order or size != self._size(linked[name]):
                continue  # superseded by a later entry
            if size > MAX_TABLE_ENTRIES:
                raise ModelError(
                    f"summing out {listed(sorted(linked[name]))} takes a table past the limit of "
                    f"{MAX_TABLE_ENTRIES:,} entries",
                    hint="give the states of more variables, or remove some arrows",
                )
            order[name], self.work = len(order), self.work + size
            for other in linked[name] - {name}:
                linked[other] = (linked[other] | linked[name]) - {name}
                if other in open_names:
                    heapq.heappush(queue, (self._size(linked[other]), other))
        return order

    def run(self, tables: Tables) -> tuple[Floats, Floats]:
        """For each draw of the tables: the distribution, and the log chance of `given`."""
        buckets: list[list[_Factor]] = [[] for _ in range(len(self._order) + 1)]

        def file(factor: _Factor) -> None:
            steps = (self._order[name] for name in factor.variables if name in self._order)
            buckets[min(steps, default=-1)].append(factor)

        for name in self.needed:
            members = family(self.nodes, name)
            part = np.moveaxis(tables[name], 0, -1)[
                tuple(self.given.get(member, slice(None)) for member in members)
            ]
            file(_Factor(tuple(member for member in members if member not in self.given), part))
        log_chance = np.zeros(len(tables[self.wanted[0]]))
        for name, step in self._order.items():
            variables, values = _product(buckets[step], log_chance)
            rest = tuple(other for other in variables if other != name)
            file(_Factor(rest, values.sum(axis=variables.index(name))))
            buckets[step] = []
        variables, values = _product(buckets[-1], log_chance)
        return values.transpose(-1, *map(variables.index, self.wanted)), log_chance


def _product(factors: Sequence[_Factor], log_scale: Floats) -> _Factor:
    """Scaled to add up to 1 as it grows, so that much evidence cannot underflow."""
    variables: tuple[str, ...] = ()
    values = np.ones(len(log_scale))
    for factor in factors:
        old = [*range(1, len(variables) + 1), 0]
        variables = tuple(dict.fromkeys(variables + factor.variables))
        new = [*(variables.index(name) + 1 for name in factor.variables), 0]
        operands: list[Any] = [values, old, factor.values, new]
        values = np.einsum(*operands, [*range(1, len(variables) + 1), 0])
        total = values.reshape(-1, len(log_scale)).sum(axis=0)
        values /= np.where(total > 0, total, 1)
        with np.errstate(divide="ignore"):
            log_scale += np.log(total)
    return _Factor(variables, values)


def marginal(nodes: Nodes, tables: Tables, wanted: Sequence[str]) -> Floats:
    """The joint distribution of some variables under one set of tables."""
    plan = Elimination(nodes, wanted, {})
    return np.asarray(plan.run({name: tables[name][None] for name in plan.needed})[0][0])
