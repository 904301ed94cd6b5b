"""The syntax tree. Every node knows its place in the file."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from minibugs.errors import Source, Span


class Number(NamedTuple):
    value: float
    span: Span
    depth: int = 0


class Variable(NamedTuple):
    """`x`, or `x[i, ]`, in which an empty slot is None."""

    name: str
    subscripts: tuple[Expression | None, ...] | None
    span: Span
    depth: int = 0


class Call(NamedTuple):
    """A function or distribution with its arguments. Operators go by their symbols."""

    name: str
    arguments: tuple[Expression, ...]
    span: Span
    depth: int = 0
    keywords: tuple[str | None, ...] = ()
    """The name of each argument, if any has one."""


class Range(NamedTuple):
    """`first:last`. `tight` is what JAGS reads where that differs: `(1:N) + 1` for `1:N+1`."""

    first: Expression
    last: Expression
    tight: Expression | None
    span: Span
    depth: int = 0


Expression = Number | Variable | Call | Range


class Bounds(NamedTuple):
    """`T(lower, upper)`, or the same with `C` or `I`."""

    kind: str
    lower: Expression | None
    upper: Expression | None
    span: Span


class Loop(NamedTuple):
    """`for (counter in over)`, or `if (over)` when there is no counter."""

    counter: str | None
    over: Expression
    span: Span


@dataclass(eq=False)
class Relation:
    """One `~` or `<-` statement, with the loops around it from the outside in."""

    target: Variable
    value: Expression
    stochastic: bool
    span: Span
    link: Call | None = None
    bounds: tuple[Bounds, ...] = ()
    loops: tuple[Loop, ...] = ()

    def _roots(self) -> list[Expression]:
        limits = [limit for bounds in self.bounds for limit in (bounds.lower, bounds.upper)]
        roots = self.value, *(self.target.subscripts or ()), *limits
        return [root for root in roots if root is not None]

    def expressions(self) -> Iterator[Expression]:
        """Every part of the statement, but for the name that it defines."""
        for root in (*self._roots(), *(loop.over for loop in self.loops)):
            yield from walk(root)

    def names_read(self) -> set[str]:
        return self._names_in(self._roots())

    def names_in_layout(self) -> set[str]:
        """The names that decide which elements it defines."""
        return self._names_in(children(self.target))

    def _names_in(self, roots: Iterable[Expression]) -> set[str]:
        """Those in the loop headers too. A counter hides a name only inside its own loop."""
        names: set[str] = set()
        counters: set[str | None] = set()
        for loop in self.loops:
            names |= names_in([loop.over], counters)
            counters.add(loop.counter)
        return names | names_in(roots, counters)


class FileReference(NamedTuple):
    """`data x, y in "file"` of classic BUGS."""

    names: tuple[str, ...]
    path: str
    span: Span


class Definition(NamedTuple):
    """A function or distribution of the user's own."""

    name: str
    parameters: tuple[Variable, ...]
    """For a distribution, the first is its value. Empty subscripts mark an array."""
    defaults: dict[str, Expression]
    body: list[Relation]
    result: Expression | None
    """What a function gives. A distribution has none."""
    span: Span


@dataclass
class Program:
    """A parsed model file: its statements, its declarations, and the files that it names."""

    source: Source
    relations: list[Relation] = field(default_factory=list)
    data_relations: list[Relation] = field(default_factory=list)
    constants: list[Relation] = field(default_factory=list)
    declarations: list[Variable] = field(default_factory=list)
    data_files: list[FileReference] = field(default_factory=list)
    inits_files: list[FileReference] = field(default_factory=list)
    marks: set[str] = field(default_factory=set)
    """The dialects ("bugs", "jags", "nimble") of which the text uses some exclusive syntax, and
    "nimbleCode" if it has that word."""
    appendix: int = 0
    """Where the text after the model's closing brace starts."""
    notes: list[str] = field(default_factory=list)
    definitions: tuple[Definition, ...] = ()
    inclusions: tuple[FileReference, ...] = ()
    """The include statements of this text."""
    included: tuple[tuple[str, Source], ...] = ()
    """Every file that was included, with its path from the model's folder."""

    @cached_property
    def names(self) -> set[str]:
        """Ask only once the program is complete."""
        relations = [*self.relations, *self.data_relations]
        names = {relation.target.name for relation in relations}
        names |= names_in([*self.declarations, *(constant.value for constant in self.constants)])
        return names.union(*(relation.names_read() for relation in relations))


def names_in(roots: Iterable[Expression], counters: Container[str | None] = ()) -> set[str]:
    return {
        part.name
        for root in roots
        for part in walk(root)
        if isinstance(part, Variable) and (part.subscripts or part.name not in counters)
    }


def children(expression: Expression) -> tuple[Expression, ...]:
    match expression:
        case Variable(subscripts=subscripts):
            return tuple(slot for slot in subscripts or () if slot is not None)
        case Call(arguments=arguments):
            return arguments
        case Range(first=first, last=last):
            return first, last
    return ()


def walk(expression: Expression) -> Iterator[Expression]:
    stack = [expression]
    while stack:
        yield (part := stack.pop())
        stack.extend(reversed(children(part)))
