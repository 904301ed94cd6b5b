"""Appends new rows to a model's data, with their labels coded as the fitted ones were."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable
from dataclasses import replace

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.store import Kind
from minibugs.assessment.growth import Axes, Growth
from minibugs.assessment.tricks import is_trick
from minibugs.data import Dataset, Variable
from minibugs.data.dataset import recode
from minibugs.data.labels import fold
from minibugs.errors import DataError, did_you_mean
from minibugs.graph.inputs import Inputs
from minibugs.graph.model import Graph
from minibugs.graph.monitors import observations
from minibugs.graph.naming import arrays_of
from minibugs.graph.roles import Roles
from minibugs.graph.transformed import inverted, transformations
from minibugs.syntax import tree
from minibugs.syntax.tree import Program, Relation, names_in

PREDICTED = " predicted"
"""Ends the name of data that are worked out from the draws of their transformation."""
_NAMED = 5


class NewData:
    """The `program` and `values` of the model with the new rows, whose outcomes are gaps."""

    def __init__(self, program: Program, inputs: Inputs, graph: Graph, new: Dataset) -> None:
        self._graph, self.notes = graph, list(new.notes)
        self.codings = {name: dict(coding) for name, coding in inputs.codings.items()}
        self.values = {
            name: _in_shape(graph, name, x) for name, x in inputs.evidence.values.items()
        }
        plates = observations(graph)
        self.observed = arrays_of(
            graph.names,
            join(p.cells[:, 0] for p in plates if p.law.can_draw and not is_trick(graph, p)),
        )
        self._childless = Roles(program).childless
        outcomes = self._childless | {p.relation.target.name for p in plates if p.censored}
        program, raw = self._untransformed(program)
        shapes = {name: x.shape for name, x in (*self.values.items(), *graph.names.cells.items())}
        self._relations = [*program.relations, *program.data_relations]
        for relation in self._relations:
            if (name := relation.target.name).endswith(PREDICTED):
                shapes[name] = shapes[name.removesuffix(PREDICTED)]
        self.axes = Axes(self._relations, self.codings, shapes)

        self._require_known(new, program)
        given = {name: each for name, each in new.variables.items() if name in self.values}
        self._ignored = given.keys() & (outcomes | raw)
        if self._ignored:
            self.notes.append(f"the new values of {', '.join(sorted(self._ignored))} are not used")
        self.columns = {name: self._coded(name, each) for name, each in given.items()}
        self.replaced = {name for name in given if not self.values[name].ndim}
        self._row_axis = {name: self._rows_of(name) for name in given if name not in self.replaced}
        self.rows = self._new_rows()
        """For each domain that the new data's rows run along, how many there are."""
        self.groups = self._new_groups()
        """The same for those that their subscripts reach beyond."""
        self._add_rows_for_sizes(program)
        self.program = Growth(program, graph, self.axes, self.groups | self.rows).program
        self.replaced -= names_in(loop.over for r in self._relations for loop in r.loops)

    def _untransformed(self, program: Program) -> tuple[Program, set[str]]:
        """With z <- log(y), z becomes the data, and y follows from it. Also gives such as y."""
        formulas, inverses, raw = transformations(program, self._graph), [], set[str]()
        for relation in formulas:
            cells = self._graph.names.cells[name := relation.target.name]
            self.values[name] = np.where(
                self._graph.store.kind[cells] == Kind.FIXED, self._graph.store.low[cells], np.nan
            )
            inverse = inverted(program, relation) if name in self.observed else None
            if inverse and _subscripts(inverse.target) == _subscripts(relation.target):
                raw.add(inverse.target.name)
                target = inverse.target._replace(name=inverse.target.name + PREDICTED)
                inverses.append(replace(inverse, target=target))
                self.observed[self.observed.index(name)] = target.name
        relations, data_relations = (
            [r for r in own if r not in formulas]
            for own in (program.relations, program.data_relations)
        )
        return replace(
            program, relations=[*relations, *inverses], data_relations=data_relations
        ), raw

    def _require_known(self, new: Dataset, program: Program) -> None:
        for name in sorted(new.variables.keys() & program.names - self.values.keys()):
            raise DataError(
                f"the new data give {name}, which was not in the data of the fit",
                hint="leave it out: a prediction takes the unknowns from the posterior",
            )
        if not new.variables.keys() & self.values.keys():
            listed = ", ".join(name for name in self.values if name not in self.observed)
            raise DataError(
                "the new data have none of the model's variables", hint=f"it reads {listed}"
            )

    def _coded(self, name: str, variable: Variable) -> Floats:
        coding, labels = self.codings.get(name), variable.labels
        if name in self._ignored:
            return variable.values * np.nan
        values = variable.values
        if not labels and coding and all(label.isdigit() for label in coding):
            numbers, places = np.unique(values, return_inverse=True)  # categories named by numbers
            labels = tuple(f"{x:.15g}" for x in numbers if x == x)
            values = np.where(np.isnan(values), np.nan, places.reshape(values.shape) + 1)
        if not labels:
            return values
        if not coding:
            raise DataError(
                f"{variable.origin}: {name} holds text such as {labels[0]!r}, "
                "but was numbers in the fit"
            )
        return recode(values, [self._code(name, label, variable.origin) for label in labels])

    def _code(self, name: str, label: str, origin: str) -> int:
        coding, domain = self.codings[name], self.axes.find(name)
        alike = [code for known, code in coding.items() if fold(known) == fold(label)]
        if label in coding or len(alike) == 1:
            return coding.get(label, alike[0])
        hint = did_you_mean(label, coding)
        if not self.axes.axes(name):
            hint = hint or f"its labels are {', '.join(list(coding)[:12])}"
            raise DataError(
                f"{origin}: {name} has the label {label!r}, which the fit never saw", hint=hint
            )
        if hint and len(self.notes) < _NAMED:
            self.notes.append(f"{label} is taken for a new {name}; {hint}")
        code = max(*coding.values(), *self.axes.extents(domain)) + 1
        for other, own in self.codings.items():
            if self.axes.find(other) == domain:
                own[label] = code
        return code

    def _rows_of(self, name: str) -> int:
        """The axis along which an array's new values go. They are given its number of axes."""
        old, new = self.values[name].shape, self.columns[name]
        if new.ndim < len(old):
            new = self.columns[name] = (
                new.reshape(-1, *old[1:]) if new.shape == old[1:] or old[1:] == (1,) else new
            )
        differing = [k for k, (a, b) in enumerate(zip(old, new.shape, strict=False)) if a != b]
        if new.ndim != len(old) or len(differing) > 1 or not new.size:
            wanted = " x ".join(["n", *map(str, old[1:])])
            raise DataError(
                f"the new {name} has the shape {new.shape}, but must be {wanted} for n new rows"
            )
        return differing[0] if differing else 0

    def _new_rows(self) -> dict[Hashable, int]:
        found: dict[Hashable, tuple[str, int]] = {}
        for name, axis in self._row_axis.items():
            count = self.columns[name].shape[axis]
            other, theirs = found.setdefault(self.axes.of(name, axis), (name, count))
            if theirs != count:
                raise DataError(
                    f"the new data have {theirs} rows of {other}, but {count} of {name}"
                )
        return {domain: count for domain, (_, count) in found.items()}

    def _new_groups(self) -> dict[Hashable, int]:
        found: dict[Hashable, int] = {}
        for name, values in self.columns.items():
            domain = self.axes.find(name)
            if name in self._row_axis and (extents := self.axes.extents(domain)):
                beyond = int(np.nanmax(values, initial=0)) - max(extents)
                if beyond > 0:
                    found[domain] = max(found.get(domain, 0), beyond)
                    count = len(np.unique(values[values > max(extents)]))
                    self.notes.append(
                        f"{name} has {count} new group{'s' if count > 1 else ''}, "
                        "drawn from the distribution of the groups"
                    )
        return found

    def _add_rows_for_sizes(self, program: Program) -> None:
        """A size with no columns beside it, such as T = 12, asks for so many more rows."""
        for name in self.replaced:
            if self.columns[name].size != 1:
                raise DataError(f"{name} is a single number in the fit, but not in the new data")
        if self.rows:
            return
        for relation in program.relations:
            for loop in relation.loops:
                domain = self.axes.find((relation, loop.counter))
                for name in names_in([loop.over]) & self.replaced:
                    count = self.columns[name].item()
                    if self.values[name].item() in self.axes.extents(domain) and count >= 1:
                        self.rows[domain] = int(count)

    def outcomes(self) -> list[str]:
        """The observed arrays that the new rows leave open, or else what the model predicts."""
        given = self.columns.keys() - self._ignored
        found = [name for name in self.observed if name not in given and self._has_new_rows(name)]
        ends = [
            name
            for name in self._graph.defined_arrays()
            if name in {*self._graph.sinks, *self._childless}
        ]
        return found or [
            n for n in ends if self._has_new_rows(n) or self.ancestors([n]) & self.replaced
        ]

    def _has_new_rows(self, name: str) -> bool:
        return any(self.axes.of(name, k) in self.rows for k in range(len(self.axes.shapes[name])))

    def new_rows_of(self, graph: Graph, name: str) -> Ints:
        """In the graph with the new data. An array that has no rows there is given whole."""
        old = enumerate(self.axes.shapes.get(name, ()))
        rows = (
            slice(extent if self.axes.of(name, k) in self.rows else 0, None) for k, extent in old
        )
        return np.asarray(graph.names.cells[name][tuple(rows)])

    def cells_beyond(self, graph: Graph, domains: Collection[Hashable]) -> Ints:
        """The new ones along these domains, in the graph with the new data."""
        return join(
            np.moveaxis(cells, k, 0)[extent:]
            for name, cells in graph.names.cells.items()
            for k, extent in enumerate(self.axes.shapes.get(name, ()))
            if self.axes.of(name, k) in domains
        )

    def ancestors(self, names: Iterable[str]) -> set[str]:
        """With the names themselves. Bounds that only censor do not count."""
        found = list(names)
        for name in found:
            for relation in (r for r in self._relations if r.target.name == name):
                found += _uncensored(relation).names_read() - set(found)
        return set(found)

    def appended(self, needed: Collection[str]) -> dict[str, Floats]:
        """All the data. An array that is not `needed` may be missing from the new rows."""
        defined, values = {r.target.name for r in self._relations}, dict(self.values)
        added = self.groups | self.rows
        for name, old in self.values.items():
            if name in self.replaced:
                values[name] = self.columns[name].reshape(())
            for axis in sorted(range(old.ndim), key=lambda k: k != self._row_axis.get(name)):
                if not (count := added.get(self.axes.of(name, axis))):
                    continue
                more = np.take(values[name], [-1] * count, axis)
                if axis == self._row_axis.get(name):
                    more = self.columns[name]
                elif name in defined:
                    more = more * np.nan
                elif name in needed:
                    what = "rows" if self.axes.of(name, axis) in self.rows else "groups"
                    raise DataError(
                        f"the prediction needs {name} for the new {what}",
                        hint=f"add {name} to the new data",
                    )
                values[name] = np.concatenate([values[name], more], axis)
        return values


def _subscripts(variable: tree.Variable) -> set[str]:
    return names_in(tree.children(variable))


def _uncensored(relation: Relation) -> Relation:
    return replace(relation, bounds=tuple(each for each in relation.bounds if each.kind == "T"))


def _in_shape(graph: Graph, name: str, values: Floats) -> Floats:
    """A declaration may have given the data another."""
    return values.reshape(graph.names.cells[name].shape) if name in graph.names.cells else values
