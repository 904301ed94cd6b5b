"""A model's directed graph with plates, as DOT, as Mermaid, and as Graphviz draws it."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple

from minibugs.errors import UsageError
from minibugs.results.files import PathLike, ending_of, write_bytes
from minibugs.results.text import Report
from minibugs.syntax.dependence import values_read
from minibugs.syntax.tree import Call, Relation, Variable, walk

_ENDINGS = {"gv": "dot", "mmd": "mermaid"} | {each: each for each in ("dot", "svg", "png", "pdf")}
_MOST_LAID_OUT = 2000
"""Nodes or edges. Graphviz's dot is very slow with more."""


class DiagramNode(NamedTuple):
    """One node of the picture, which stands for a statement and all its rows."""

    label: str
    kind: str
    """A key of the styles below."""
    distribution: str | None
    plates: tuple[str, ...]
    """The loops around it, from the outside in."""


class _Style(NamedTuple):
    dot: str
    mermaid_shape: str
    mermaid: str


_STYLES = {
    "unknown": _Style("", "([%s])", "fill:#fff"),
    "observed": _Style('style=filled, fillcolor="#c4cad1"', "([%s])", "fill:#c4cad1"),
    "partly_observed": _Style('style=filled, fillcolor="#e8ebee"', "([%s])", "fill:#e8ebee"),
    "deterministic": _Style("style=dashed", "([%s])", "fill:#fff,stroke-dasharray:4"),
    "constant": _Style("shape=box, height=0.3, width=0.3", "[%s]", "fill:#fff"),
}


@dataclass(repr=False)
class Diagram(Report):
    """One node for each of a model's arrays. `str()` gives DOT."""

    nodes: dict[str, DiagramNode]
    edges: list[tuple[str, str]]
    """From parent to child."""
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {"nodes": {name: n._asdict() for name, n in self.nodes.items()}, "edges": self.edges}

    def _nested(
        self,
        node: Callable[[str, DiagramNode], str],
        opening: Callable[[int, str], str],
        closing: str,
    ) -> Iterator[str]:
        """The lines of the nodes, inside those of their plates."""
        numbers = count(1)

        def lines(names: Sequence[str], depth: int) -> Iterator[str]:
            indent, inner = "  " * (depth + 1), defaultdict(list)
            for name in names:
                if plates := self.nodes[name].plates[depth:]:
                    inner[plates[0]].append(name)
                else:
                    yield indent + node(name, self.nodes[name])
            for plate, members in inner.items():
                yield indent + opening(next(numbers), plate)
                yield from lines(members, depth + 1)
                yield indent + closing

        return lines(list(self.nodes), 0)

    def to_dot(self) -> str:
        def node(name: str, each: DiagramNode) -> str:
            label = r"\n".join(map(_dot_text, _label_lines(each)))
            return f'"{name}" [label="{label}", {_STYLES[each.kind].dot}'.rstrip(", ") + "]"

        def opening(number: int, plate: str) -> str:
            return f'subgraph cluster_{number} {{ label="{_dot_text(plate)}"'

        lines = [
            "digraph model {",
            "  graph [fontname=Helvetica, fontsize=11, labelloc=b, labeljust=r, style=rounded]",
            "  node [fontname=Helvetica, fontsize=12]",
            *self._nested(node, opening, "}"),
            *(f'  "{parent}" -> "{child}"' for parent, child in self.edges),
        ]
        return "\n".join(lines) + "\n}\n"

    def to_mermaid(self) -> str:
        ids = {name: f"n{k}" for k, name in enumerate(self.nodes, 1)}  # a name may be a keyword

        def node(name: str, each: DiagramNode) -> str:
            label = '"' + "<br>".join(map(_mermaid_text, _label_lines(each))) + '"'
            return f"{ids[name]}{_STYLES[each.kind].mermaid_shape % label}:::{each.kind}"

        def opening(number: int, plate: str) -> str:
            return f'subgraph plate{number} ["{_mermaid_text(plate)}"]'

        kinds = dict.fromkeys(each.kind for each in self.nodes.values())
        lines = [
            "flowchart TD",
            *self._nested(node, opening, "end"),
            *(f"  {ids[parent]} --> {ids[child]}" for parent, child in self.edges),
            *(
                f"  classDef {kind} {_STYLES[kind].mermaid},stroke:#333,color:#000"
                for kind in kinds
            ),
        ]
        return "\n".join(lines) + "\n"

    def to_svg(self) -> str:
        return self.to_bytes("svg").decode()

    def to_bytes(self, format: str) -> bytes:
        """As dot or mermaid or, where Graphviz is installed, as svg, png or pdf."""
        if format in ("dot", "mermaid"):
            return (self.to_dot() if format == "dot" else self.to_mermaid()).encode()
        if not (program := shutil.which("dot")):
            raise UsageError(
                f"drawing {format.upper()} needs the program dot of Graphviz, which was not found",
                hint="install it from https://graphviz.org, or write DOT or Mermaid",
            )
        if max(len(self.nodes), len(self.edges)) > _MOST_LAID_OUT:
            raise UsageError(
                f"the graph has over {_MOST_LAID_OUT:,} nodes or arrows, too many to lay out",
                hint="write DOT, and draw that with Graphviz's sfdp",
            )
        call = [program, f"-T{format}"]
        if format == "png":
            call.append("-Gdpi=150")
        drawn = subprocess.run(call, input=self.to_bytes("dot"), capture_output=True, check=False)
        if drawn.returncode:
            raise UsageError(f"Graphviz failed: {drawn.stderr.decode(errors='replace').strip()}")
        return drawn.stdout

    def save(self, path: PathLike, format: str | None = None) -> None:
        """In the format that the file's ending names, unless another is given."""
        write_bytes(path, self.to_bytes(format or _ENDINGS[ending_of(path, sorted(_ENDINGS))]))

    def __str__(self) -> str:
        return self.to_dot().rstrip()

    def _repr_html_(self) -> str:
        try:
            svg = self.to_svg()
        except UsageError:
            return super()._repr_html_()
        return svg[svg.index("<svg") :]


