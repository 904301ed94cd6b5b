"""Cases drawn from a network."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from minibugs.algebra.indexing import Ints, group_rows
from minibugs.errors import UsageError
from minibugs.limits import MAX_ELEMENTS
from minibugs.networks.cases import GAP
from minibugs.networks.nodes import Nodes, parents_first, tables_of
from minibugs.results.text import Report, as_text_cell


class Simulated(Report):
    """A case file. Each cell is missing independently, with probability `missing`."""

    def __init__(self, nodes: Nodes, count: int, missing: float, seed: int) -> None:
        if count * len(nodes) > MAX_ELEMENTS:
            message = f"{count:,} cases of {len(nodes)} variables pass the limit"
            raise UsageError(f"{message} of {MAX_ELEMENTS:,} cells", hint="ask for fewer cases")
        self._nodes, self.seed, self.notes = nodes, seed, []
        tables, rng = tables_of(nodes), np.random.default_rng(seed)
        self._states: dict[str, Ints] = {name: np.zeros(count, np.int32) for name in nodes}
        for name in parents_first(nodes):
            row = tuple(self._states[parent] for parent in nodes[name].parents)
            chance = rng.random(count)
            for bound in np.moveaxis(tables[name].cumsum(axis=-1), -1, 0)[:-1]:
                self._states[name] += chance >= bound[row]
        for states in self._states.values() if missing else ():
            states[rng.random(count) < missing] = GAP

    def to_dict(self) -> dict[str, Any]:
        cases = {
            name: np.array([*self._nodes[name].states, None], object)[states].tolist()
            for name, states in self._states.items()
        }
        return {"cases": cases, "seed": self.seed}

    def to_csv(self) -> str:
        columns = list(self._states.values())
        first, case = group_rows(columns, len(columns[0]))
        cells = []
        for node, states in zip(self._nodes.values(), columns, strict=True):
            gap = next((mark for mark in ("NA", "?", "*") if mark not in node.states), "")
            cells.append(np.array([*map(_cell, node.states), gap], object)[states[first]])
        lines = np.array([",".join(row) + "\n" for row in zip(*cells, strict=True)], object)
        return ",".join(map(_cell, self._nodes)) + "\n" + "".join(lines[case])

    def __str__(self) -> str:
        return self.to_csv().removesuffix("\n")


def _cell(label: str) -> str:
    """In quotes if it could pass for a separator, a comment or a formula."""
    if re.fullmatch(r"-?[\d.]+|\w[\w.-]*", label):
        return label
    return '"' + as_text_cell(label).replace('"', '""') + '"'
