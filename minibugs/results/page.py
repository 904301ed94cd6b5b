"""A result as HTML: a table for a notebook, and a page that needs no other file."""

from __future__ import annotations

import base64
import shutil
from dataclasses import replace
from html import escape
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

import numpy as np

from minibugs import __version__
from minibugs.algebra.store import Kind
from minibugs.mcmc.tuning import ESS_GOAL, RHAT_GOAL
from minibugs.results import layout
from minibugs.results.diagram import diagram_of
from minibugs.results.plots.figures import PlotKind, plot
from minibugs.results.summary import EXACT, Record
from minibugs.results.text import figure, html_element

if TYPE_CHECKING:
    from minibugs.results.posterior import Posterior

_MOST_ROWS = 2000
"""Of the summary, so that the page stays quick to open."""
_MOST_GRAPH_NODES = 60
"""A larger graph is unreadable at the width of a page."""
_CAPTIONS: dict[PlotKind, str] = {
    "posterior": "The prior is what was believed before the data, the likelihood is what the data "
    "say, and the posterior combines the two.",
    "forest": "Each dot is a posterior median, and each line holds 95% of the posterior.",
    "trace": "Each colour is a chain. Chains that have converged overlap in one level band.",
    "rank": "All draws are ranked together, and each row counts one chain's ranks. Level rows "
    "mean that every chain covers the same ground.",
}


def _cell(tag: str, text: str, is_text: bool, span: int = 1) -> str:
    side = "left" if is_text else "right"
    return f'<{tag} colspan="{span}" style="text-align:{side}">{escape(text)}</{tag}>'


def summary_html(result: Posterior) -> str:
    """Its styles are inline, since notebooks drop style sheets."""
    shown = dict(list(result.summary.items())[:_MOST_ROWS])
    header, rows = layout.summary_cells(shown, result.shown_intervals)
    lines = [
        "".join(_cell("th", text, k < 2 or text == "posterior") for k, text in enumerate(header))
    ]
    for row, (*cells, last) in zip(shown.values(), rows, strict=True):
        numbers = "".join(_cell("td", text, k < 2) for k, text in enumerate(cells))
        lines.append(numbers + _cell("td", last, row.method == EXACT, len(header) - len(cells)))
    body = "\n".join(f"<tr>{line}</tr>" for line in lines)
    remarks = result.remarks()
    if len(shown) < len(result.summary):
        remarks.insert(0, f"These are the first {len(shown):,} of {len(result.summary):,} rows.")
    table = f'<div style="max-height:36em;overflow:auto"><table>{body}</table></div>'
    return table + (html_element("pre", "\n\n".join(remarks)) if remarks else "")


def _diagnostics(result: Posterior) -> str:
    sampled = {name: row for name, row in result.summary.items() if row.method != EXACT}
    if result.problems:
        verdict = "These results should not be trusted yet."
    elif sampled:
        verdict = "No check of the draws found a problem."
    else:
        verdict = "Every row of the summary is exact, so it has no sampling error."
    items = [*(f"Problem: {text}." for text in result.problems), *_extremes(sampled)]
    if result.interrupted:
        items.append("The run was interrupted, so it has only the draws so far.")
    items += [f"Warning: {text}." for text in result.warnings[len(result.problems) :]]
    items += [f"Note: {text}." for text in result.notes]
    listed = "".join(html_element("li", item) for item in items)
    mood = "bad" if result.problems else "good"
    return f'<p class="{mood}">{verdict}</p>' + (f"<ul>{listed}</ul>" if items else "")


def _extremes(sampled: dict[str, Record]) -> list[str]:
    rows = {name: row for name, row in sampled.items() if row.rhat and row.ess_bulk and row.mcse}
    if not rows:
        return []
    rhat, least_mixed = max((row.rhat, name) for name, row in rows.items())
    ess, least_known = min((row.ess_bulk, name) for name, row in rows.items())
    return [
        f"R-hat compares the chains, and is near 1 if they agree. The largest is {rhat:.3f}, for "
        f"{least_mixed}; the goal is below {RHAT_GOAL}.",
        "The effective sample size (ESS) is the number of independent draws that the chains are "
        f"worth. The smallest is {ess:,.0f}, for {least_known}; the goal is {ESS_GOAL:,}.",
        "The Monte Carlo standard error (MCSE) is about how far a mean would move with another "
        f"seed. For {least_known} it is {figure(rows[least_known].mcse, 2)}, beside a posterior "
        f"sd of {figure(rows[least_known].sd, 2)}.",
    ]


def _image(content: bytes, form: str, description: str) -> str:
    address = f"data:image/{form};base64,{base64.b64encode(content).decode()}"
    return f'<img src="{address}" alt="{description}">'


def _plots(result: Posterior) -> str:
    is_sampled = any(row.method != EXACT for row in result.summary.values())
    is_useful = {"forest": len(result.summary) > 1, "trace": is_sampled, "rank": is_sampled}
    return "\n".join(
        f"<h3>{kind.title()}</h3><p>{caption}</p>"
        + _image(
            plot({"posterior draws": result}, kind, (), None).to_bytes("png"),
            "png",
            f"The {kind} plot",
        )
        for kind, caption in _CAPTIONS.items()
        if is_useful.get(kind, True)
    )


def _checks(result: Posterior) -> str:
    parts = []
    if result.checks:
        caption = "Each replicate is a new data set from the fit. It should look like the real one."
        parts += [f"<h3>Observed and replicated data</h3><p>{caption}</p>"]
        parts += [
            _image(result.checks.plot().to_bytes("png"), "png", "Observed and replicated data")
        ]
        parts += [html_element("pre", str(result.checks))]
    if result.sensitivity:
        caption = (
            "How far each posterior moves if the priors, or the likelihood, count a little more. "
            "A prior matters from 0.05 on."
        )
        parts += [
            f"<h3>Prior sensitivity</h3><p>{caption}</p>",
            html_element("pre", str(result.sensitivity)),
        ]
    return "\n".join(["<h2>Checks</h2>", *parts]) if parts else ""


def _graph(result: Posterior) -> str:
    graph = result.graph
    given = {
        name: bool(np.all(graph.store.kind[cells] != Kind.UNKNOWN))
        for name, cells in graph.names.cells.items()
        if np.any(graph.store.kind[cells] == Kind.FIXED)
    }
    diagram = diagram_of(sorted(dict(graph.definitions), key=lambda r: r.span.start), given)
    if len(diagram.nodes) > _MOST_GRAPH_NODES or not shutil.which("dot"):
        return ""
    return _image(diagram.to_bytes("svg"), "svg+xml", "The directed graph of the model")


def page(result: Posterior) -> str:
    plots = _plots(result)  # which refuses a model with no nodes
    source = result.graph.definitions[0][0].span.source
    template = Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    return template.substitute(
        title=escape(Path(source.name).name),
        version=__version__,
        seed=result.seed,
        diagnostics=_diagnostics(result),
        summary=summary_html(replace(result, checks=None, sensitivity=None)),
        checks=_checks(result),
        plots=plots,
        model=html_element("pre", source.text.strip("\n")) + _graph(result),
    )
