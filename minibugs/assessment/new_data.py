"""Appends new rows to a model's data."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable
from dataclasses import replace

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.assessment.growth import Growth, LinkedAxes
from minibugs.assessment.new_labels import NewLabels
from minibugs.assessment.tricks import is_trick
from minibugs.data import Dataset
from minibugs.errors import DataError
from minibugs.graph.inputs import Inputs
from minibugs.graph.model import Graph
from minibugs.graph.naming import arrays_of
from minibugs.graph.observations import observations
from minibugs.graph.roles import Roles
from minibugs.graph.transformed import inverted, transformations
from minibugs.limits import MAX_ROUNDS, require_room
from minibugs.syntax import tree
from minibugs.syntax.dependence import names_above
from minibugs.syntax.tree import Program, Relation, names_in

PREDICTED = " predicted"
"""Ends the name of data that are worked out from the draws of their transformation."""


class NewData:
    """A fitted model's `program` and `values` with new rows appended, whose outcomes are gaps."""

    def __init__(self, program: Program, inputs: Inputs, graph: Graph, new: Dataset) -> None:
        self._graph, self.notes = graph, list(new.notes)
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
        self.axes = LinkedAxes(self._relations, inputs.codings, shapes)

        self._require_known(new, program)
        given = {name: each for name, each in new.variables.items() if name in self.values}
        self._ignored = given.keys() & (outcomes | raw)
        self._unused = sorted(x for x in self._ignored if not np.isnan(given[x].values).all())
        if self._unused:
            self.notes.append(f"the new values of {', '.join(self._unused)} are not used")
        labels = NewLabels(inputs.codings, self.axes)
        self.columns = {
            name: each.values * np.nan if name in self._ignored else labels.coded(name, each)
            for name, each in given.items()
        }
        self.codings, self.notes = labels.codings, [*self.notes, *labels.notes]
        self.replaced = {name for name in given if not self.values[name].ndim}
        """Data whose new values take the place of the fitted ones. Others are appended to them."""
        self._row_axis = {name: self._rows_of(name) for name in given if name not in self.replaced}
        self._drop_repeated()
        sizes = self._replace_unfitted(arrays_of(graph.names, join(p.cells for p in plates)))
        self.rows = self._new_rows()
        """For each domain that the new data's rows run along, how many there are."""
        self.groups = self._new_groups()
        """The same for those that their subscripts reach beyond."""
        self._require_covariates_of_new_groups()
        self._add_rows_for_sizes(program)
        self.program = Growth(program, graph, self.axes, self.groups | self.rows).program
        bounds = names_in(loop.over for r in self._relations for loop in r.loops)
        self.replaced -= {name for name in bounds if name in given and not self.values[name].ndim}
        self.values |= {name: np.array(float(size)) for name, size in sizes.items()}

    def _untransformed(self, program: Program) -> tuple[Program, set[str]]:
        """With z <- log(y), z becomes the data, and y follows from it. Also gives such as y."""
        formulas, inverses, raw = transformations(program, self._graph), [], set[str]()
        for relation in formulas:
            cells = self._graph.names.cells[name := relation.target.name]
            self.values[name] = self._graph.data_at(cells)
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

    def _domain(self, name: str) -> Hashable:
        """That along which an array's new values go."""
        return self.axes.of(name, self._row_axis[name])

    def _subscripted(self) -> dict[Hashable, str]:
        """The domains of groups, each with a new column that says which group a row is in."""
        found = ((self.axes.find(name), name) for name in self._row_axis)
        return {domain: name for domain, name in found if domain != self._domain(name)}

    def _has_observations(self, domain: Hashable) -> bool:
        shapes = ((name, self.axes.shapes[name]) for name in self.observed)
        return any(self.axes.of(x, k) == domain for x, shape in shapes for k in range(len(shape)))

    def _drop_repeated(self) -> None:
        """New data may be the fitted list with some changes. Its knots are then no new rows."""
        groups = self._subscripted()
        for name, axis in list(self._row_axis.items()):
            old, domain = self.values[name], self._domain(name)
            head, tail = np.split(self.columns[name], [old.shape[axis]], axis)
            if self._has_observations(domain) or not np.array_equal(head, old, equal_nan=True):
                continue
            alike = [other for other in self._row_axis if self._domain(other) == domain]
            if tail.size and domain in groups:
                self.columns[name] = tail
            elif all(np.array_equal(self.columns[x], self.values[x], True) for x in alike):
                del self._row_axis[name], self.columns[name]

    def _replace_unfitted(self, fitted: list[str]) -> dict[str, int]:
        """Arrays that only the model's own predictions read are replaced, as single numbers are.

        A sum over such predictions is then one over the new values. Gives the sizes that change.
        """
        read, sizes = names_above(fitted, self._relations), dict[str, int]()
        for domain in dict.fromkeys(map(self._domain, self._row_axis)):
            own = [name for name in self._row_axis if self._domain(name) == domain]
            shapes = self.axes.shapes.items()
            along = {x for x, s in shapes for k in range(len(s)) if self.axes.of(x, k) == domain}
            old, new = (
                x[own[0]].shape[self._row_axis[own[0]]] for x in (self.values, self.columns)
            )
            ends = [span.last for d, span in self.axes.ranges(self._relations) if d == domain]
            named = {x for x in names_in(ends) & self.values.keys() if not self.values[x].ndim}
            can_resize = (
                along & self.values.keys() <= set(own)
                and not named & read
                and all(self.values[name] == old for name in named)
                and not any(isinstance(end, tree.Number) for end in ends)
            )
            if not along & read and (new == old or can_resize):
                self.replaced |= set(own)
                sizes |= dict.fromkeys(named, new) if new != old else {}
        return sizes

    def _new_rows(self) -> dict[Hashable, int]:
        found: dict[Hashable, tuple[str, int]] = {}
        for name, axis in self._row_axis.items():
            count = self.columns[name].shape[axis]
            other, theirs = found.setdefault(self._domain(name), (name, count))
            if theirs != count:
                raise DataError(
                    f"the new data have {theirs} rows of {other}, but {count} of {name}"
                )
        return {d: count for d, (name, count) in found.items() if name not in self.replaced}

    def _new_groups(self) -> dict[Hashable, int]:
        found: dict[Hashable, int] = {}
        for name, values in self.columns.items():
            domain = self.axes.find(name)
            if name in self._row_axis and (extents := self.axes.extents(domain)):
                highest = np.nanmax(values, initial=0)
                require_room(MAX_ROUNDS, highest, f"the new {name} asks for {{}} groups")
                beyond = int(highest) - max(extents)
                if beyond > 0:
                    found[domain] = max(found.get(domain, 0), beyond)
                    count = len(np.unique(values[values > max(extents)]))
                    self.notes.append(
                        f"{name} has {count} new group{'s' if count > 1 else ''}, "
                        "drawn from the distribution of the groups"
                    )
        return found

    def _require_covariates_of_new_groups(self) -> None:
        groups = self._subscripted()
        for name in self._row_axis.keys() - self.replaced:
            domain = self._domain(name)
            if domain in groups and self.rows[domain] != (count := self.groups.get(domain, 0)):
                raise DataError(
                    f"the new data give {name} for {self.rows[domain]} groups, "
                    f"but their {groups[domain]} has {count} new ones",
                    hint=f"give {name} for the new groups alone; a fitted group keeps its own",
                )

    def _add_rows_for_sizes(self, program: Program) -> None:
        """A size with no columns beside it, such as T = 12, asks for so many more rows."""
        numbers = self.replaced - self._row_axis.keys()
        for name in numbers:
            if self.columns[name].size != 1:
                raise DataError(f"{name} is a single number in the fit, but not in the new data")
        settled = {*map(self._domain, self._row_axis), *self._subscripted()}
        taken = names_in(span for d, span in self.axes.ranges(program.relations) if d in settled)
        added: dict[Hashable, int] = {}
        for relation in program.relations:
            for loop in relation.loops:
                domain = self.axes.find((relation, loop.counter))
                for name in names_in([loop.over]) & numbers if domain not in settled else ():
                    old, count = self.values[name].item(), self.columns[name].item()
                    is_asked = not settled or (
                        count != old and name not in taken and self._has_observations(domain)
                    )
                    if is_asked and old in self.axes.extents(domain) and count >= 1:
                        require_room(MAX_ROUNDS, count, f"the new {name} asks for {{}} rows")
                        if count % 1:
                            raise DataError(f"the new {name} counts rows, and cannot be {count:g}")
                        added[domain] = int(count)
        self.rows |= added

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
        return names_above(names, self._relations, lambda each: _uncensored(each).names_read())

    def require_predictable(self, names: list[str]) -> None:
        """Refuses what a draw from the fitted posterior would answer for other data than these."""
        grown = self.rows.keys() | self.groups.keys()
        for name in names:
            axes = {self.axes.of(name, k) for k in range(len(self.axes.shapes.get(name, ())))}
            above = self.ancestors([name])
            rows = sorted(x for x in above & self._row_axis.keys() if x not in self.replaced)
            if rows and not (axes & grown or above & self.replaced):
                raise DataError(
                    f"{name} has no element for each new row of {rows[0]}, "
                    "and a summary of the rows keeps its fitted value",
                    hint="predict the array that it summarises, and summarise those draws",
                )
        unseen = [x for x in self.observed if x not in self.columns and self._has_new_rows(x)]
        drawn = {r.target.name for r in self._relations if r.stochastic} - self.columns.keys()
        for name in self._unused if unseen else ():
            shared = self.ancestors([name]) & self.ancestors(names) & drawn
            for latent in sorted(filter(self._has_new_rows, shared)):
                raise DataError(
                    f"the new {name} tells of the new rows' {latent}, which needs a new fit",
                    hint=f"add the rows to the data with NA for {unseen[0]}, and fit again; "
                    f"or leave {name} out, to predict without it",
                )

    def appended(self, needed: Collection[str]) -> dict[str, Floats]:
        """All the data. An array that is not `needed` may be missing from the new rows."""
        defined, values = {r.target.name for r in self._relations}, dict(self.values)
        added = self.groups | self.rows
        for name, old in self.values.items():
            if name in self.replaced:
                values[name] = self.columns[name] if old.ndim else self.columns[name].reshape(())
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
