"""Gathers a model's data: from the caller, from the files that it names, or from below it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.data import Dataset, DataVariable, merge, read_data
from minibugs.data.dataset import Dialect
from minibugs.data.labels import pairs_with
from minibugs.errors import DataError, ModelError, closest, did_you_mean, first_few
from minibugs.graph.build import Evidence, build_graph, declared_shape
from minibugs.graph.coding import coded
from minibugs.graph.pasted import pasted_blocks
from minibugs.graph.roles import Roles
from minibugs.syntax.tree import FileReference, Program
from minibugs.text import read_source

ArrayOrder = Literal["row", "column"]


@dataclass
class Inputs:
    """A model's data once they are read and coded, with the notes on the reading."""

    evidence: Evidence
    codings: dict[str, dict[str, int]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unused: dict[str, Floats] = field(default_factory=dict)
    """Columns of numbers that the model does not read, and that a plot may have on its axis."""

    @property
    def columns(self) -> dict[str, Floats]:
        """All the numbers that were given, whether or not the model reads them."""
        return {**self.unused, **self.evidence.values}


def as_list(sources: Any) -> list[Any]:
    if isinstance(sources, list | tuple):
        return list(sources)
    return [] if sources is None else [sources]


def beside(program: Program, reference: FileReference) -> Path:
    path = Path(program.source.name).parent / reference.path
    if not os.path.exists(path):
        raise DataError(
            f"there is no file {path}",
            reference.span,
            "a file that the model names is looked for beside the model; --data takes its place",
        )
    return path


def data_dialect(program: Program, chosen: str | None) -> Dialect | None:
    """NIMBLE's data come from R, as those of JAGS do."""
    if chosen == "bugs":
        return "bugs"
    return "jags" if chosen or "nimbleCode" in program.marks else None


def gather(
    program: Program,
    sources: Sequence[Any],
    levels: Mapping[str, Sequence[str]] | None = None,
    array_order: ArrayOrder | None = None,
    dialect: str | None = None,
) -> Inputs:
    reader, levels = _Reader(program, array_order, data_dialect(program, dialect)), levels or {}
    for source in sources:
        reader.add_given(source)
    for reference in program.data_files:
        if not sources or set(reference.names) - reader.names():
            reader.add_named(reference)
    if not reader.datasets:
        reader.add_pasted()
    dataset, roles = merge(reader.datasets, reader.dialect), reader.roles
    origins = {name: variable.origin for name, variable in dataset.variables.items()}
    evidence = Evidence({}, origins, dataset.dialect, is_bugs_readable=dataset.is_bugs_readable)

    def shapes(values: dict[str, Floats]) -> object:
        with suppress(ModelError):
            graph = build_graph(program, replace(evidence, values=values), dialect)
            return {name: cells.shape for name, cells in graph.names.cells.items()}
        return None

    values, codings, recoded = coded(roles, dataset.variables, levels, shapes)
    notes = [*reader.notes, *dataset.notes, *recoded, *_unmatched(roles, dataset)]
    notes += [
        f"{name} holds numbers, not labels, so --levels has no effect on it"
        for name in levels
        if dataset.variables[name].labels is None
    ]
    unused = {
        name: variable.values
        for name, variable in dataset.variables.items()
        if name not in values and variable.values.ndim == 1 and not variable.labels
    }
    return Inputs(replace(evidence, values=values), codings, notes, unused)


class _Reader:
    """The data sets of one model as they are read, with the notes on them."""

    def __init__(
        self, program: Program, array_order: ArrayOrder | None, dialect: Dialect | None
    ) -> None:
        self.dialect = dialect
        self.program, self.array_order, self.roles = program, array_order, Roles(program)
        self.datasets: list[Dataset] = []
        self.notes: list[str] = []

    def names(self) -> set[str]:
        return {name for dataset in self.datasets for name in dataset.variables}

    def _read(self, source: Any, names: Sequence[str] = ()) -> Dataset:
        """`names` are those that the values feed, if the source has no names of its own."""
        declared = {d.name: d for d in self.program.declarations if d.name in names}
        so_far = merge(self.datasets, self.dialect).variables if declared else {}
        values = {name: variable.values for name, variable in so_far.items()}
        shapes = {name: declared_shape(self.program, d, values) for name, d in declared.items()}
        columns = [(name, shapes.get(name)) for name in names]
        return read_data(
            source,
            columns=columns,
            known=self.roles.known,
            counts=self.roles.counts,
            array_order=self.array_order,
            dialect=self.dialect,
        )

    def add_given(self, source: Any) -> None:
        """It takes the place of the file of its name, or else of the first that is still needed."""
        references = [reference for reference in self.program.data_files if reference.names]
        replaced = [
            reference for reference in references if not self.names() & set(reference.names)
        ]
        if isinstance(source, str | os.PathLike):
            replaced[:0] = [r for r in references if Path(r.path).name == Path(source).name]
        self.datasets.append(
            self._read(source, replaced[0].names) if replaced else self._unannounced(source)
        )

    def _unannounced(self, source: Any) -> Dataset:
        """Values without any of the model's names can only mean its one childless array."""
        if len(self.roles.childless) != 1 or not isinstance(source, str | os.PathLike):
            return self._read(source)
        text = read_source(Path(source))
        with suppress(DataError):
            dataset = self._read(text)
            if any(self._is_heading(*item) for item in dataset.variables.items()):
                return dataset
        return self._read(text, [*self.roles.childless])

    def _is_heading(self, word: str, below: DataVariable) -> bool:
        """Whether the first word of a column is its name, rather than one more label."""
        if below.labels is None:
            return True
        return word in self.roles.known and not pairs_with([word, *below.labels])

    def add_named(self, reference: FileReference) -> None:
        """The file supplies those of its names that nothing before it has."""
        dataset = self._read(beside(self.program, reference), reference.names)
        for name in self.names() & set(reference.names):
            dataset.variables.pop(name, None)
        self.datasets.append(dataset)
        for name in set(reference.names) - self.names():
            hint = did_you_mean(name, dataset.variables)
            raise DataError(f"{reference.path} does not give {name}", reference.span, hint)

    def _is_data(self, dataset: Dataset, by_caption: bool | None) -> bool:
        """Initial values are all for names that the model defines, and mostly for parents."""
        names = dataset.variables.keys() & self.roles.known
        if names - self.roles.defined or by_caption is not None:
            return bool(names - self.roles.defined or by_caption)
        childless = names & self.roles.childless
        return bool(childless) and (childless == names or not self.datasets)

    def _clashes(self, dataset: Dataset) -> bool:
        """Whether it would replace a variable, rather than add to it."""
        pieces = [Dataset(each.variables) for each in (*self.datasets, dataset)]
        return bool(merge(pieces).notes)

    def add_pasted(self) -> None:
        """Takes what is data by its caption or its names, but not a second set of data."""
        for block in pasted_blocks(self.program):
            try:
                dataset = self._read(block.source())
            except DataError:
                if block.is_data is False:
                    continue
                raise
            if not self._is_data(dataset, block.is_data):
                self.notes.append(f"{block.span}: this is taken for initial values, and not used")
            elif self._clashes(dataset):
                self.notes.append(f"{block.span}: this repeats names from above, and is not read")
            else:
                self.notes.append(f"{block.span}: data are taken from here, below the model")
                if dataset.is_bugs_readable:  # JAGS allows nothing after the model
                    dataset.dialect = "bugs"
                self.datasets.append(dataset)


def _unmatched(roles: Roles, dataset: Dataset) -> list[str]:
    """Data under a misspelt name would leave its node unobserved, and the posterior the prior."""
    variables = dataset.variables
    unused = [name for name in variables if name not in roles.known and not name.startswith(".")]
    given = {
        name
        for name in variables.keys() & roles.random
        if not np.isnan(variables[name].values).all()
    }
    observed, notes = roles.observed_among(given), []
    for name, relation in roles.random.items() if unused else ():
        twin = None if name in observed else closest(name, unused)
        if twin is None:
            continue
        same_letters = twin.lower() == name.lower()
        if name in roles.childless and (same_letters or not observed):
            raise DataError(
                f"the data give {twin}, but the model has {name}, which is left unobserved",
                relation.target.span,
                ("letter case matters in names; " if same_letters else "")
                + "change one of the two",
            )
        if same_letters or name in roles.childless or not observed:
            notes.append(f"{name} is unobserved; if {twin} in the data is meant for it, rename one")
    listed = first_few(unused, 6)
    if unused and len(unused) == len(variables):
        hint = did_you_mean(unused[0], sorted(roles.known))
        raise DataError(
            f"the model uses nothing of the data, which give {listed}",
            hint=hint or "the names in the data must be those in the model",
        )
    if unused:
        notes.insert(0, f"the model does not use {listed} from the data")
    if variables and roles.random and not observed:
        notes.append("the data give no value of any node that ~ defines, so nothing is observed")
    return notes
