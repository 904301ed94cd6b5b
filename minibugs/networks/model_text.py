"""The BUGS model of a network: a dcat node for each variable, and a ddirch for each row."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from minibugs.networks.nodes import Nodes, Tables, shape_of
from minibugs.networks.spelling import respelled

_RESERVED = re.compile(r"i|j\d+|(?:p|prior|state)\..*|row\.of\.case|case\.count|deviance")


def identifier(text: str) -> str:
    name = re.sub(r"[^\w.]", ".", text)
    return name if re.match(r"[^\W\d_]", name) and not _RESERVED.fullmatch(name) else f"x.{name}"


@dataclass(frozen=True)
class ModelText:
    """A network with its priors, as the text of a BUGS model."""

    nodes: Nodes
    priors: Tables
    names: dict[str, str]
    """What the model calls each variable. Its table is p.NAME, and its prior prior.NAME."""

    @staticmethod
    def of(nodes: Nodes, priors: Tables) -> ModelText:
        return ModelText(nodes, priors, respelled(nodes, identifier))

    def is_even(self, name: str) -> bool:
        """Whether the prior is one number, which the text then holds itself."""
        return bool(np.ptp(self.priors[name]) == 0)

    def lines(self, size: str, prefix: str = "") -> Iterator[str]:
        """The model block for `size` cases, in which `prefix` comes before each variable."""
        yield "model {"
        yield f"  for (i in 1:{size}) {{"
        for name, node in self.nodes.items():
            own, row = self.names[name], [f"{prefix}{self.names[p]}[i], " for p in node.parents]
            yield f"    {prefix}{own}[i] ~ dcat(p.{own}[{''.join(row)}])"
        yield "  }"
        for name in self.nodes:
            own, (*sizes, states) = self.names[name], shape_of(self.nodes, name)
            row = [f"j{depth}, " for depth, _ in enumerate(sizes, 1)]
            prior = f"prior.{own}[{''.join(row)}]"
            if self.is_even(name):
                prior = f"rep({number(self.priors[name].flat[0])}, {states})"
            for depth, extent in enumerate(sizes, 1):
                yield f"{'  ' * depth}for (j{depth} in 1:{extent}) {{"
            yield f"{'  ' * (len(sizes) + 1)}p.{own}[{''.join(row)}1:{states}] ~ ddirch({prior})"
            yield from ("  " * depth + "}" for depth in range(len(sizes), 0, -1))
        yield "}"


def number(x: float) -> str:
    return f"{x:.15g}"
