"""A model that is read once, and can be fitted to any data."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any, Unpack, cast

from minibugs.api.chains import Chains, StartOptions
from minibugs.api.fitting import fit
from minibugs.api.options import RunOptions, checked
from minibugs.api.problem import (
    DataSource,
    ModelSource,
    Problem,
    Reading,
    checked_reading,
    read_model,
    require_choice,
    require_known,
)
from minibugs.api.result import Result
from minibugs.syntax.tree import Program


class Model:
    """A model, from a path or its text, with any data that its methods use unless given others.

    Machine code holds no data, so a fit to new data of the same layout reuses it.
    """

    def __init__(
        self, model: ModelSource, data: DataSource = None, **reading: Unpack[Reading]
    ) -> None:
        start = time.perf_counter()
        self.program, self.data, self.reading = read_model(model), data, checked_reading(reading)
        self._own: Problem | None = None
        self._unbilled_seconds = time.perf_counter() - start

    def with_data(self, data: DataSource) -> Model:
        """The same model, with other data of its own."""
        return _restored(self.program, data, self.reading)

    def problem(self, data: DataSource = None, seed: int = 0) -> Problem:
        """The model with these data or, if there are none, with its own."""
        is_random = any(relation.stochastic for relation in self.program.data_relations)
        if data is not None or is_random:
            return Problem.load(
                self.program, self.data if data is None else data, self.reading, seed
            )
        self._own = self._own or Problem.load(self.program, self.data, self.reading)
        return self._own

    def run(self, data: DataSource = None, **options: Unpack[RunOptions]) -> Result:
        """The posterior: exact where that is proven, and sampled elsewhere."""
        started, request = self._start_of_work(), checked(options)
        result = Result(*fit(self.problem(data, request.seed), request, started))
        return (
            result.refine_criteria() if request.dic and request.settings.draws is None else result
        )

    fit = run

    def start(self, data: DataSource = None, **options: Unpack[StartOptions]) -> Chains:
        """Chains that have been through the search for modes and the warm-up."""
        require_known(options, StartOptions.__annotations__)
        require_choice("the method", options.get("method", "gibbs"), ("gibbs", "slice"))
        started = self._start_of_work()
        request = checked(cast(RunOptions, {"method": "gibbs", **options}))
        return Chains(self.problem(data, request.seed), request, started)

    def _start_of_work(self) -> float:
        """The first fit also counts the time that reading the model took."""
        started, self._unbilled_seconds = time.perf_counter() - self._unbilled_seconds, 0.0
        return started

    def __reduce__(self) -> tuple[object, ...]:
        return _restored, (self.program, self.data, self.reading)

    def __repr__(self) -> str:
        return f"Model({self.program.source.name!r})"


def _restored(program: Program, data: DataSource, reading: Reading) -> Model:
    """A model that is parsed already. Pickles name this function."""
    model = Model.__new__(Model)
    model.program, model.data, model.reading = program, data, reading
    model._own, model._unbilled_seconds = None, 0.0
    return model


def take_reading(options: dict[str, Any]) -> dict[str, Any]:
    """Moves the options that concern reading out of the dict."""
    return {key: options.pop(key) for key in Reading.__annotations__ if key in options}


def opened(model: ModelSource | Model, reading: Mapping[str, Any]) -> Model:
    """A model that is read with these options, which override those of a `Model`."""
    if not isinstance(model, Model):
        return Model(model, **reading)
    if not (changes := checked_reading(reading)):
        return model
    levels = {**(model.reading.get("levels") or {}), **(changes.get("levels") or {})}
    return _restored(model.program, model.data, {**model.reading, **changes, "levels": levels})


class _AllRunOptions(RunOptions, Reading, total=False):
    pass


def run(
    model: ModelSource | Model, data: DataSource = None, **options: Unpack[_AllRunOptions]
) -> Result:
    """The posterior of a model (a path or its text), given data (paths, a mapping or a frame)."""
    rest = dict(options)
    return opened(model, take_reading(rest)).run(data, **rest)  # type: ignore[arg-type]
