"""Chooses the quantities of a result to plot, and the panel for each kind of plot."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from minibugs.algebra.store import Kind
from minibugs.errors import UsageError
from minibugs.graph.monitors import resolve_monitors
from minibugs.results.files import PathLike
from minibugs.results.plots import chains, updating
from minibugs.results.plots.beliefs import Beliefs, beliefs_of
from minibugs.results.plots.canvas import COLOURS, MOST_PANELS, Picture, picture_format
from minibugs.results.plots.forest import MOST_ROWS, forest

if TYPE_CHECKING:
    from minibugs.results.posterior import Posterior

PlotKind = Literal["posterior", "trace", "density", "rank", "forest"]
KINDS = ("posterior", "trace", "density", "rank", "forest")
_LONGEST_TITLE = 28


def plot(
    results: Mapping[str, Posterior], kind: str, nodes: Sequence[str], path: PathLike | None
) -> Picture:
    """`results` has runs of one graph, under the labels of their draws."""
    if kind not in KINDS:
        raise UsageError(f"the kind of plot must be one of {', '.join(KINDS)}, not {kind!r}")
    if path is not None:
        picture_format(path)
    picture, result = Picture(), next(iter(results.values()))
    wanted = _wanted(result, nodes)
    shown = _some_of_each(wanted, MOST_ROWS if kind == "forest" else MOST_PANELS)
    remarks = [f"{len(shown)} of {len(wanted):,} quantities are shown."] * (shown != wanted)
    if any(each.problems for each in results.values()):
        remarks.append("The run ended with a warning, so its draws may mislead.")
    if kind == "forest":
        forest(picture, {name: result.summary[name] for name in shown})
    elif kind == "posterior":
        _posteriors(picture, results, shown)
        if not any(plate.is_evidence for plate in result.graph.plates):
            remarks.append("No observation is used, so the posterior is the prior.")
    else:
        remarks += _chains(picture, result, kind, shown)
    return picture.finish(remarks, path)


def _wanted(result: Posterior, nodes: Sequence[str]) -> dict[str, int]:
    """Names with their cells. Constants are left out, unless there is nothing else."""
    graph = result.graph
    cells = resolve_monitors(graph, nodes).cells if nodes else result.cells
    varying = cells[graph.store.kind[cells] != Kind.FIXED]
    cells = varying if len(varying) else cells
    named = dict(zip(graph.names.elements(cells), cells.tolist(), strict=True))
    if not (wanted := {name: cell for name, cell in named.items() if name in result.summary}):
        raise UsageError(f"there is nothing to plot: the run has no {', '.join(nodes) or 'draws'}")
    return wanted


def _some_of_each(cells: dict[str, int], most: int) -> dict[str, int]:
    """The arrays take turns, so that a long one does not crowd out the others."""
    seen: Counter[str] = Counter()
    turns = {}
    for name in cells:
        seen.update([array := name.partition("[")[0]])
        turns[name] = seen[array]
    kept = set(sorted(cells, key=turns.__getitem__)[:most])
    return {name: cell for name, cell in cells.items() if name in kept}


def _coding(result: Posterior, name: str) -> Mapping[str, int]:
    return result.codings.get(name.partition("[")[0], {})


def _posteriors(picture: Picture, results: Mapping[str, Posterior], shown: dict[str, int]) -> None:
    result = next(iter(results.values()))
    graph, cells = result.graph, np.array(list(shown.values()))
    found = beliefs_of(graph, cells)
    titles = [_title(name, beliefs) for name, beliefs in zip(shown, found, strict=True)]
    for axes, (name, cell), beliefs in zip(
        picture.panels(titles), shown.items(), found, strict=True
    ):
        samples = {label: each.draws_of(np.array([cell])) for label, each in results.items()}
        support = graph.store.low[cell], graph.store.high[cell]
        is_whole = bool(graph.store.is_whole(np.array([cell]))[0])
        updating.panel(axes, beliefs, samples, support, is_whole, _coding(result, name))


def _title(name: str, beliefs: Beliefs) -> str:
    full = f"{name} ~ {beliefs.exact.name(0)}" if beliefs.exact else name
    return full if len(full) <= _LONGEST_TITLE else name


def _chains(picture: Picture, result: Posterior, kind: str, shown: dict[str, int]) -> list[str]:
    cells = np.array(list(shown.values()))
    draws, is_whole = result.draws_of(cells), result.graph.store.is_whole(cells)
    for k, (axes, name) in enumerate(zip(picture.panels(list(shown)), shown, strict=True)):
        if kind == "trace":
            chains.trace(axes, draws[:, :, k], result.iterations)
        elif kind == "rank":
            chains.rank(axes, draws[:, :, k])
        else:
            chains.density(axes, draws[:, :, k], is_whole[k], _coding(result, name))
    return [f"{len(COLOURS)} of {len(draws)} chains are shown."] * (len(draws) > len(COLOURS))
