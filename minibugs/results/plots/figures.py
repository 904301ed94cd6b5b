"""Chooses the quantities of a result to plot, and the panel for each kind of plot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from minibugs.algebra.indexing import Ints, split_rows
from minibugs.algebra.store import Kind
from minibugs.errors import UsageError
from minibugs.graph.labels import coding_of
from minibugs.graph.monitors import resolve_monitors
from minibugs.results.files import PathLike
from minibugs.results.plots import chains, updating
from minibugs.results.plots.beliefs import Beliefs, beliefs_of
from minibugs.results.plots.canvas import COLOURS, MOST_PANELS, Picture, as_text, picture_format
from minibugs.results.plots.forest import MOST_ROWS, forest
from minibugs.results.plots.pairs import MOST_QUANTITIES, pairs
from minibugs.results.plots.ribbon import Ribbon, ribbons

if TYPE_CHECKING:
    from minibugs.results.posterior import Posterior

PlotKind = Literal["posterior", "trace", "density", "rank", "forest", "pairs", "ribbon"]
KINDS = get_args(PlotKind)
_MOST_SHOWN = {"forest": MOST_ROWS, "pairs": MOST_QUANTITIES}
_LONGEST_TITLE = 28
"""Characters that fit above a panel."""


def kind_for(kind: PlotKind | None, is_ribbon: object, reference: float | None) -> PlotKind | None:
    """The kind, or the one that these options imply."""
    if reference is not None and not isinstance(reference, Real):
        raise UsageError(f"the reference must be a number, not {reference!r}")
    options: dict[PlotKind, object] = {"ribbon": is_ribbon, "forest": reference is not None}
    for implied in (each for each, is_set in options.items() if is_set):
        if kind not in (None, implied):
            words = "against and observed are" if implied == "ribbon" else "a reference is"
            raise UsageError(f"{words} for a {implied}, and not for the {kind} plot")
        kind = implied
    return kind


def plot(
    results: Mapping[str, Posterior],
    kind: str,
    nodes: Sequence[str],
    path: PathLike | None,
    ribbon: Ribbon | None = None,
    reference: float | None = None,
) -> Picture:
    """`results` has runs of one graph, under the labels of their draws."""
    if kind not in KINDS:
        raise UsageError(f"the kind of plot must be one of {', '.join(KINDS)}, not {kind!r}")
    if path is not None:
        picture_format(path)
    picture, result = Picture(), next(iter(results.values()))
    wanted = _wanted(result, nodes, with_constants=kind == "ribbon")
    cells = (
        wanted
        if kind == "ribbon"
        else _some_of_each(result, wanted, _MOST_SHOWN.get(kind, MOST_PANELS))
    )
    remarks = (
        [f"{len(cells)} of {len(wanted):,} quantities are shown."]
        if len(cells) < len(wanted)
        else []
    )
    if any(each.problems for each in results.values()):
        remarks.append("The run ended with a warning, so its draws may mislead.")
    if kind == "ribbon":
        assert ribbon is not None
        return picture.finish([*remarks, *ribbons(picture, result, cells, ribbon)], path)
    names = result.graph.names
    elements = names.elements(cells)
    shown = dict(zip(map(result.labels.labelled, elements), cells.tolist(), strict=True))
    if kind == "forest":
        rows = {label: result.summary[name] for label, name in zip(shown, elements, strict=True)}
        arrays = {label: names.array_of(cell) or "" for label, cell in shown.items()}
        forest(
            picture,
            rows,
            {k: a if names.cells[a].ndim else "" for k, a in arrays.items()},
            reference,
        )
    elif kind == "pairs":
        assert result.draws is not None
        draws, is_whole = np.concatenate(result.draws_of(cells)), result.graph.store.is_whole(cells)
        pairs(picture, list(shown), draws, is_whole, result.draws.diverged.ravel() > 0)
    elif kind == "posterior":
        _posteriors(picture, results, shown)
        if result.graph.plates and not any(plate.is_evidence for plate in result.graph.plates):
            remarks.append("No observation is used, so the posterior is the prior.")
    else:
        remarks += _chains(picture, result, kind, shown)
    return picture.finish(remarks, path)


def _wanted(result: Posterior, nodes: Sequence[str], with_constants: bool) -> Ints:
    """Constants are left out, unless there is nothing else."""
    graph = result.graph
    cells = resolve_monitors(graph.copy(), nodes, result.labels).cells if nodes else result.cells
    if not len(cells := cells[np.isin(cells, result.cells)]) or not result.has_draws:
        raise UsageError(f"there is nothing to plot: the run has no {', '.join(nodes) or 'draws'}")
    varying = cells[graph.store.kind[cells] != Kind.FIXED]
    return varying if len(varying) and not with_constants else cells


def _some_of_each(result: Posterior, cells: Ints, most: int) -> Ints:
    """The arrays take turns, so that a long one does not crowd out the others."""
    turns = np.zeros(len(cells))
    for places in split_rows(result.graph.names.array_numbers(cells)):
        turns[places] = np.arange(len(places))
    return cells[np.sort(np.argsort(turns, kind="stable")[:most])]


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
        updating.panel(axes, beliefs, samples, support, is_whole, coding_of(result.codings, name))


def _title(name: str, beliefs: Beliefs) -> str:
    full = f"{name} ~ {beliefs.exact.name(0)}" if beliefs.exact else name
    return as_text(full if len(full) <= _LONGEST_TITLE else name, _LONGEST_TITLE)


def _chains(picture: Picture, result: Posterior, kind: str, shown: dict[str, int]) -> list[str]:
    cells = np.array(list(shown.values()))
    draws, is_whole = result.draws_of(cells), result.graph.store.is_whole(cells)
    for k, (axes, name) in enumerate(
        zip(picture.panels([as_text(name, _LONGEST_TITLE) for name in shown]), shown, strict=True)
    ):
        if kind == "trace":
            chains.trace(axes, draws[:, :, k], result.iterations)
        elif kind == "rank":
            chains.rank(axes, draws[:, :, k])
        else:
            chains.density(axes, draws[:, :, k], is_whole[k], coding_of(result.codings, name))
    if len(draws) > len(COLOURS):
        return [f"{len(COLOURS)} of {len(draws)} chains are shown."]
    return []