def _label_lines(node: DiagramNode) -> list[str]:
    return [node.label, *([f"~ {node.distribution}"] if node.distribution else [])]


def _dot_text(text: str) -> str:
    return re.sub(r'[\\"]', r"\\\g<0>", text).replace("&", "&amp;")


def _mermaid_text(text: str) -> str:
    return re.sub(r"[^\w .,:+\-~()\[\]]|_\b|\b_", lambda sign: f"#{ord(sign[0])};", text)


def diagram_of(relations: Sequence[Relation], given: Mapping[str, bool]) -> Diagram:
    """`given` says, of each array in the data, whether it is free of gaps."""
    defined, read = defaultdict(list), defaultdict(list)
    edges: dict[tuple[str, str], None] = {}
    for relation in relations:
        name, plates = relation.target.name, _plates(relation)
        law = relation.value.name if isinstance(relation.value, Call) else None
        kind = {None: "unknown", True: "observed", False: "partly_observed"}[given.get(name)]
        if not relation.stochastic:
            kind, law = "deterministic", None
        defined[name].append(
            DiagramNode(relation.target.span.text, kind, law, tuple(plates.values()))
        )
        for parent in _parents(relation):
            used = {part.name for part in walk(parent) if isinstance(part, Variable)}
            own = tuple(plate for counter, plate in plates.items() if counter in used)
            read[parent.name].append(DiagramNode(parent.span.text, "constant", None, own))
            edges[parent.name, name] = None
    nodes = {name: _merged(name, mentions) for name, mentions in (read | defined).items()}
    return Diagram(nodes, list(edges))


def _plates(relation: Relation) -> dict[str, str]:
    loops = relation.loops
    return {
        each.counter: f"{each.counter} in {each.over.span.text}" for each in loops if each.counter
    }


def _parents(relation: Relation) -> list[Variable]:
    """What a statement reads, but for its counters and for arrays of which only the size counts."""
    variables, counters = values_read(replace(relation, loops=()).expressions()), _plates(relation)
    return [each for each in variables if each.subscripts or each.name not in counters]


def _merged(name: str, mentions: list[DiagramNode]) -> DiagramNode:
    """The random mention in the most plates stands for the array, with what its equals share."""

    def rank(node: DiagramNode) -> tuple[bool, int]:
        return node.distribution is not None, len(node.plates)

    first = max(mentions, key=rank)
    equals = [node for node in mentions if rank(node) == rank(first)]
    laws = dict.fromkeys(node.distribution for node in equals if node.distribution)
    label = first.label if all(node.label == first.label for node in equals) else name
    return first._replace(label=label, distribution=", ".join(laws) or None)
