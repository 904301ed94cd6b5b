"""Structures in bnlearn's notation, such as `[A][B][C|A:B]`."""

from __future__ import annotations

import re

from minibugs.errors import DataError, Source, Span
from minibugs.networks.nodes import NetNode, Nodes, check_structure

_NAME = r"\s*+[^\[\]|:]++"
_ENTRY = re.compile(rf"\[({_NAME})(?:\|({_NAME}(?::{_NAME})*+))?\]|\S")


def read_structure(source: Source) -> Nodes:
    nodes: dict[str, NetNode] = {}
    for entry in _ENTRY.finditer(source.text):
        span = Span(source, *entry.span())
        if not entry[1]:
            hint = "write each variable in brackets, with its parents after a bar: [A][B][C|A:B]"
            raise DataError("the structure cannot be read from here on", span, hint)
        name, *parents = (
            " ".join(word.split()) for word in (entry[1], *(entry[2] or "").split(":")) if word
        )
        if name in nodes:
            raise DataError(f"{name} is declared twice", span, "list all its parents in one place")
        nodes[name] = NetNode(tuple(parents), span=span)
    check_structure(nodes)
    return nodes


def structure_text(nodes: Nodes) -> str:
    return "".join(
        f"[{name}|{':'.join(node.parents)}]" if node.parents else f"[{name}]"
        for name, node in nodes.items()
    )
