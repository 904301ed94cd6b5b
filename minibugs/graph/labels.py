"""The labels of an array's positions: a[Cook] is a[4], if Cook has the code 4."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from minibugs.data.labels import fold
from minibugs.errors import UsageError, did_you_mean
from minibugs.graph.domains import Domains
from minibugs.syntax.tree import Relation

Codings = Mapping[str, Mapping[str, int]]

_QUOTED = r""""[^"]*"|'[^']*'"""
_SUBSCRIPTED = re.compile(rf"([^\W\d][\w.]*)\s*\[((?:(?:{_QUOTED})(?=\s*[,\]])|[^][])*+)\]")
_SUBSCRIPT = re.compile(rf"""\s*(?:{_QUOTED})\s*(?=,|$)|[^,]*""")


def coding_of(codings: Codings, element: str) -> Mapping[str, int]:
    """That of the array of an element such as `y[3]`. It is empty if the array holds numbers."""
    return codings.get(element.partition("[")[0], {})


def labels_by_code(codings: Codings, element: str) -> dict[float, str]:
    return {code: label for label, code in coding_of(codings, element).items()}


def _written(label: str) -> str:
    """In quotes, if it could be taken for a number or for more than one subscript."""
    return f'"{label}"' if re.search(r"[][,]|^[\d\s:.+-]*$", label) else label


def _subscripts(text: str) -> list[str]:
    found, start = [], 0
    while start <= len(text) and (match := _SUBSCRIPT.match(text, start)):
        found.append(match[0].strip())
        start = match.end() + 1
    return found


@dataclass(frozen=True)
class Labels:
    """The text labels of arrays' positions, from the columns of text that subscript them."""

    axes: Mapping[tuple[str, int], Mapping[int, str]] = field(default_factory=dict)
    """For an array and the place of a subscript, the label of each position from 1."""

    @staticmethod
    def of(relations: Iterable[Relation], codings: Codings) -> Labels:
        axes: dict[tuple[str, int], dict[int, str]] = {}
        domains = Domains(relations if codings else (), codings)
        for name, coding in codings.items():
            for axis in domains.axes(name):
                if axis.others is None:
                    own = axes.setdefault((axis.array, axis.slot), {})
                    own.update({code: label for label, code in coding.items()})
        return Labels(axes)

    def at(self, array: str, slot: int, position: int) -> str | None:
        return self.axes.get((array, slot), {}).get(position)

    def labelled(self, element: str) -> str:
        """From a name such as `a[4,2]`."""
        if not (self.axes and (match := re.fullmatch(r"(.+)\[([\d,]+)\]", element))):
            return element
        numbers = match[2].split(",")
        labels = [self.at(match[1], slot, int(number)) for slot, number in enumerate(numbers)]
        parts = (_written(x) if x else number for x, number in zip(labels, numbers, strict=True))
        return f"{match[1]}[{','.join(parts)}]"

    def numbered(self, text: str, nodes: Iterable[str] = ()) -> str:
        """An expression with numbers in place of its labels. Other words must name `nodes`."""

        def element(match: re.Match[str]) -> str:
            parts = enumerate(_subscripts(match[2]))
            return f"{match[1]}[{','.join(self._number(match[1], *part, nodes) for part in parts)}]"

        return _SUBSCRIPTED.sub(element, text) if self.axes else text

    def _number(self, array: str, slot: int, subscript: str, nodes: Iterable[str]) -> str:
        codes = {label: code for code, label in self.axes.get((array, slot), {}).items()}
        is_quoted = len(subscript) > 1 and subscript[0] == subscript[-1] and subscript[0] in "\"'"
        word = subscript[1:-1] if is_quoted else subscript
        if not codes or not (is_quoted or _written(word) == word):
            return subscript
        alike = [code for label, code in codes.items() if fold(label) == fold(word)]
        if word in codes or (len(alike) == 1 and word not in nodes):
            return str(codes.get(word, alike[0]))
        if is_quoted or (re.fullmatch(r"[\w. ]+", word) and word not in nodes):
            hint = did_you_mean(word, codes) or f"its labels are {', '.join(list(codes)[:12])}"
            raise UsageError(f"{array} has no element labelled {word}", hint=hint)
        return subscript
