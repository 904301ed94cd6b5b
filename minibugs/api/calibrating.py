"""Simulation-based calibration (Talts et al. 2018).

If parameters come from the prior and data from them, then the true value's rank among exact
posterior draws is uniform. The deviance is ranked too, to catch a sampler that ignores the data.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.algebra.schedule import values_at
from minibugs.algebra.store import Kind, set_values
from minibugs.api.fit_state import NO_DRAWS
from minibugs.api.many import run_all
from minibugs.api.model import Model, opened, take_reading
from minibugs.api.options import RunOptions, checked
from minibugs.api.problem import DataSource, ModelSource, require_count, seed_or_random
from minibugs.api.result import Result
from minibugs.api.simulating import simulator
from minibugs.errors import MinibugsError, ModelError, UsageError
from minibugs.graph.inputs import as_list
from minibugs.graph.monitors import MOST_BY_DEFAULT
from minibugs.graph.observations import DEVIANCE
from minibugs.results.agreement import FALSE_ALARMS
from minibugs.results.summary import Record, Records
from minibugs.results.text import Report, figure, table, wrapped

_BINS = 10
"""Of the histogram of ranks: few, so that a hundred fits still put about ten in each."""
_LEAST_FITTED = 0.9
"""The share of the data sets. Without more of them, the rest would no longer follow the prior."""
_BARS = " .:-=+*#%@"


@dataclass(repr=False)
class Calibration(Report):
    """The result of simulation-based calibration: whether each true value's rank is uniform."""

    nodes: Records
    """For each: histogram (of ranks), p_value, coverage (of the 95% interval) and is_uniform."""
    fits: int
    unconverged: int
    failures: dict[str, int]
    seed: int
    notes: list[str]

    @property
    def is_calibrated(self) -> bool:
        return all(row.is_uniform for row in self.nodes.values())

    def to_dict(self) -> dict[str, Any]:
        keys = ("nodes", "is_calibrated", "fits", "unconverged", "failures", "seed")
        return {key: getattr(self, key) for key in keys}

    def __str__(self) -> str:
        rows = []
        for name, row in self.nodes.items():
            heights = np.array(row.histogram) / np.mean(row.histogram)  # 1 if they are uniform
            bars = "".join(_BARS[min(round(x * len(_BARS) / 2), len(_BARS) - 1)] for x in heights)
            rows.append(
                [
                    name,
                    f"|{bars}|",
                    f"{row.coverage:.1%}",
                    figure(row.p_value, 2),
                    "uniform" if row.is_uniform else "NOT UNIFORM",
                ]
            )
        verdict = (
            "The ranks are uniform, as they should be."
            if self.is_calibrated
            else "Some ranks are not uniform, so those posteriors are not to be trusted."
        )
        counts = (
            f"{self.fits:,} fits, of which {self.unconverged:,} had warnings; "
            f"{sum(self.failures.values()):,} more failed; seed {self.seed}"
        )
        return "\n\n".join(
            [
                table(["node", "ranks", "in 95%", "p-value", "verdict"], rows, left=2),
                wrapped(counts),
                verdict,
            ]
        )


def _ranks(result: Result, truth: dict[str, Floats]) -> tuple[dict[str, float], bool]:
    """Each true value's place among the draws, from 0 to 1, with ties broken at random."""
    if not result.has_draws:  # its ranks would be pure chance, and so uniform
        raise ModelError(NO_DRAWS)
    graph, cells = result.graph, result.cells
    memory = graph.memory(graph.store)
    for name, values in truth.items():
        unknown = graph.store.kind[graph.names.cells[name]] == Kind.UNKNOWN
        set_values(memory, graph.names.cells[name][unknown], values[unknown])
    cells = cells[graph.store.kind[cells] > Kind.INPUT]
    true = values_at(graph.store, [graph.store.read(cells)], len(cells), memory)[0]
    draws = result.draws_of(cells).reshape(-1, len(cells))
    ties = np.isclose(draws, true, rtol=1e-10, atol=0)
    spread = np.random.default_rng(result.seed).random(len(cells)) * (ties.sum(axis=0) + 1)
    places = (((draws < true) & ~ties).sum(axis=0) + spread) / (len(draws) + 1)
    return dict(zip(graph.names.elements(cells), places.tolist(), strict=True)), result.converged


def calibrate(
    model: ModelSource | Model,
    data: DataSource = None,
    *,
    count: int = 200,
    executor: Any = None,
    **options: Any,
) -> Calibration:
    """Fits `count` data sets drawn from the model, with the options of `run` and of `fit_many`."""
    from scipy.special import chdtrc

    require_count("the number of fits", count, 5 * _BINS, 1e6)
    loaded = opened(model, take_reading(options))
    seed = seed_or_random(options.pop("seed", None))
    for name in ("prior", "prob", "dic", "log_likelihood", "save_fit"):
        if options.get(name):
            raise UsageError(f"calibrate only ranks the true values, so it takes no {name}")
    checked(cast(RunOptions, options))
    source = simulator(loaded, data, None, None, seed)
    failures: Counter[str] = Counter()
    drawn = []
    for own in np.random.SeedSequence(seed).spawn(count):
        try:
            drawn.append(source.draw(np.random.default_rng(own)))
        except MinibugsError as error:
            failures[error.message] += 1
    small = [
        name
        for name in source.random
        if name not in source.observables and source.graph.names.cells[name].size <= MOST_BY_DEFAULT
    ]
    options = {
        "method": "gibbs",
        **options,
        "monitor": [*(as_list(options.get("monitor")) or small), DEVIANCE],
    }
    # The drawn data sets have no format that could show the dialect.
    bare = opened(loaded.with_data(None), {"dialect": source.graph.dialect})
    _, outcomes = run_all(
        bare,
        ((dict(each), each.truth) for each in drawn),
        _ranks,
        cast(RunOptions, options),
        executor,
        seed,
    )
    failures.update(
        getattr(each, "message", repr(each)) for each in outcomes if isinstance(each, Exception)
    )
    done = [each for each in outcomes if not isinstance(each, Exception)]
    if len(done) < _LEAST_FITTED * count:
        raise ModelError(
            f"{count - len(done)} of {count} data sets could not be drawn or fitted, "
            f"most often because {failures.most_common(1)[0][0]}",
            hint="calibration draws from the priors, "
            "so they must be narrow enough to give realistic data",
        )
    nodes, names = Records(), list(done[0][0])
    for name in names:
        places = np.array([ranks[name] for ranks, _ in done if name in ranks])
        counts = np.histogram(places, _BINS, (0, 1))[0]
        p_value = float(chdtrc(_BINS - 1, ((counts - counts.mean()) ** 2).sum() / counts.mean()))
        coverage = float((np.abs(places - 0.5) <= 0.95 / 2).mean())
        nodes[name] = Record(
            histogram=counts.tolist(),
            p_value=p_value,
            coverage=coverage,
            is_uniform=p_value > FALSE_ALARMS / len(names),
        )
    return Calibration(
        nodes,
        len(done),
        sum(not converged for _, converged in done),
        dict(failures),
        seed,
        source.notes,
    )
