"""Saves a fit with all that it needs to go on, and opens one again."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from minibugs.algebra.indexing import Ints, join
from minibugs.algebra.store import Kind
from minibugs.api.fit_state import SECONDS_BETWEEN_SAVES, Fitting, draws_of
from minibugs.api.options import Request, checked
from minibugs.api.problem import Problem, program_of
from minibugs.codegen.slots import places_of
from minibugs.diagnostics import diagnose
from minibugs.errors import UsageError
from minibugs.exact.answers import ClosedForms
from minibugs.graph.build import Evidence
from minibugs.graph.initial_values import Given
from minibugs.graph.inputs import Inputs
from minibugs.graph.model import Graph
from minibugs.mcmc.options import Event
from minibugs.results.draws import Draws
from minibugs.results.files import PathLike, require_writable
from minibugs.results.fit_file import reading_fit_file, write_fit_file
from minibugs.text import source_from_text

if TYPE_CHECKING:
    from minibugs.mcmc.snapshot import Snapshot

_MOST_SHARE = 0.04
"""Of the run's time, where saves are so large that they must be rarer."""
_UNNAMED = -1
"""In place of the number of an array."""
_FACTS_OF_DRAWS = (
    "burnin",
    "thin",
    "plan",
    "interrupted",
    "ran_out_of_time",
    "problems",
    "run_notes",
    "notes",
)


def save_on_the_way(fitting: Fitting, seconds: float) -> None:
    """Of a run whose present phase has taken so long. One that cannot be saved goes on."""
    path = fitting.request.save_fit
    assert path is not None and fitting.run is not None
    began = time.perf_counter()
    so_far = {**fitting.seconds, "sample": fitting.seconds["sample"] + seconds}
    draws = draws_of(fitting.run, judged=False)
    try:
        require_writable([path])  # else each save of a file in use would be left beside it
        save_fit(path, replace(fitting, seconds=so_far), draws, is_judged=False)
    except UsageError as error:
        if (note := f"a save during the run was skipped: {error.message}") not in fitting.notes:
            fitting.notes.append(note)
    fitting.next_save = began + max(
        SECONDS_BETWEEN_SAVES, (time.perf_counter() - began) / _MOST_SHARE
    )


def _unnamed(graph: Graph) -> Ints:
    """The unknowns that belong to no array, as the value of a cut() does."""
    is_named = graph.store.mask(join(graph.names.cells.values()))
    return np.flatnonzero(graph.store.of_kind(Kind.UNKNOWN) & ~is_named)


def _portable(graph: Graph, cells: Ints) -> Ints:
    """Each cell as the number of its array and its place there, first subscript fastest."""
    starts = np.array([x.flat[0] if x.size else -1 for x in graph.names.cells.values()])
    order = np.argsort(starts)
    arrays = order[np.searchsorted(starts[order], cells, "right") - 1]
    places, unnamed = cells - starts[arrays], _unnamed(graph)
    own = np.isin(cells, unnamed)
    arrays[own], places[own] = _UNNAMED, np.searchsorted(unnamed, cells[own])
    return np.array([arrays, places])


def _cells(graph: Graph, arrays: list[str], portable: Ints) -> Ints:
    cells = np.zeros(portable.shape[1], np.int64)
    for number in np.unique(portable[0]):
        own = portable[0] == number
        array = _unnamed(graph) if number == _UNNAMED else graph.names.cells[arrays[number]]
        cells[own] = array.ravel("F")[portable[1, own]]
    return cells


