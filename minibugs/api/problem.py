"""A model together with its data."""

from __future__ import annotations

import os
import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, cast

import numpy as np

from minibugs.data import Dataset, read_data
from minibugs.data.objects import texts_of
from minibugs.errors import ModelError, Source, UsageError, did_you_mean
from minibugs.graph.build import build_graph
from minibugs.graph.initial_values import Given, given_values
from minibugs.graph.inputs import Inputs, as_list, beside, data_dialect, gather
from minibugs.graph.labels import Labels
from minibugs.graph.model import Graph
from minibugs.syntax import parse
from minibugs.syntax.tree import Program
from minibugs.text import read_source, source_from_text

if TYPE_CHECKING:
    from minibugs.exact.answers import ClosedForms
    from minibugs.mcmc.compiler import Compiler

ModelSource = str | os.PathLike[str]
"""A path, or the text of a model."""

DataSource = Any
"""A path, a mapping, a pandas or polars frame, or a list of those."""


class Reading(TypedDict, total=False):
    """How to read a model and its data."""

    levels: Mapping[str, Sequence[str]] | None
    dialect: Literal["bugs", "jags", "nimble"] | None
    array_order: Literal["row", "column"] | None


def read_model(model: ModelSource) -> Program:
    if isinstance(model, str) and "{" in model and not os.path.exists(model):
        return program_of(source_from_text("model", model))
    if not isinstance(model, str | os.PathLike):
        raise UsageError(f"a model is a path or its text, not {type(model).__name__}")
    return program_of(read_source(Path(model), ModelError))


def program_of(source: Source, stored: Mapping[str, Source] | None = None) -> Program:
    """`stored` are the files that it includes, if those are not to be read from beside it."""
    program = parse(source)
    if not program.inclusions:
        return program
    from minibugs.syntax.inclusion import with_inclusions

    return with_inclusions(program, stored)


def require_choice(what: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        listed = ", ".join(str(choice) for choice in choices if choice is not None)
        raise UsageError(f"{what} must be one of {listed}, not {value!r}")


def require_count(what: str, value: Any, least: int, most: float = 1e15) -> None:
    if value is not None and not (hasattr(value, "__index__") and least <= value <= most):
        raise UsageError(
            f"{what} must be a whole number from {least} to {most:,.0f}, not {value!r}"
        )


def require_function(what: str, value: object) -> None:
    if value is not None and not callable(value):
        raise UsageError(f"{what} must be a function, not {value!r}")


def as_texts(what: str, value: object) -> tuple[str, ...]:
    """From one text, a list of them, or None."""
    texts = tuple(as_list(value))
    if not all(isinstance(text, str) for text in texts):
        raise UsageError(f"{what} must be a text or a list of texts, not {value!r}")
    return texts


def require_known(options: Iterable[str], known: Collection[str]) -> None:
    for name in sorted(set(options) - set(known))[:1]:
        raise UsageError(f"there is no option {name}", hint=did_you_mean(name, known))


def checked_reading(reading: Mapping[str, Any]) -> Reading:
    """The options that are set, if they are valid ones for reading."""
    require_known(reading, Reading.__annotations__)
    require_choice("the dialect", reading.get("dialect"), (None, "bugs", "jags", "nimble"))
    require_choice("the array order", reading.get("array_order"), (None, "row", "column"))
    levels = reading.get("levels") or {}
    if not isinstance(levels, Mapping) or any(np.ndim(each) != 1 for each in levels.values()):
        raise UsageError('levels has a list of labels for each name, as in {"x": ["low", "high"]}')
    reading = {**reading, "levels": {name: texts_of(each) for name, each in levels.items()}}
    return cast(Reading, {key: value for key, value in reading.items() if value})


def seed_or_random(seed: int | None) -> int:
    require_count("the seed", seed, 0, 2**64)
    return secrets.randbelow(2**31) if seed is None else int(seed)


@dataclass(eq=False)
class Problem:
    """A model with its data, and all that has been built from the two."""

    program: Program
    inputs: Inputs
    reading: Reading
    seed: int = 0
    """For a data block that draws random numbers."""
    _answers: dict[tuple[object, ...], ClosedForms] = field(default_factory=dict, init=False)

    @staticmethod
    def load(
        program: Program,
        data: DataSource,
        reading: Reading,
        seed: int = 0,
        files_are_optional: bool = False,
    ) -> Problem:
        if files_are_optional:
            folder = Path(program.source.name).parent
            present = [file for file in program.data_files if os.path.exists(folder / file.path)]
            program = replace(program, data_files=present)
        inputs = gather(program, as_list(data), **reading)
        return Problem(program, inputs, reading, seed)

    @cached_property
    def graph(self) -> Graph:
        """It is frozen. Whoever adds to it works on a copy."""
        dialect = self.reading.get("dialect")
        graph = build_graph(self.program, self.inputs.evidence, dialect, self.seed)
        graph.store.freeze()
        return graph

    @cached_property
    def compiler(self) -> Compiler:
        from minibugs.mcmc.compiler import Compiler

        return Compiler(self.graph)

    def answer(self, monitor: tuple[str, ...], prob: tuple[str, ...], exactly: bool) -> ClosedForms:
        """The query, with as much of it as has a closed form if it may be answered `exactly`."""
        from minibugs.exact.answers import ClosedForms, closed_forms
        from minibugs.graph.query import ask

        codings = self.inputs.codings  # which many fits on one graph change
        if (key := (monitor, prob, exactly, repr(codings))) not in self._answers:
            labels = Labels.of([*self.program.relations, *self.program.data_relations], codings)
            query = ask(self.graph, monitor, prob, labels)
            self._answers[key] = closed_forms(query) if exactly else ClosedForms(query)
        return self._answers[key]

    def with_evidence(self, **changes: Any) -> Problem:
        inputs = replace(self.inputs, evidence=replace(self.inputs.evidence, **changes))
        return Problem(self.program, inputs, self.reading, self.seed)

    @cached_property
    def prior(self) -> Problem:
        """The same, with the observations ignored."""
        return self.with_evidence(ignore_observations=True)

    def initial_values(self, inits: DataSource, notes: list[str]) -> list[Given]:
        """One set for each source. With none, those of any file that the model names and has."""
        graph, sources = self.graph, as_list(inits)
        folder = Path(self.program.source.name).parent
        named = [file for file in self.program.inits_files if not sources]
        notes += [
            f"{file.path} was not found, so starts are generated"
            for file in named
            if not os.path.exists(folder / file.path)
        ]
        sources += [
            beside(self.program, file) for file in named if os.path.exists(folder / file.path)
        ]
        known, order = self.program.names, self.reading.get("array_order")
        dialect = data_dialect(self.program, self.reading.get("dialect"))
        read = partial(read_data, known=known, array_order=order, dialect=dialect)
        datasets = [each if isinstance(each, Dataset) else read(each) for each in sources]
        return [given_values(graph, dataset, notes) for dataset in datasets]
