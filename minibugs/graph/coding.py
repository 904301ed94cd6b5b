"""Turns the labels in a model's data into numbers, with one coding for all labels that meet."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from minibugs.algebra.indexing import Floats
from minibugs.data import DataVariable, code_labels
from minibugs.data.labels import Role, fold, pairs_with, with_shared_labels
from minibugs.errors import MinibugsError, UsageError, did_you_mean
from minibugs.graph.domains import Domains, Partition, written_numbers
from minibugs.graph.roles import Roles
from minibugs.syntax import tree

_PRODUCTS = ("*", "%*%", "inprod")

Levels = Mapping[str, Sequence[str]]
Shapes = Callable[[dict[str, Floats]], object]
"""The shapes of the model's arrays given these data, or None if it is not valid with them."""


class Coded(NamedTuple):
    """Data as numbers, with the code of each label and any notes on the coding."""

    values: dict[str, Floats]
    codings: dict[str, dict[str, int]]
    notes: list[str]


def coded(
    roles: Roles, variables: Mapping[str, DataVariable], levels: Levels, shapes: Shapes
) -> Coded:
    """The data that the model knows, as numbers."""
    for name in sorted(levels.keys() - variables.keys()):
        hint = did_you_mean(name, variables)
        raise UsageError(f"--levels names {name}, which is not in the data", hint=hint)
    known = {name: variables[name] for name in sorted(roles.known & variables.keys())}
    if not any(variable.labels for variable in known.values()):
        return Coded({name: variable.values for name, variable in known.items()}, {}, [])
    coder = _Coder(roles, known, levels)
    links = [*coder.certain_links(), *coder.links_of_covariates()]
    result = coder.coded(links)
    for link in coder.links_across_axes():
        try:
            wider = coder.coded([*links, link])
        except MinibugsError:  # the levels of one do not cover the other
            continue
        if wider.codings == result.codings:
            continue
        if (theirs := shapes(wider.values)) and shapes(result.values) in (None, theirs):
            links, result = [*links, link], wider
    return result


