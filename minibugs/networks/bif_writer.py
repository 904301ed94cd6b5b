"""A network as BIF text, in the part of the format that pyAgrum and pgmpy both read."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import product
from urllib.parse import quote

from minibugs.networks.nodes import Nodes, family, listed, tables_of
from minibugs.networks.spelling import respelled

_KEYWORDS = "default|discrete|network|probability|property|table|type|variable"
_PORTABLE = re.compile(
    rf"(?!(?:{_KEYWORDS})$)[a-z_][\w.-]*|-?\d+|\d+[a-df-z_]\w*", re.ASCII | re.IGNORECASE
)


def _portable(text: str) -> str:
    name = text if _PORTABLE.fullmatch(text) else re.sub(r"\W", "_", text, flags=re.ASCII)
    name = re.sub(r"(table|default)(?=[-.\deE])", r"\1_", name)  # pgmpy would see numbers
    return name if _PORTABLE.fullmatch(name) else f"_{name}"


def _portable_name(text: str) -> str:
    """Only a state may be a number."""
    return re.sub(r"^-?(\d+)$", r"_\1", _portable(text))


def spelling_notes(nodes: Nodes) -> list[str]:
    spellings = [*respelled(nodes, _portable_name).items()]
    for node in nodes.values():
        spellings += respelled(node.states, _portable).items()
    changes = [f"{text!r} as {name}" for text, name in dict.fromkeys(spellings) if name != text]
    note = (
        f"so that other programs can read the BIF file, it spells {listed(changes, most=3)}; "
        "minibugs reads the original spellings back from its properties"
    )
    return [note] if changes else []


def bif_lines(nodes: Nodes) -> Iterator[str]:
    tables, names = tables_of(nodes), respelled(nodes, _portable_name)
    states = {name: [*respelled(node.states, _portable).values()] for name, node in nodes.items()}
    yield "network unknown {\n}\n"
    for name, node in nodes.items():
        yield f"variable {names[name]} {{\n"
        yield f"  type discrete [ {len(node.states)} ] {{ {', '.join(states[name])} }};\n"
        if (own := [name, *node.states]) != [names[name], *states[name]]:
            yield f'  property spelling = "{" ".join(map(quote, own))}";\n'
        if node.experience is not None:
            yield f'  property experience = "{_joined(node.experience.ravel().tolist(), " ")}";\n'
        yield "}\n"
    for name, node in nodes.items():
        *parents, child = (names[member] for member in family(nodes, name))
        heading = f"{child} | {', '.join(parents)}" if parents else child
        yield f"probability ( {heading} ) {{\n"
        given = product(*(states[parent] for parent in node.parents))
        rows = tables[name].reshape(-1, len(node.states)).tolist()
        for labels, row in zip(given, rows, strict=True):
            head = f"({', '.join(labels)})" if parents else "table"
            yield f"  {head} {_joined(row, ', ')};\n"
        yield "}\n"


def _joined(numbers: Iterable[float], joint: str) -> str:
    return joint.join(map(repr, numbers))
