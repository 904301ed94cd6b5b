"""Shows how the posterior of each unknown is found."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, group_rows, join, split_rows
from minibugs.api.model import Model, opened
from minibugs.api.options import checked
from minibugs.api.problem import DataSource, ModelSource, Reading
from minibugs.api.result import Result
from minibugs.catalog import conjugacy
from minibugs.errors import UsageError
from minibugs.exact import peaks
from minibugs.exact.marginals import number
from minibugs.exact.reasons import obstacles
from minibugs.exact.solution import Solution
from minibugs.exact.solve import solve
from minibugs.exact.working import name_of, steps_of
from minibugs.graph.labels import Codings, labels_by_code
from minibugs.graph.model import Graph
from minibugs.mcmc.options import Strategy
from minibugs.results.explanation import Derivation, titled_updates
from minibugs.results.files import PathLike
from minibugs.results.summary import Record, Records
from minibugs.results.text import plain
from minibugs.structure.conjugate import Conjugate
from minibugs.structure.target import Target, informed, target_of

if TYPE_CHECKING:
    from minibugs.results.plots.canvas import Picture

_MOST_WORKINGS = 1000
"""Conjugate updates of one statement that are written out. Nobody reads more."""
_MOST_STEPPED = 12
"""Nodes of one statement that are followed from one observation to the next."""
_MOST_STEPS = 2000
"""Of one node's history. A longer one is thinned, as a plot could show no more."""
_MOST_SECONDS_FOR_PLOT = 60
"""A picture needs only rough draws, so it gets less than a run's usual time limit."""


@dataclass(repr=False, kw_only=True)
class Explanation(Derivation):
    """A derivation that can also be plotted."""

    run: Callable[[], Result]
    """Runs the model, for the plot."""

    def plot(self, path: PathLike | None = None) -> Picture:
        """The steps if they were asked for, and otherwise prior, likelihood and posterior."""
        from minibugs.results.plots.steps import plot_steps

        if self.steps:
            return plot_steps(self.steps, path)
        if self.with_steps:
            raise UsageError("there are no steps to plot", hint="leave out --steps")
        if (result := self.run()).interrupted:
            raise KeyboardInterrupt
        return result.plot(path)


def explain(
    model: ModelSource | Model,
    data: DataSource = None,
    *,
    steps: bool = False,
    plan: str = "auto",
    **reading: Unpack[Reading],
) -> Explanation:
    """The working for what is exact, and the reason and the update for what is sampled."""
    strategy = checked({"plan": plan}).settings.strategy
    loaded = opened(model, reading)
    problem = loaded.problem(data)
    graph, codings = problem.graph.copy(), problem.inputs.codings
    unknowns = graph.unknowns()
    solution, target = solve(graph, unknowns), target_of(graph, informed(graph, unknowns))
    conjugate = Records()
    for found in solution.conjugates:
        conjugate.update(_workings(graph, found, codings))
    others, chosen = _others(graph, target, solution, strategy)
    run = partial(loaded.run, data, plan=plan, seed=0, max_time=_MOST_SECONDS_FOR_PLOT)
    result = Explanation(
        _parts(graph, target), conjugate, others, chosen, run=run, with_steps=steps
    )
    result.notes = [*problem.inputs.notes, *graph.notes]
    if steps:
        for found in solution.conjugates:
            result.steps.update(_steps(graph, found, codings))
        if not result.steps:
            result.notes.append(
                "no parameter has a conjugate update, so there are no steps to show"
            )
    return result


def _parts(graph: Graph, target: Target) -> list[Record]:
    """The independent estimation problems. Those that hold the same arrays are counted together."""
    cells = target.unknowns()
    labels = target.components()[cells]
    holds = (np.isin(labels, labels[places]) for _, places in graph.names.by_array(cells))
    groups = sorted(split_rows(group_rows(holds, len(cells))[1]), key=lambda rows: rows[0])
    return [
        Record(nodes=graph.names.listing(cells[rows], 12), count=len(np.unique(labels[rows])))
        for rows in groups
    ]


def _value(line: Floats) -> Any:
    return plain(line if len(line) > 1 else line[0])


def _state(family: conjugacy.Family, hyperparameters: list[Floats]) -> list[Record]:
    mean = peaks.mean_of(family, hyperparameters)
    mode = peaks.peak(family, peaks.beyond_flat(family, hyperparameters))[0]
    experience = peaks.experience(family, hyperparameters)
    return [
        Record(
            mean=_value(mean[k]),
            mode=_value(mode[k]),
            experience=None if experience is None else float(experience[k]),
        )
        for k in range(len(mean))
    ]


