"""Posterior predictive checks (Gelman, Meng and Stern 1996)."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from minibugs.algebra.expr import Expr
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.store import Kind
from minibugs.assessment.function import CellFunction
from minibugs.assessment.monte_carlo import error_of_mean
from minibugs.assessment.replicates import add_replicates, replicable
from minibugs.assessment.sample import Sample
from minibugs.errors import UsageError
from minibugs.graph.expressions import as_usage_error, lowered
from minibugs.graph.labels import Codings, Labels
from minibugs.graph.model import Graph
from minibugs.graph.observations import DEVIANCE
from minibugs.results.checks import PredictiveCheck
from minibugs.results.replicated import Replicated
from minibugs.results.summary import Record, Records, finite_record
from minibugs.structure.target import informed
from minibugs.syntax import parse_expression
from minibugs.syntax.dependence import names_above, names_below, on_the_right
from minibugs.syntax.tree import names_in

Statistic = str | Callable[[Floats], float]
"""An expression of the data and any unknowns, or a function of one observed array."""

_FEWEST_DRAWS, _MOST_DRAWS, _MOST_VALUES = 400, 4000, 2e7
"""So many independent replicates give a p-value to within 0.025 and 0.008. Large data get the
fewer, so that all the replicates fit in memory."""
_FEWEST_KEPT, _MOST_KEPT_VALUES = 20, 500_000
"""Of the replicates of an array, for its plot."""
_MOST_ARRAYS = 6
"""Checked when none is named, so that the table stays readable."""
_ROUNDING = 1e-12
"""Statistics that differ by less than this share are tied."""


def predictive_check(
    sample: Sample,
    statistics: Mapping[str, Statistic],
    node: str | None,
    labels: Labels,
    codings: Codings,
) -> PredictiveCheck:
    """With no statistics, a few usual ones. `node` chooses among several observed arrays."""
    graph, cells = sample.graph.copy(), replicable(sample.graph)
    copies = add_replicates(graph, cells)
    if node is not None and node not in copies:
        raise UsageError(f"{node} is not an observed array", hint=f"choose {', '.join(copies)}")
    functions = {name: f for name, f in statistics.items() if callable(f)}
    if functions and node is None and len(copies) > 1:
        raise UsageError(f"a function needs node= to say which of {', '.join(copies)} it takes")
    written = {
        n: _both_ways(graph, x, copies, labels) for n, x in statistics.items() if isinstance(x, str)
    }
    arrays = [
        _Array(graph, name, cells, copies[name])
        for name in ([node] if node else _outcomes(sample.graph, list(copies))[:_MOST_ARRAYS])
    ]
    sample = sample.thinned(np.clip(_MOST_VALUES / len(cells), _FEWEST_DRAWS, _MOST_DRAWS))
    outputs = [*(array.outputs for array in arrays), *written.values()]
    function = CellFunction(graph, join(outputs), seed=sample.seed)
    ends = np.cumsum(list(map(len, outputs)))
    parts: dict[str, list[Floats]] = {name: [] for name in statistics}
    for rows in function.batches(sample.batches(function.inputs)):
        blocks = np.hsplit(rows, ends[:-1])
        found = {name: block.T for name, block in zip(written, blocks[len(arrays) :], strict=True)}
        for array, block in zip(arrays, blocks, strict=False):
            pair = array.add(block, sample.size)
            found |= {name: array.applied(f, pair) for name, f in functions.items()}
            found |= {} if statistics else array.usual_statistics(pair)
        for name, values in found.items():
            parts.setdefault(name, []).append(values)
    draws = {name: np.hstack(own) for name, own in parts.items()}
    rows_of = Records({name: _judged(pair, sample.shape) for name, pair in draws.items()})
    return PredictiveCheck(
        rows_of, draws, {a.name: a.replicated(codings, sample.size) for a in arrays}
    )


def _outcomes(graph: Graph, observed: list[str]) -> list[str]:
    """Without latent states of which some are known, as where an animal was seen again.

    Those are known because of their values, so their replicates would seem never to fit.
    """
    is_state = informed(graph) & graph.store.of_kind(Kind.UNKNOWN)
    is_state[join(plate.cells for plate in graph.plates if plate.censored)] = False
    is_state &= graph.store.is_whole(np.arange(graph.store.size))
    return [name for name in observed if not is_state[graph.names.cells[name]].any()] or observed


def _both_ways(graph: Graph, text: str, copies: Mapping[str, Ints], labels: Labels) -> Ints:
    """Cells with a statistic of the observed arrays, and with that of their copies."""
    arrays = graph.names.cells
    expression = parse_expression(labels.numbered(text, arrays), "statistic", text)
    read, results = names_in([expression]), []
    monitors = {DEVIANCE, *graph.named_monitors} - graph.defined_arrays().keys() - graph.given
    if formulas := sorted(read & (_formulas_of(graph, set(copies)) | monitors)):
        raise UsageError(
            f"the statistic {text} reads {formulas[0]}, which is computed from the real data",
            hint=f"write the formula of {formulas[0]} into the statistic",
        )
    originals = {name: arrays[name] for name in copies}
    for bound in (copies, originals):
        arrays.update(bound)
        with as_usage_error(f"in the statistic {text}, "):
            value = lowered(graph, expression)
        if not isinstance(value, Expr):
            raise UsageError(
                f"the statistic {text} is an array", hint="put sum() or max() around it"
            )
        results.append(graph.store.define(value, 1))
    if not read & copies.keys():
        raise UsageError(f"the statistic {text} must read one of {', '.join(copies)}")
    return join(results[::-1])


def _formulas_of(graph: Graph, observed: set[str]) -> set[str]:
    """The deterministic arrays that follow from these, and that no distribution reads."""
    relations = list(dict(graph.definitions))
    formulas = [relation for relation in relations if not relation.stochastic]
    arguments = {name for r in relations if r.stochastic for name in r.names_read()}
    below = names_below(observed, formulas, on_the_right)
    return below - observed - names_above(arguments, formulas, on_the_right)


class _Array:
    """Gathers the replicates of one observed array."""

    def __init__(self, graph: Graph, name: str, cells: Ints, copy: Ints) -> None:
        array, store = graph.names.cells[name], graph.store
        is_observed = store.mask(cells)[array]
        self.name, own = name, array[is_observed]
        self._shape = array.shape if is_observed.all() else own.shape
        self._given, self._is_censored = store.low[own], store.kind[own] != Kind.FIXED
        self.outputs = join([copy[is_observed], own[self._is_censored]])
        self._is_whole = bool(store.is_whole(copy[is_observed]).all())
        self._kept, self._count, self._sum = list[Floats](), 0, np.zeros(len(own))

    def add(self, block: Floats, draws: int) -> tuple[Floats, Floats]:
        """Gives the observed values, in one row unless some are censored, and the replicates."""
        replicates, imputed = np.hsplit(block, [len(self._given)])
        observed = np.tile(self._given, (len(block) if imputed.size else 1, 1))
        observed[:, self._is_censored] = imputed[: len(observed)]
        step = math.ceil(draws / max(_FEWEST_KEPT, _MOST_KEPT_VALUES // len(self._given)))
        self._kept.append(replicates[-self._count % step :: step].copy())
        self._given, self._count = observed[0], self._count + len(block)
        self._sum += replicates.sum(axis=0)
        return observed, replicates

    def applied(self, function: Callable[[Floats], float], pair: Sequence[Floats]) -> Floats:
        """The function gets a copy of each row, since it may sort or centre that in place."""
        results = [
            np.array([function(row.reshape(self._shape).copy()) for row in rows], float)
            for rows in pair
        ]
        if results[0].ndim != 1:
            raise UsageError(f"a statistic of {self.name} must give one number")
        return np.array(np.broadcast_arrays(*results))

    @np.errstate(all="ignore")
    def usual_statistics(self, pair: Sequence[Floats]) -> dict[str, Floats]:
        name, given = self.name, self._given
        usual: dict[str, Callable[[Floats], Floats]] = {f"mean({name})": lambda x: x.mean(axis=1)}
        if len(given) == 1:
            usual = {name: lambda x: x[:, 0]}
        elif not (self._is_whole and np.isin(given, (0, 1)).all()):
            usual[f"sd({name})"] = lambda x: x.std(axis=1, ddof=1)
            if self._is_whole and given.min() == 0:
                usual[f"mean({name} == 0)"] = lambda x: (x == 0).mean(axis=1)
            else:
                usual[f"min({name})"] = lambda x: x.min(axis=1)
            usual[f"max({name})"] = lambda x: x.max(axis=1)
        return {key: np.array(np.broadcast_arrays(*map(f, pair))) for key, f in usual.items()}

    def replicated(self, codings: Codings, draws: int) -> Replicated:
        kept, coding = np.concatenate(self._kept), codings.get(self.name, {})
        return Replicated(self._given, kept, self._sum / draws, self._is_whole, coding)


@np.errstate(all="ignore")
def _judged(pair: Floats, shape: tuple[int, int]) -> Record:
    """One statistic's row, from its draws for the observed and for the replicated data."""
    observed, replicated = pair
    slack = _ROUNDING * np.abs(observed)
    above, below = replicated >= observed - slack, replicated <= observed + slack
    low, high = np.quantile(replicated, [0.025, 0.975])
    numbers = {"observed": observed.mean(), "mean": replicated.mean(), "q2.5": low, "q97.5": high}
    chances = {
        "p_value": above.mean(),
        "p_lower": below.mean(),
        "mcse": error_of_mean(above.reshape(shape).astype(float)),
    }
    numbers |= dict.fromkeys(chances, np.nan) if np.isnan(pair).any() else chances
    return finite_record(numbers)
