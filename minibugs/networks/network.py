"""A network, from wherever it is given."""

from __future__ import annotations

import os
import re
from pathlib import Path

from minibugs.errors import DataError, Source, UsageError
from minibugs.networks.bif_reader import read_bif
from minibugs.networks.bif_writer import bif_lines, spelling_notes
from minibugs.networks.nodes import NetNode, Nodes
from minibugs.networks.notation import read_structure, structure_text
from minibugs.results.files import PathLike, write_text
from minibugs.text import read_source, source_from_text

_STRUCTURE = re.compile(r"\s*\[")
_BIF = re.compile(r"(?:\s|//.*+|/\*[\s\S]*?\*/)*+(?:network|variable)\b[^{~<]*\{", re.IGNORECASE)


def _source(given: PathLike) -> Source:
    is_text = _STRUCTURE.match(str(given)) or _BIF.match(str(given))
    if is_text and not os.path.exists(given):
        return source_from_text("network", str(given))
    return read_source(Path(given))


def is_network(source: str | Path) -> bool:
    """Whether a file or a text holds BIF or a structure in bnlearn's notation."""
    try:
        text = _source(source).text
    except DataError:
        return False
    return bool(_STRUCTURE.match(text) or _BIF.match(text))


class Network:
    """A discrete Bayes net, from a BIF file, BIF text or a structure such as `[A][B|A]`.

    `network["B"]` has the variable's `parents`, `states`, `table` and `experience`.
    """

    def __init__(self, source: PathLike | Nodes) -> None:
        self.nodes: Nodes
        if isinstance(source, str | os.PathLike):
            text = _source(source)
            self.nodes = (read_structure if _STRUCTURE.match(text.text) else read_bif)(text)
        elif isinstance(source, dict) and {type(node) for node in source.values()} == {NetNode}:
            self.nodes = source
        else:
            raise UsageError(f"a network is a path or its text, not {type(source).__name__}")

    def __getitem__(self, name: str) -> NetNode:
        return self.nodes[name]

    def to_bif(self) -> str:
        return "".join(bif_lines(self.nodes))

    def save(self, path: PathLike) -> list[str]:
        """Writes a BIF file. Gives any notes on it."""
        write_text(path, bif_lines(self.nodes))
        return spelling_notes(self.nodes)

    def __repr__(self) -> str:
        return f"Network({structure_text(self.nodes)!r})"
