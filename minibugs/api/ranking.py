"""Sets several models side by side, by how well they predict the same units of the same data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from minibugs.algebra.flow import connected_labels
from minibugs.algebra.indexing import Ints, join
from minibugs.api.candidates import Candidate, named, notes_of, problems_of
from minibugs.api.model import take_reading
from minibugs.api.options import checked
from minibugs.api.problem import DataSource, require_choice
from minibugs.api.result import Result
from minibugs.api.same_data import matching_cells
from minibugs.assessment.criteria import standard_error
from minibugs.assessment.grouping import are_enough, numbered
from minibugs.assessment.tricks import is_trick
from minibugs.assessment.units import Units
from minibugs.errors import ModelError, UsageError
from minibugs.results.criteria import Criteria, ModelComparison, Unit
from minibugs.results.summary import Record

FEW_REFITS = 10
"""Each costs a whole fit. A model that needs more is better cross-validated in folds."""


def compare_models(
    *models: Candidate | Mapping[str, Candidate],
    data: DataSource = None,
    unit: Unit = "auto",
    refits: int = FEW_REFITS,
    **options: Any,
) -> ModelComparison:
    """LOO, WAIC and DIC, with their differences from the best model's.

    Those that are not yet fitted are run with the data and the options. If the models' own units
    differ, all are judged on the smallest groups that hold each model's units whole.
    """
    candidates = named(models, take_reading(options))
    require_choice("dic", options.get("dic", True), (True,))
    options |= {"dic": True, "unit": unit, "refits": refits}
    if options.get("save_fit") is not None:
        raise UsageError("one file cannot hold several fits", hint="save each, and compare those")
    options["seed"] = checked(options).seed  # type: ignore[arg-type]
    names = list(candidates)
    cells = matching_cells(problems_of(candidates, data, options["seed"]), names, "predictions")
    if options.get("prior") or not len(cells[0]):
        raise UsageError("without observations, models have no LOO, WAIC or DIC")
    results = []
    for each in candidates.values():
        results.append(each if isinstance(each, Result) else each.run(data, **options))
        if results[-1].interrupted and results[-1] is not each:
            raise KeyboardInterrupt
    own = [result.assessor.units(unit) for result in results]
    common = _common_units(own, cells, names)
    found, orders = [], []
    for result, units, observed in zip(results, own, cells, strict=True):
        given = _of_nodes(units, observed, common)
        is_own = np.array_equal(numbered(given), units.unit)
        found.append(result.assessor.criteria(unit, refits, None if is_own else given))
        orders.append(numbered(given)[np.unique(given, return_index=True)[1]])
    warnings = [
        f"{n}: {text}" for n, each in zip(names, found, strict=True) for text in each.warnings
    ]
    if any(is_trick(units.graph, plate) for units in own for plate in units.structure.observed):
        warnings.append(
            "the zeros or ones trick shifts the criteria by its constant, "
            "so they can be compared only if all the models have the same one; dloglik needs none"
        )
    troubles = [
        f"{n}: {text}"
        for n, each in zip(names, results, strict=True)
        for text in each.assessor.problems
    ]
    notes = notes_of(names, [result.notes for result in results])
    return ModelComparison(_ranked(names, found, orders), troubles, warnings, notes)


def _of_elements(units: Units, cells: Ints) -> Ints:
    unit_of = np.zeros(units.graph.store.size, np.int64)
    for plate in units.structure.observed:
        unit_of[plate.targets] = units.unit[np.searchsorted(units.nodes, plate.cells[:, :1])]
    return unit_of[cells]


def _of_nodes(units: Units, cells: Ints, of_elements: Ints) -> Ints:
    common = np.zeros(units.count, np.int64)
    common[_of_elements(units, cells)] = of_elements
    return common[units.unit]


def _common_units(own: Sequence[Units], cells: Sequence[Ints], names: Sequence[str]) -> Ints:
    """A number for each observed element."""
    each = [_of_elements(units, observed) for units, observed in zip(own, cells, strict=True)]
    firsts = [np.unique(unit, return_index=True, return_inverse=True)[1:] for unit in each]
    count = len(cells[0])
    ends = join(first[place] for first, place in firsts)
    common = numbered(connected_labels(count, np.tile(np.arange(count), len(each)), ends))
    if not are_enough(common) and common.max() + 1 < min(units.count for units in own):
        listed = "; ".join(
            f"{n} predicts {u.description()}" for n, u in zip(names, own, strict=True)
        )
        raise ModelError(
            f"the models have no unit of prediction in common: {listed}",
            hint="--unit conditional judges each observation given all the latent states",
        )
    return common


def _ranked(
    names: Sequence[str], found: Sequence[Criteria], orders: Sequence[Ints]
) -> list[Record]:
    """`orders` puts each model's units in the common order."""
    ranking = np.argsort(
        [np.inf if each.summary.LOO is None else each.summary.LOO for each in found]
    )
    best, rows = ranking[0], []
    for k in ranking:
        row: dict[str, Any] = {"model": names[k], **found[k].summary}
        for key in ("LOO", "WAIC", "DIC", "DIC_plugin"):
            mine, theirs = row[key], found[best].summary[key]
            row[f"{key}_diff"] = None if None in (mine, theirs) else mine - theirs
        for key in ("LOO", "WAIC"):
            mine, theirs = (found[j].pointwise[f"elpd_{key.lower()}"][orders[j]] for j in (k, best))
            row[f"{key}_diff_se"] = standard_error(2 * (mine - theirs))
        rows.append(Record(row))
    return rows
