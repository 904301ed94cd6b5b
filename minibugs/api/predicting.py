"""Predictions for new data, and replicates of the observations."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from minibugs.algebra.expr import Facts
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.store import Kind
from minibugs.api.assessing import Assessor
from minibugs.api.estimates import Estimates
from minibugs.api.problem import DataSource, Problem
from minibugs.assessment.function import CellFunction
from minibugs.assessment.new_data import PREDICTED, NewData
from minibugs.assessment.prediction import (
    from_posterior,
    from_prior,
    replicated,
    under_fixed_priors,
)
from minibugs.assessment.replicates import add_replicates, replicable
from minibugs.data import merge, read_data
from minibugs.errors import DataError, ModelError, UsageError, did_you_mean
from minibugs.exact.answers import ClosedForms
from minibugs.graph.inputs import as_list, data_dialect
from minibugs.graph.labels import Codings, Labels
from minibugs.graph.model import Graph
from minibugs.graph.monitors import Monitors, in_shape, resolve_monitors, with_expressions
from minibugs.graph.naming import arrays_in_order, arrays_of
from minibugs.graph.query import Query
from minibugs.graph.roles import Roles
from minibugs.limits import MAX_STORED_VALUES
from minibugs.results.columns import Columns
from minibugs.results.draws import Draws
from minibugs.results.files import PathLike
from minibugs.results.intervals import describe
from minibugs.results.posterior import Posterior
from minibugs.results.summary import Record

_MOST_VALUES = MAX_STORED_VALUES // 2
_FEWEST_DRAWS = 400
"""Of a large prediction, as far as memory allows. Fewer give poor 95% intervals."""


class Prediction(Estimates):
    """Draws and summaries of predicted nodes. New rows are numbered from 1.

    `prediction["y"]` has shape (chain, draw, ...).
    """

    _usual_plot = "ribbon"

    def __init__(
        self, posterior: Posterior, columns: Mapping[str, Floats], fitted: Columns
    ) -> None:
        self._posterior, self._data = posterior, (Columns(posterior.graph, columns), fitted)

    def _columns(self) -> tuple[Columns, Columns]:
        return self._data

    def _resolved(self, texts: Sequence[str]) -> tuple[Graph, Ints]:
        graph = self.graph.copy()
        graph.store.kind[self.cells] = Kind.UNKNOWN
        return graph, resolve_monitors(graph, texts, self.data.labels).cells

    def _values(self, graph: Graph, cells: Ints) -> Floats:
        function = CellFunction(graph, cells)
        inputs = self.draws_of(function.inputs)
        return function(np.concatenate(inputs)).reshape(*inputs.shape[:2], len(cells))

    def __getitem__(self, text: str) -> Floats:
        """The draws of a predicted array, or of an expression such as `y[1] - y[2]`."""
        if text in self.graph.names.cells:
            return self.draws_of(self.graph.names.cells[text])
        try:
            graph, cells = self._resolved([text])
        except UsageError as error:
            raise KeyError(f"{error.message}; the prediction has {', '.join(self.names)}") from None
        values, shape = self._values(graph, cells), in_shape(graph.names, cells).shape
        return values.reshape(*values.shape[:2], *shape)

    def summarise(self, monitor: str | Sequence[str]) -> Prediction:
        """Of expressions of the predicted arrays, such as a total or a difference."""
        texts, posterior = as_list(monitor), self.data
        graph, cells = self._resolved(texts)
        is_shown = graph.store.mask(cells)
        arrays = ((name, graph.names.cells[name]) for name in arrays_in_order(graph.names, cells))
        question = _Question(
            graph,
            {name: np.where(is_shown[x], x, -1) for name, x in arrays},
            with_expressions(posterior.labels, graph, texts),
            posterior.codings,
            self._data[0].others,
            posterior.notes,
        )
        values = self._values(graph, question.cells)
        own = _as_posterior(question, values, self._draws, (), posterior.seed)
        return Prediction(own, question.columns, self._data[1])

    def write_draws(self, path: PathLike) -> None:
        """As NetCDF if the name ends in .nc, and as CSV if in .csv."""
        from minibugs.results.exports import write_draws

        write_draws(self.data, path, None)


@dataclass
class _Question:
    """Arrays of cells to draw, with -1 for an element that is not predicted."""

    graph: Graph
    arrays: dict[str, Ints]
    labels: Labels
    codings: Codings
    columns: Mapping[str, Floats]
    notes: list[str]

    @property
    def cells(self) -> Ints:
        return join(array[array >= 0] for array in self.arrays.values())


def predict(
    assessor: Assessor,
    data: DataSource,
    monitor: Sequence[str],
    prior: bool,
    draws: int | None,
    seed: int | None,
) -> Prediction:
    problem, posterior = assessor.problem, assessor.posterior
    graph = posterior.graph
    if problem.inputs.evidence.ignore_observations:
        problem, prior = problem.with_evidence(ignore_observations=False), True
        graph = problem.graph
    fitted = Columns(graph, problem.inputs.columns)
    question = (
        _replicates(fitted, posterior, monitor) if data is None else _new(problem, data, monitor)
    )
    cells = question.cells
    room = max(_MOST_VALUES / len(cells), _FEWEST_DRAWS)
    sample = (assessor.recorded if prior else assessor.sample).thinned(
        min(draws or room, MAX_STORED_VALUES / len(cells))
    )
    sample = sample if seed is None else replace(sample, seed=seed)
    if prior:
        values = from_prior(question.graph, cells, sample.shape, sample.seed)
    elif data is None:
        values = replicated(sample, question.graph, cells)
    else:
        values = from_posterior(sample, question.graph, cells)
    source = replace(sample.draws, problems=[] if prior else assessor.problems)
    roles = Roles(problem.program)
    categories = [name for name in question.arrays if roles.of(name) == "category"]
    own = _as_posterior(question, values, source, categories, sample.seed)
    return Prediction(own, question.columns, fitted)


def _replicates(fitted: Columns, posterior: Posterior, monitor: Sequence[str]) -> _Question:
    graph = fitted.graph.copy()
    cells = replicable(graph)
    if monitor:
        wanted = resolve_monitors(graph, monitor, posterior.labels).cells
        if not len(cells := cells[np.isin(cells, wanted)]):
            hint = "without new data, only observations are predicted; summary gives any other node"
            raise UsageError(f"{', '.join(monitor)} has no observations", hint=hint)
    is_wanted = graph.store.mask(cells)
    copies = add_replicates(graph, cells)
    arrays = {
        name: np.where(is_wanted[graph.names.cells[name]], copy, -1)
        for name, copy in copies.items()
    }
    columns = {name: x for name, x in fitted.others.items() if name not in arrays}
    return _Question(graph, arrays, posterior.labels, posterior.codings, columns, [])


def _new(problem: Problem, data: DataSource, monitor: Sequence[str]) -> _Question:
    program, roles = problem.program, Roles(problem.program)
    dialect = data_dialect(program, problem.reading.get("dialect"))
    read = partial(
        read_data,
        known=roles.known,
        counts=roles.counts,
        array_order=problem.reading.get("array_order"),
        dialect=dialect,
    )
    dataset = merge([read(source) for source in as_list(data)], dialect)
    new = NewData(program, problem.inputs, problem.graph, dataset)
    names = [part.strip() for text in monitor for part in text.split(",")] or new.outcomes()
    names = [name + PREDICTED if name + PREDICTED in new.axes.shapes else name for name in names]
    defined = {relation.target.name for relation in new.program.relations}
    for name in (name for name in names if name not in defined):
        hint = did_you_mean(name, defined) or "name a whole array that the model defines"
        raise UsageError(f"cannot predict {name}", hint=hint)
    if not names:
        raise DataError(
            "the model defines nothing for the new data",
            hint="name the nodes to predict with --monitor; new sites of a field need spatial.pred",
        )
    new.require_predictable(names)
    values = new.appended(new.ancestors(names))
    origins = dict.fromkeys(values, "the fitted and new data")
    evidence = replace(problem.inputs.evidence, values=values, origins=origins, inputs=())
    inputs = replace(problem.inputs, evidence=evidence)
    try:
        graph = Problem(new.program, inputs, problem.reading, problem.seed).graph
    except ModelError as error:
        message = f"with the new rows after the fitted ones, {error.message}"
        hint = "check the new data or, if the model cannot grow so, fit it again with those rows"
        raise ModelError(message, error.span, f"{hint} and NA for their outcomes") from None
    arrays = {name: new.new_rows_of(graph, name) for name in names}
    arrays = {
        n.removesuffix(PREDICTED): np.where(graph.store.kind[x] > Kind.UNDEFINED, x, -1)
        for n, x in arrays.items()
    }
    for name in (name for name, cells in arrays.items() if not (cells >= 0).any()):
        raise DataError(
            f"the model defines no element of {name} for the new data",
            hint="its loops must run to the number of rows",
        )
    labels = Labels.of(new.program.relations, new.codings)
    kept = {axis: own for axis, own in labels.axes.items() if new.axes.of(*axis) not in new.rows}
    columns = {name: each.values for name, each in dataset.variables.items() if not each.labels}
    columns = {name: x for name, x in (columns | new.columns).items() if name not in arrays}
    notes = [*new.notes, *_uninformed(new, graph, join(x[x >= 0] for x in arrays.values()))]
    return _Question(graph, arrays, Labels(kept), new.codings, columns, notes)


def _uninformed(new: NewData, graph: Graph, cells: Ints) -> list[str]:
    """Refuses a new level of a fixed effect, which is most often a misspelt label."""
    if len(levels := under_fixed_priors(graph, cells, new.cells_beyond(graph, new.groups))):
        raise DataError(
            f"the new data need {graph.names.listing(levels)}, of which the fit knows nothing",
            graph.span(int(levels[0])),
            "check the labels; a new group can be predicted only from a random effect",
        )
    own = under_fixed_priors(graph, cells, new.cells_beyond(graph, new.rows))
    names = ", ".join(name for name in arrays_of(graph.names, own) if name not in new.observed)
    return (
        [f"the new rows' {names} come from the prior, since the fit tells nothing of them"]
        if names
        else []
    )


def _as_posterior(
    question: _Question, values: Floats, source: Draws, categories: Collection[str], seed: int
) -> Posterior:
    """On a graph that has only the predicted arrays."""
    graph = Graph(language=question.graph.language, named_monitors=question.graph.named_monitors)
    parts = []
    for name, array in question.arrays.items():
        own = graph.names.add(name, graph.store.allocate(array.size), array.shape)[array >= 0]
        is_whole = bool(question.graph.store.is_whole(array[array >= 0]).all())
        has_states = name in question.codings or name in categories
        graph.store.declare(
            own, Kind.UNKNOWN if has_states else Kind.COMPUTED, Facts(whole=is_whole)
        )
        parts.append(own)
    cells, problems = join(parts), list(source.problems)
    found = describe(values)
    if len(broken := cells[~np.isfinite(found.mean)]):
        problems.append(f"some draws of {graph.names.listing(broken)} are infinite or undefined")
    draws = replace(
        source,
        cells=cells,
        values=values,
        samplers={},
        events=[],
        problems=problems,
        diagnostics=found,
    )
    closed = ClosedForms(Query(graph, Monitors(cells), {}, {}, question.labels))
    codings = {
        name: own
        for name, own in question.codings.items()
        if name in question.columns or name in question.arrays
    }
    return Posterior(closed, draws, "auto", seed, codings, question.notes, Record())