def save_fit(path: PathLike, fitting: Fitting, draws: Draws | None, is_judged: bool = True) -> None:
    problem, request, graph = fitting.problem, fitting.request, fitting.closed.query.graph
    evidence, settings = problem.inputs.evidence, request.settings
    facts = {
        f.name: getattr(evidence, f.name)
        for f in fields(evidence)
        if f.name not in ("values", "inputs")
    }
    strategy = "auto" if request.method == "slice" else str(settings.strategy or "auto")
    options = {
        name: getattr(request, name)
        for name in ("seed", "method", "monitor", "prob", "dic", "unit", "refits", "log_likelihood")
    }
    options |= {name: getattr(settings, name) for name in ("chains", "burnin", "draws", "thin")}
    manifest: dict[str, Any] = {
        "model": {"name": problem.program.source.name, "text": problem.program.source.text},
        "included": {
            path: {"name": source.name, "text": source.text}
            for path, source in problem.program.included
        },
        "data": {"names": list(evidence.values), "seed": problem.seed, **facts},
        "unused": list(problem.inputs.unused),
        "reading": problem.reading,
        "codings": problem.inputs.codings,
        "options": {**options, "plan": strategy},
        "notes": fitting.notes,
        "seconds": fitting.seconds,
        "arrays": list(graph.names.cells),
    }
    arrays: dict[str, np.ndarray] = {
        f"data/{k}": values for k, values in enumerate(evidence.values.values())
    }
    arrays |= {f"unused/{k}": x for k, x in enumerate(problem.inputs.unused.values())}
    if draws is not None:
        manifest["draws"] = {name: getattr(draws, name) for name in _FACTS_OF_DRAWS}
        manifest["draws"] |= {
            "events": draws.events,
            "samplers": list(draws.samplers),
            "is_judged": is_judged,
        }
        arrays |= {"draws/values": draws.values, "draws/diverged": draws.diverged}
        arrays["draws/cells"] = _portable(graph, draws.cells)
        arrays["state/cells"] = _portable(graph, draws.states[0].cells)
        arrays["state/values"] = np.array([each.values for each in draws.states])
        arrays |= {
            f"samplers/{k}": _portable(graph, own) for k, own in enumerate(draws.samplers.values())
        }
        if snapshot := _snapshot(fitting):
            manifest["chains"] = snapshot.facts
            arrays |= {f"chains/{name}": array for name, array in snapshot.arrays.items()}
    write_fit_file(path, _for_json(manifest), arrays)


def _for_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _for_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_for_json(each) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def _snapshot(fitting: Fitting) -> Snapshot | None:
    from minibugs.mcmc.snapshot import snapshot_of

    return snapshot_of(fitting.run) if fitting.run else fitting.snapshot


def detached(fitting: Fitting, request: Request, closed: ClosedForms) -> Fitting:
    """For another query, with chains of its own as a saved fit has them."""
    snapshot, seconds = _snapshot(fitting), dict(fitting.seconds)
    return replace(
        fitting, request=request, closed=closed, run=None, snapshot=snapshot, seconds=seconds
    )


def open_fit(path: PathLike) -> tuple[Fitting, Draws | None, bool]:
    """Also tells whether the draws were judged, which those of a run that was killed are not."""
    with reading_fit_file(path) as (manifest, arrays):
        facts, model = dict(manifest["data"]), manifest["model"]
        values = {
            name: arrays[f"data/{k}"].astype(float) for k, name in enumerate(facts.pop("names"))
        }
        seed = facts.pop("seed")
        unused = {name: arrays[f"unused/{k}"] for k, name in enumerate(manifest.get("unused", ()))}
        inputs = Inputs(Evidence(values, **facts), manifest["codings"], unused=unused)
        included = {
            path: source_from_text(file["name"], file["text"])
            for path, file in manifest.get("included", {}).items()
        }
        program = program_of(source_from_text(model["name"], model["text"]), included)
        problem = Problem(program, inputs, manifest["reading"], seed)
        request = checked(manifest["options"])
        closed = problem.answer(request.monitor, request.prob, request.allows_exact)
        fitting = Fitting(problem, request, closed, manifest["notes"], manifest["seconds"])
        if "draws" not in manifest:
            return fitting, None, True
        if "chains" in manifest:
            from minibugs.mcmc.snapshot import Snapshot

            own = {
                name.removeprefix("chains/"): x
                for name, x in arrays.items()
                if name.startswith("chains/")
            }
            fitting.snapshot = Snapshot(manifest["chains"], own)
        return fitting, _draws(fitting, manifest, arrays), manifest["draws"]["is_judged"]


def _draws(
    fitting: Fitting, manifest: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> Draws:
    facts, graph = manifest["draws"], fitting.closed.query.graph

    def cells(key: str) -> Ints:
        return _cells(graph, manifest["arrays"], arrays[key])

    draws = Draws(
        cells=cells("draws/cells"),
        values=arrays["draws/values"],
        diverged=arrays["draws/diverged"],
        samplers={name: cells(f"samplers/{k}") for k, name in enumerate(facts["samplers"])},
        states=[Given(cells("state/cells"), values) for values in arrays["state/values"]],
        events=[Event(*event) for event in facts["events"]],
        **{name: facts[name] for name in _FACTS_OF_DRAWS},
    )
    if draws.values.shape != (*draws.diverged.shape, len(draws.cells)):
        raise ValueError("the draws do not have the shape that their cells need")
    judged = fitting.closed.open_cells
    if not (len(draws) and len(judged)):
        return draws
    return replace(draws, diagnostics=diagnose(draws.values[:, :, places_of(judged, draws.cells)]))
