"""What a model's text alone says about its names, which tells how to take the data."""

from __future__ import annotations

from functools import cached_property

from minibugs.catalog.discrete import BERNOULLI
from minibugs.catalog.distribution import COUNT
from minibugs.catalog.distributions import BY_NAME, common_entry
from minibugs.data.labels import Role
from minibugs.syntax.dependence import values_read
from minibugs.syntax.tree import Call, Program, Relation, Variable


class Roles:
    """The part that each name plays in a model's text, before any data are read."""

    def __init__(self, program: Program) -> None:
        self.relations = [*program.relations, *program.data_relations]
        self.known = program.names
        self.defined = {relation.target.name for relation in self.relations}
        self.random: dict[str, Relation] = {
            r.target.name: r for r in reversed(program.relations) if r.stochastic
        }
        """The first `~` statement of each name that has one."""
        computed = {r.target.name for r in program.relations if not r.stochastic}
        computed |= {name for name, r in self.random.items() if _is_likelihood(r)}
        self._supplied = computed | {r.target.name for r in program.data_relations}

    @cached_property
    def childless(self) -> set[str]:
        """The random arrays that no other random array depends on."""
        parents: dict[str, set[str]] = {}
        for relation in self.relations:
            read = (variable.name for variable in values_read(relation.expressions()))
            parents.setdefault(relation.target.name, set()).update(read)
        # Each name's random descendants. Two are enough to show that one is not itself.
        below: dict[str, set[str]] = {}
        pending = [(parent, name) for name in self.random for parent in parents[name]]
        for name, descendant in pending:
            found = below.setdefault(name, set())
            if descendant not in found and len(found) < 2:
                found.add(descendant)
                pending += [(parent, descendant) for parent in parents.get(name, ())]
        return {name for name in self.random if below.get(name, set()) <= {name}}

    @cached_property
    def counts(self) -> set[str]:
        """The arrays that stand, as they are, for counts or for numbers of trials."""
        found = set()
        for relation in self.relations:
            if not (relation.stochastic and isinstance(call := relation.value, Call)):
                continue
            for entry in BY_NAME.get(call.name, ()):
                if entry.space.discrete and not entry.is_categorical and entry is not BERNOULLI:
                    found.add(relation.target.name)
                for parameter, argument in zip(entry.parameters, call.arguments, strict=False):
                    if parameter.rule is COUNT and isinstance(argument, Variable):
                        found.add(argument.name)
        return found

    def observed_among(self, given: set[str]) -> set[str]:
        """The random arrays that have values, if the data give these names."""
        return self.random.keys() & (given | self._supplied)

    def of(self, name: str) -> Role:
        """What its own distribution makes of it."""
        laws = {
            common_entry(r.value.name)
            for r in self.relations
            if r.stochastic and r.target.name == name and isinstance(r.value, Call)
        }
        if BERNOULLI in laws:
            return "bernoulli"
        return "category" if any(law and law.is_categorical for law in laws) else "number"


def _is_likelihood(relation: Relation) -> bool:
    """Whether it is evidence without any value: a dloglik term, or a censored node."""
    return relation.value.span.text.startswith("dloglik") or any(
        b.kind == "C" for b in relation.bounds
    )
