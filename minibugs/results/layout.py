"""A run's summary as a table for a terminal."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

from minibugs.graph.labels import Codings, labels_by_code
from minibugs.results.intervals import Intervals
from minibugs.results.paper import Cells, to_spread
from minibugs.results.summary import EXACT, Record
from minibugs.results.text import WIDTH, digits_for, figure, table, wrapped

_USUAL = Intervals()
_MOST_BINARY_LINES = 20
"""More would only repeat a long column of means."""
_MOST_LABELS = 50
"""Of a coding that is printed. The JSON has them all."""
_BOUND_SPACE = "\N{NO-BREAK SPACE}"


def summary_cells(
    summary: Mapping[str, Record], intervals: Intervals = _USUAL
) -> tuple[list[str], list[list[str]]]:
    """The header and the rows. An exact row is short, and ends with its distribution."""
    sampled, columns = any(row.method != EXACT for row in summary.values()), intervals.columns
    header = ["node", "method", "mean", "sd", *columns.values()]
    header += ["MCSE", "ESS", "R-hat"] if sampled else ["posterior"]
    rows = []
    for name, row in summary.items():
        mean, *ends = (_located(row, key) for key in ("mean", *columns))
        ending = [row.posterior] if row.method == EXACT else [figure(row.mcse, 2), *_mixing(row)]
        method = row.get("sampler") or row.method
        rows.append([row.get("label", name), method, mean, figure(row.sd), *ends, *ending])
    return header, rows


def _mixing(row: Record) -> list[str]:
    return [f"{x:{form}}" if x else "-" for x, form in ((row.ess_bulk, ".0f"), (row.rhat, ".3f"))]


def paper_cells(
    summary: Mapping[str, Record], probabilities: Mapping[str, Record], intervals: Intervals
) -> Cells:
    """The numbers of a row are rounded alike, by the width of its interval."""
    sampled, columns = any(row.ess_bulk for row in summary.values()), intervals.columns
    header = ["node", "mean", "sd", *columns.values(), *(["ESS", "R-hat"] if sampled else [])]
    rows = []
    for name, row in summary.items():
        spread = ((row["q97.5"] or 0) - (row["q2.5"] or 0)) / 4 or row.sd
        numbers = (to_spread(row[key], spread) for key in ("mean", "sd", *columns))
        rows.append([row.get("label", name), *numbers, *(_mixing(row) if sampled else [])])
    for text, row in probabilities.items():
        rows.append([f"P({text})", figure(row.value, 3), *[""] * (len(header) - 2)])
    return header, rows


def _located(row: Record, key: str) -> str:
    """Where values may be negative, one near 0 is given no more places than the sd has."""
    x, spread = row[key], row.sd or 0
    if x and x % 1 and (row["q2.5"] or 0) < 0 and max(abs(x), 1e-3) < spread < 1e3:
        return f"{x:.{3 - math.floor(math.log10(spread))}f}"
    return figure(x, digits_for(x, spread))


def summary_table(summary: Mapping[str, Record], intervals: Intervals = _USUAL) -> str:
    header, rows = summary_cells(summary, intervals)
    all_exact = header[-1] == "posterior"
    return fitted(table([*header, ""] if all_exact else header, rows, left=2), summary.values())


def fitted(text: str, rows: Iterable[Record]) -> str:
    """A table of the rows, in which a distribution that is too long for its line goes below it."""
    lines = text.splitlines()
    for k, row in enumerate(rows, 1):
        if len(lines[k]) > WIDTH and row.posterior:
            lines[k] = (
                f"{lines[k].removesuffix(row.posterior).rstrip()}\n{wrapped(row.posterior, '  ')}"
            )
    return "\n".join(lines)


def state_lines(summary: Mapping[str, Record], codings: Codings) -> list[str]:
    lines = []
    binary = {name for name, row in summary.items() if row.get("states", {}).keys() == {"0", "1"}}
    for name, row in summary.items():
        if "states" in row and not (name in binary and len(binary) > _MOST_BINARY_LINES):
            labels = labels_by_code(codings, name)
            chances = (
                f"P({labels.get(int(state), state)})={figure(p)}" for state, p in row.states.items()
            )
            lines.append(wrapped(f"{row.get('label', name)}: {'  '.join(chances)}"))
    return lines


def coding_lines(codings: Codings) -> list[str]:
    """Variables that are coded alike share a line."""
    sharing: dict[str, list[str]] = {}
    for name, coding in codings.items():
        pairs = (f"{label} = {code}" for label, code in list(coding.items())[:_MOST_LABELS])
        text = ", ".join(pair.replace(" ", _BOUND_SPACE) for pair in pairs)
        sharing.setdefault(text, []).append(name)
    return [
        wrapped(f"{', '.join(names)} {'are' if names[1:] else 'is'} coded: {text}").replace(
            _BOUND_SPACE, " "
        )
        for text, names in sharing.items()
    ]


def probability_lines(probabilities: Mapping[str, Record]) -> list[str]:
    return [
        f"P({text}) = {figure(row.value)}  "
        + ("(exact)" if row.method == EXACT else f"({row.sampler}, MCSE {figure(row.mcse, 2)})")
        for text, row in probabilities.items()
    ]