class _Coder:
    """The codings of a model's labels. A link is a pair of variables that share a coding."""

    def __init__(self, roles: Roles, variables: dict[str, DataVariable], levels: Levels) -> None:
        self.roles, self.variables, self.levels = roles, variables, levels
        self.words = {
            name: set(map(fold, variable.labels))
            for name, variable in variables.items()
            if variable.labels
        }
        self.domains = Domains(roles.relations, self.words)
        self.role = {name: self._role(name) for name in self.words}

    def _role(self, name: str) -> Role:
        arrays = (each for each in self.domains.members(name) if isinstance(each, str))
        found = set(map(self.roles.of, arrays))
        if "bernoulli" in found:
            return "bernoulli"
        return "category" if "category" in found or self.domains.axes(name) else "number"

    def certain_links(self) -> Iterator[tuple[str, str]]:
        """Those within a domain, unless the user has coded two sets of labels apart."""
        for a, b in combinations(self.words, 2):
            is_apart = {a, b} <= self.levels.keys() and not self.words[a] & self.words[b]
            if self.domains.find(a) == self.domains.find(b) and not is_apart:
                yield a, b

    def _overlapping(self, role: Role) -> Iterator[tuple[str, str]]:
        """The pairs in that role that share a label, and do not both have a declared order."""
        free = {n for n in self.words if n not in self.levels and not self.variables[n].is_ordered}
        for a, b in combinations((name for name in self.words if self.role[name] == role), 2):
            if self.words[a] & self.words[b] and free & {a, b}:
                yield a, b

    def links_of_covariates(self) -> Iterator[tuple[str, str]]:
        """One is taken from the other, or stands in for it, as sex_new for sex in a prediction."""
        readers: dict[str, set[tree.Relation]] = {name: set() for name in self.words}
        coefficients: dict[str, set[Hashable]] = {name: set() for name in self.words}
        differences = []
        for relation in self.roles.relations:
            for part in relation.expressions():
                if isinstance(part, tree.Call) and part.name == "-":
                    differences.append(
                        {x.name for x in part.arguments if isinstance(x, tree.Variable)}
                    )
                elif isinstance(part, tree.Call) and part.name in _PRODUCTS:
                    factors = [x for x in tree.walk(part) if isinstance(x, tree.Variable)]
                    own = {
                        (x.name, written_numbers(x))
                        for x in factors
                        if x.name in self.roles.defined
                    }
                    for name in self.words.keys() & {x.name for x in factors}:
                        readers[name].add(relation)
                        coefficients[name] |= own
        for a, b in self._overlapping("number"):
            is_nested = self.words[a] <= self.words[b] or self.words[b] <= self.words[a]
            stands_in = coefficients[a] & coefficients[b] and not readers[a] & readers[b]
            if {a, b} in differences or (is_nested and stands_in):
                yield a, b

    def links_across_axes(self) -> Iterator[tuple[str, str]]:
        """Subscripts of one array in different places, as the states in `to ~ dcat(P[from, ])`.

        They may also be the two factors of a table, so the caller links them only if the arrays
        have room for all the labels on both axes, as they are.
        """
        for a, b in self._overlapping("category"):
            one, other = ({axis.array for axis in self.domains.axes(name)} for name in (a, b))
            if one & other and not pairs_with(self.words[a] | self.words[b]):
                yield a, b

    def coded(self, links: Sequence[tuple[str, str]]) -> Coded:
        partition = Partition()
        for link in links:
            partition.unite(link)
        groups: dict[Hashable, list[str]] = {}
        for name in self.words:
            groups.setdefault(partition.find(name), []).append(name)
        values = {name: variable.values for name, variable in self.variables.items()}
        codings, notes = {}, []
        for names in groups.values():
            group, levels = {name: self.variables[name] for name in names}, self._levels(names)
            for name, variable in group.items():
                if variable.unless_labels and not levels and not self._is_only_labels(name):
                    raise variable.unless_labels
            for name, variable in (group if levels else with_shared_labels(group)).items():
                values[name], codings[name] = code_labels(
                    name, variable, role=self.role[name], levels=levels
                )
                if group[name].is_factor and variable.labels != group[name].labels:
                    others = ", ".join(other for other in names if other != name)
                    notes.append(f"the factor {name} is recoded, to match {others}")
        return Coded(values, dict(sorted(codings.items())), notes)

    def _is_only_labels(self, name: str) -> bool:
        """Whether it is read only as a subscript or for its length, and meets no data that are
        numbers. Classes such as 0, 1, 2+ then cannot be taken for the numbers that they show."""
        parts = [part for relation in self.roles.relations for part in relation.expressions()]
        arrays = [*parts, *(relation.target for relation in self.roles.relations)]
        slots = [x for a in arrays if isinstance(a, tree.Variable) for x in a.subscripts or ()]
        sized = [x.arguments[0] for x in parts if isinstance(x, tree.Call) and _is_size(x)]
        allowed = set(map(id, [*slots, *sized]))
        reads = [x for x in parts if isinstance(x, tree.Variable) and x.name == name]
        numbers = self.variables.keys() - self.words.keys()
        return allowed.issuperset(map(id, reads)) and numbers.isdisjoint(self.domains.members(name))

    def _levels(self, names: Sequence[str]) -> Sequence[str] | None:
        """Those given for any of the variables serve for all."""
        given = sorted((n for n in names if n in self.levels), key=lambda n: -len(self.levels[n]))
        for name in given[1:]:
            if list(self.levels[name]) != list(self.levels[given[0]])[: len(self.levels[name])]:
                raise UsageError(
                    f"{given[0]} and {name} stand for the same things in the model, "
                    "but --levels codes them differently",
                    hint="list all their labels once, for either of them",
                )
        return self.levels[given[0]] if given else None


def _is_size(call: tree.Call) -> bool:
    return call.name in ("length", "dim") and len(call.arguments) == 1
