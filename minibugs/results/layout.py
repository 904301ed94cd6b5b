"""A run's summary as a table for a terminal."""

from __future__ import annotations

from collections.abc import Mapping

from minibugs.results.summary import EXACT, Record
from minibugs.results.text import WIDTH, digits_for, figure, table, wrapped

Codings = Mapping[str, Mapping[str, int]]


def summary_table(summary: Mapping[str, Record]) -> str:
    sampled = any(row.method != EXACT for row in summary.values())
    header = [
        "node",
        "method",
        "mean",
        "sd",
        "2.5%",
        "97.5%",
        *(["MCSE", "ESS", "R-hat"] if sampled else ["", ""]),
    ]
    rows = []
    for name, row in summary.items():
        digits = digits_for(row.mean, row.sd)
        cells = [
            name,
            row.method,
            figure(row.mean, digits),
            figure(row.sd),
            figure(row["q2.5"], digits),
            figure(row["q97.5"], digits),
        ]
        if row.method == EXACT:
            rows.append([*cells, row.posterior])
        else:
            ess, rhat = (
                f"{x:{form}}" if x else "-"
                for x, form in ((row.ess_bulk, ".0f"), (row.rhat, ".3f"))
            )
            rows.append([*cells, figure(row.mcse, 2), ess, rhat])
    lines = table(header, rows, left=2).splitlines()
    lines[0] += "" if sampled else "  posterior"
    for k, row in enumerate(summary.values(), 1):
        if len(lines[k]) > WIDTH and row.posterior:
            lines[k] = (
                f"{lines[k].removesuffix(row.posterior).rstrip()}\n{wrapped(row.posterior, '  ')}"
            )
    return "\n".join(lines)


def state_lines(summary: Mapping[str, Record], codings: Codings) -> list[str]:
    lines = []
    for name, row in summary.items():
        if "states" in row:
            labels = {
                str(code): label for label, code in codings.get(name.partition("[")[0], {}).items()
            }
            chances = (
                f"P({labels.get(state, state)})={figure(p)}" for state, p in row.states.items()
            )
            lines.append(wrapped(f"{name}: {'  '.join(chances)}"))
    return lines


def coding_lines(codings: Codings) -> list[str]:
    return [
        wrapped(
            f"{name} is coded: "
            + ", ".join(f"{label} = {code}" for label, code in list(coding.items())[:50])
        )
        for name, coding in codings.items()
    ]


def probability_lines(probabilities: Mapping[str, Record]) -> list[str]:
    return [
        f"P({text}) = {figure(row.value)}  "
        + ("(exact)" if row.method == EXACT else f"({row.method}, MCSE {figure(row.mcse, 2)})")
        for text, row in probabilities.items()
    ]


def criteria_lines(found: Record) -> list[str]:
    return [
        f"DIC {figure(found.DIC, 5)}: mean deviance {figure(found.mean_deviance, 5)}, pD {figure(found.pD)} (pD is {found.pD_method})",
        f"WAIC {figure(found.WAIC, 5)}: standard error {figure(found.WAIC_se, 3)}, p_WAIC {figure(found.p_WAIC)}",
    ]
