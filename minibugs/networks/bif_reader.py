"""BIF text to the variables of a network."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache
from itertools import chain
from urllib.parse import unquote

import numpy as np
from lark import Lark, Token, Tree, UnexpectedInput

from minibugs.algebra.indexing import Floats
from minibugs.bundled_files import bundled
from minibugs.errors import DataError, Source, Span, did_you_mean
from minibugs.networks.nodes import NetNode, Nodes, check_structure, listed, shape_of

_ROUNDING = 0.0101
"""How far from 1 a row may add up: thirds are often written as 0.33."""

_EXAMPLE = (
    "BIF looks like: variable A { type discrete [ 2 ] { no, yes }; } "
    "probability ( A ) { table 0.9, 0.1; }"
)


@cache
def _lark() -> Lark:
    return Lark((bundled("grammar") / "bif.lark").read_text(encoding="utf-8"), parser="lalr")


def read_bif(source: Source) -> Nodes:
    try:
        tree = _lark().parse(source.text)
    except UnexpectedInput as error:
        start = error.pos_in_stream or 0
        ends = getattr(getattr(error, "token", None), "type", "") == "$END"
        message = "the file ends too early" if ends else "this cannot be read as BIF"
        raise DataError(message, Span(source, start, start + 1), _EXAMPLE) from None
    return _Reader(source).nodes_of(tree)


def _parts(tree: Tree[Token], *kinds: str) -> list[Tree[Token]]:
    return [part for part in tree.children if isinstance(part, Tree) and part.data in kinds]


def _tokens(tree: Tree[Token]) -> list[Token]:
    return list(tree.scan_values(lambda _: True))


def _names(tree: Tree[Token], count: int | None = None) -> list[str]:
    """The names between the commas, unless there are no commas and more than one is expected."""
    items = re.findall(r'(?:"[^"]+"|[^,"])+', " ".join(_tokens(tree)))
    groups = [[word.strip('"') for word in re.findall(r'"[^"]+"|[^\s"]+', item)] for item in items]
    groups = [group for group in groups if group] or [[","]]
    return groups[0] if len(groups) == 1 and count != 1 else list(map(" ".join, groups))


class _Reader:
    """The variables and tables of a BIF file, gathered block by block and checked."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.nodes: dict[str, NetNode] = {}
        self.properties: dict[str, dict[str, Token]] = {}

    def span(self, part: Tree[Token] | Token) -> Span:
        tokens = _tokens(part) if isinstance(part, Tree) else [part]
        return Span(self.source, tokens[0].start_pos or 0, tokens[-1].end_pos or 0)

    def nodes_of(self, tree: Tree[Token]) -> Nodes:
        for variable in _parts(tree, "variable"):
            self._declare(variable)
        if not self.nodes:
            raise DataError(f"{self.source.name} declares no variables", hint=_EXAMPLE)
        blocks: dict[str, Tree[Token]] = {}
        for block in _parts(tree, "probability"):
            heads = _parts(block, "names")
            name, *parents = chain.from_iterable(map(self._variables, heads))
            span = self.span(heads[0])
            if name not in self.nodes:
                hint = did_you_mean(name, self.nodes) or "add its variable block"
                raise DataError(f"{name} is not declared", span, hint)
            if blocks.setdefault(name, block) is not block:
                raise DataError(f"{name} has two probability blocks", span, "remove one")
            self.nodes[name] = replace(self.nodes[name], parents=tuple(parents), span=span)
        check_structure(self.nodes)
        for name, node in self.nodes.items():
            if name not in blocks:
                hint = f"add one, if only to name its parents: probability ( {name} | ... ) {{ }}"
                raise DataError(f"{name} has no probability block", node.span, hint)
            table = self._table(name, blocks[name])
            self.nodes[name] = replace(node, table=table, experience=self._experience(name, table))
        return self._with_own_spellings()

    def _variables(self, names: Tree[Token]) -> list[str]:
        return joined if (joined := _names(names, 1))[0] in self.nodes else _names(names)

    def _declare(self, variable: Tree[Token]) -> None:
        title, labels = _parts(variable, "names")
        size = next(int(part) for part in variable.children if isinstance(part, Token))
        name, states = ", ".join(_names(title, 1)), _names(labels, size)
        if name in self.nodes:
            raise DataError(f"{name} is declared twice", self.span(title), "rename or remove one")
        if not len(states) == len(set(states)) == size:
            message = f"{name} needs {size} different states, but lists {listed(states)}"
            raise DataError(message, self.span(labels), "correct the list, or the number in [ ]")
        self.nodes[name] = NetNode((), tuple(states), span=self.span(title))
        found = chain.from_iterable(map(_tokens, _parts(variable, "properties")))
        self.properties[name] = {"".join(text.split("=")[0].split()[1:]): text for text in found}

    def _table(self, name: str, block: Tree[Token]) -> Floats | None:
        """None for a block that is empty, or all zeros, as in a network that is yet to learn."""
        table = np.full(shape_of(self.nodes, name), np.nan)
        entries = [*_parts(block, "table", "row"), *_parts(block, "default")]
        given = [self._numbers(entry.children[-1]) for entry in entries]
        if not any(numbers.any() for numbers in given):
            return None
        for entry, numbers in zip(entries, given, strict=True):
            size = table.size if entry.data == "table" else table.shape[-1]
            if len(numbers) != size:
                message = f"{name} needs {size} probabilities here, not {len(numbers)}"
                raise DataError(message, self.span(entry), "give one for each state, as in 0.5")
            rows = numbers.reshape(table.shape[-1], -1).T  # in a whole table, states run slowest
            sums = rows.sum(axis=1)
            if len(wrong := sums[abs(sums - 1) > _ROUNDING]):
                message = f"a row of {name} adds up to {wrong[0]:.6g}"
                raise DataError(message, self.span(entry), "correct it, so that it adds up to 1")
            part = table[self._row(name, entry)] if entry.data == "row" else table
            empty = np.isnan(part[..., 0])
            if entry.data != "default" and not empty.all():
                raise DataError(f"a row of {name} is given twice", self.span(entry), "remove one")
            part[empty] = rows / sums[:, None]
        node = self.nodes[name]
        for index in np.argwhere(np.isnan(table))[:1]:
            states = [self.nodes[p].states[k] for p, k in zip(node.parents, index, strict=False)]
            raise DataError(f"{name} has no row ({', '.join(states)})", node.span, "add it")
        return table

    def _row(self, name: str, entry: Tree[Token]) -> tuple[int, ...]:
        parents = self.nodes[name].parents
        labels = _names(_parts(entry, "names")[0], len(parents))
        if len(labels) != len(parents):
            message = f"{name} has {len(parents)} parents, but this row names {len(labels)} states"
            raise DataError(message, self.span(entry), "name one state of each parent, in order")
        index = []
        for parent, label in zip(parents, labels, strict=True):
            if label not in (states := self.nodes[parent].states):
                hint = did_you_mean(label, states) or f"it has {listed(states)}"
                raise DataError(f"{label!r} is not a state of {parent}", self.span(entry), hint)
            index.append(states.index(label))
        return tuple(index)

    def _numbers(self, part: Tree[Token] | Token) -> Floats:
        text = " ".join(_tokens(part)) if isinstance(part, Tree) else part.partition("=")[2]
        try:
            numbers = np.array(re.findall(r'[^\s,;()"]+', text), float)
        except ValueError:
            numbers = np.array([np.nan])
        if not ((numbers >= 0) & (numbers < 1e300)).all():
            hint = "write them as in 0.25, 0.75"
            raise DataError("these must be numbers of 0 or more", self.span(part), hint)
        return numbers

    def _experience(self, name: str, table: Floats | None) -> Floats | None:
        if table is None or not (text := self.properties[name].get("experience")):
            return None
        numbers, rows = self._numbers(text), table.size // table.shape[-1]
        if len(numbers) != rows or not numbers.all():
            message = f"the experience of {name} must be {rows} numbers above 0"
            raise DataError(message, self.span(text), "give one for each row, or remove the line")
        return numbers.reshape(table.shape[:-1])

    def _with_own_spellings(self) -> Nodes:
        """Puts back the names and states that the writer had to simplify for other programs."""
        names: dict[str, str] = {}
        for name, node in self.nodes.items():
            names[name] = name
            if text := self.properties[name].get("spelling"):
                words = list(map(unquote, re.findall(r'[^\s;"]+', text.partition("=")[2])))
                if not len(words) - 1 == len(set(words[1:])) == len(node.states):
                    message = f"the spelling of {name} must give its name and each of its states"
                    raise DataError(message, self.span(text), "remove the line")
                names[name], self.nodes[name] = words[0], replace(node, states=tuple(words[1:]))
        if len(set(names.values())) < len(names):
            raise DataError(f"{self.source.name} gives two variables the same spelling")
        return {
            names[name]: replace(node, parents=tuple(names[parent] for parent in node.parents))
            for name, node in self.nodes.items()
        }
