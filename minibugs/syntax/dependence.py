"""Which arrays depend on which, as far as the names in a model's text show."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

from minibugs.syntax.tree import Call, Expression, Relation, Variable, names_in

Reads = Callable[[Relation], Iterable[str]]
"""The names that count as read by a statement."""


def on_the_right(relation: Relation) -> set[str]:
    """The names in its value, without those that only decide its loops, subscripts and bounds."""
    return names_in([relation.value], {loop.counter for loop in relation.loops})


def _reachable(names: Iterable[str], edges: Mapping[str, set[str]]) -> set[str]:
    found = set(pending := list(names))
    for name in pending:
        pending += (new := edges.get(name, set()) - found)
        found |= new
    return found


def names_above(
    names: Iterable[str], relations: Iterable[Relation], reads: Reads = Relation.names_read
) -> set[str]:
    """These names, and their ancestors through these statements."""
    parents: dict[str, set[str]] = {}
    for relation in relations:
        parents.setdefault(relation.target.name, set()).update(reads(relation))
    return _reachable(names, parents)


def names_below(
    names: Iterable[str], relations: Iterable[Relation], reads: Reads = Relation.names_read
) -> set[str]:
    """These names, and their descendants through these statements."""
    children: dict[str, set[str]] = {}
    for relation in relations:
        for parent in reads(relation):
            children.setdefault(parent, set()).add(relation.target.name)
    return _reachable(names, children)


def values_read(parts: Iterable[Expression]) -> Iterator[Variable]:
    """The variables among the parts of expressions, but for those that length() or dim() takes."""
    parts = list(parts)
    calls = (part for part in parts if isinstance(part, Call) and part.name in ("length", "dim"))
    measured = {id(argument) for call in calls for argument in call.arguments}
    return (part for part in parts if isinstance(part, Variable) and id(part) not in measured)