def _workings(graph: Graph, found: Conjugate, codings: Codings) -> dict[str, Record]:
    family = found.family
    before, added = (
        [x[:_MOST_WORKINGS] for x in each]
        for each in (peaks.prior_numbers(found), found.fixed_totals())
    )
    after = [a + b for a, b in zip(before, added, strict=True)]
    children = Counter(child.relation.target.name for child in found.children)
    labels = labels_by_code(codings, *children) if len(children) == 1 else {}
    workings = {}
    for row, (old, new) in enumerate(
        zip(_state(family, before), _state(family, after), strict=True)
    ):
        lines = [x[row] for x in added]
        statistics = {
            word: _value(line) for word, line in zip(family.statistics, lines, strict=True)
        }
        workings[graph.names.block(found.prior.cells[row])] = Record(
            prior=name_of(family, [x[row] for x in before]),
            statistics=statistics,
            data=_in_words(found, lines, labels)
            + (f", from {', '.join(children)}" if children else ""),
            posterior=name_of(family, [x[row] for x in after]),
            before=old,
            after=new,
        )
    return workings


def _in_words(found: Conjugate, lines: list[Floats], labels: dict[float, str]) -> str:
    family = found.family
    if not any(line.any() for line in lines):
        return "none"
    if family is conjugacy.BETA:
        words = ("success", "successes"), ("failure", "failures")
        counts = [
            f"{number(line[0])} {one if line[0] == 1 else many}"
            for line, (one, many) in zip(lines, words, strict=True)
        ]
        direct = all(child.law.scalar(0).is_read for child in found.children)
        names = [f" ({labels[code]})" if code in labels and direct else "" for code in (1, 0)]
        return ", ".join(count + name for count, name in zip(counts, names, strict=True))
    if family is conjugacy.DIRICHLET:
        return "counts " + ", ".join(
            f"{labels[k]} {number(x)}" if k in labels else number(x)
            for k, x in enumerate(lines[0], 1)
        )
    shown = [lines[0], lines[1][:1]]
    return "; ".join(
        f"{word} {', '.join(map(number, line))}"
        for word, line in zip(family.statistics, shown, strict=True)
    )


def _steps(graph: Graph, found: Conjugate, codings: Codings) -> dict[str, Record]:
    records = {}
    for each in steps_of(graph, found, _MOST_STEPPED):
        count = len(each.observed)
        kept = (
            np.arange(count + 1)
            if count <= _MOST_STEPS
            else np.unique(np.append(0, np.geomspace(1, count, _MOST_STEPS).round().astype(int)))
        )
        cells, seen = each.observed[kept[1:] - 1], []
        for name, value in zip(
            graph.names.elements(cells), graph.store.low[cells].tolist(), strict=True
        ):
            labels = labels_by_code(codings, name)
            is_scalar = all(not child.shape for child in found.children)
            seen.append(
                f"{name} = {labels.get(value, number(value))}" if is_scalar else f"{name}, ..."
            )
        records[graph.names.block(each.cells)] = Record(
            cases=kept.tolist(),
            observation=[None, *seen],
            mean=[_value(line) for line in each.mean[kept]],
            mle=[_value(line) for line in each.mle[kept]],
            experience=None if each.experience is None else each.experience[kept].tolist(),
        )
    return records


def _others(
    graph: Graph, target: Target, solution: Solution, strategy: Strategy | None
) -> tuple[list[Record], str | None]:
    listing = graph.names.listing
    rows = [
        Record(nodes=listing(cells), kind="exact", reason=None, update=method)
        for method, cells in _merged(solution.methods).items()
        if not method.startswith("conjugate")
    ]
    unsolved, chosen = np.setdiff1d(target.unknowns(), solution.solved), None
    if len(unsolved):
        from minibugs.mcmc.planner import make_plan

        plan = make_plan(graph, strategy)
        titles = _merged(titled_updates(plan))
        for cells, words in obstacles(graph, target, unsolved):
            for title, own in titles.items():
                if len(both := np.intersect1d(cells, own)):
                    rows.append(
                        Record(nodes=listing(both), kind="sampled", reason=words, update=title)
                    )
        chosen = f"The plan is {plan.strategy}; --plan overrides it."
        if strategy is None and plan.sweep:
            chosen += " If it mixes slowly, others are tried too."
    ahead = np.setdiff1d(graph.unknowns(), join([target.unknowns(), solution.solved]))
    known = solution.covers(ahead)
    for cells, update in (
        (ahead[known], "its predictive distribution is exact"),
        (ahead[~known], "drawn forward from its parents"),
    ):
        if listing(cells):
            rows.append(
                Record(
                    nodes=listing(cells),
                    kind="a prediction, with no data below it",
                    reason=None,
                    update=update,
                )
            )
    return rows, chosen


def _merged(groups: list[tuple[Ints, str]]) -> dict[str, Ints]:
    return {title: join(cells for cells, own in groups if own == title) for _, title in groups}
