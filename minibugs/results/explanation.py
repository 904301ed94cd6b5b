"""How a model's posterior is found, as a report."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from minibugs.algebra.indexing import Ints
from minibugs.results.summary import Record, Records
from minibugs.results.text import WIDTH, Report, figure, table, wrapped

if TYPE_CHECKING:
    from minibugs.mcmc.plan import Plan

_SHOWN_OF_ONE_ARRAY = 8
"""Workings that are printed. Further elements only repeat the pattern."""
_SHOWN_STEPS = 40
"""The first and the last of a longer history, so that it fits on a screen."""


@dataclass(repr=False)
class Derivation(Report):
    """How each unknown of a model is solved or sampled."""

    parts: list[Record]
    """The independent estimation problems. Each record stands for `count` alike."""
    conjugate: Records
    """For each node with a conjugate update: prior, statistics, posterior, before and after."""
    others: list[Record]
    """For the other unknowns: nodes, reason (why no closed form, if none), and update."""
    plan: str | None
    steps: Records = field(default_factory=Records)
    """For each conjugate node: observation, mean, mle and experience, case by case."""
    notes: list[str] = field(default_factory=list)
    with_steps: bool = False

    def to_dict(self) -> dict[str, Any]:
        keys = ("parts", "conjugate", "others", "plan", "steps")
        return {key: getattr(self, key) for key in keys}

    def __str__(self) -> str:
        sections = [self._parts(), *self._workings(), *map(_other, self.others)]
        sections += [wrapped(self.plan)] if self.plan else []
        return "\n\n".join([*sections, *(_steps(name, row) for name, row in self.steps.items())])

    def _parts(self) -> str:
        total = sum(part.count for part in self.parts)
        if not total:
            return "No unknown has data below it, so each keeps its prior."
        title = (
            "one estimation problem" if total == 1 else f"{total:,} independent estimation problems"
        )
        lines = (
            f"{part.nodes}: {part.count:,} separate problems" if part.count > 1 else part.nodes
            for part in self.parts
        )
        return "\n".join([f"The model is {title}:", *(wrapped(line, "  ") for line in lines)])

    def _workings(self) -> Iterator[str]:
        arrays: dict[str, list[str]] = {}
        for name in self.conjugate:
            arrays.setdefault(name.partition("[")[0], []).append(name)
        for array, names in arrays.items():
            yield from (
                _working(name, self.conjugate[name]) for name in names[:_SHOWN_OF_ONE_ARRAY]
            )
            if names[_SHOWN_OF_ONE_ARRAY:]:
                yield f"The rest of {array} is alike; --format json has more."


def titled_updates(plan: Plan) -> list[tuple[Ints, str]]:
    """The cells and the title of each update that is not merely a group of others."""
    made = [(update.cells, update.title) for update in plan.updates() if not update.parts]
    return made + [(each.cells, each.title) for each in reversed(plan.removed)]


def _listed(value: Any, is_tight: bool = False) -> str:
    values = value if isinstance(value, list) else [value]
    return " ".join(figure(x, 3) for x in values) if is_tight else ", ".join(map(figure, values))


def _working(name: str, row: Record) -> str:
    lines = [
        f"{name}: exact, by a conjugate update",
        *(
            wrapped(f"{label:<11}{text}", "  ", " " * 11)
            for label, text in (
                ("prior", row.prior),
                ("data", row.data),
                ("posterior", row.posterior),
            )
        ),
    ]
    keys = [
        key
        for key in ("mean", "mode", "experience")
        if row.after[key] is not None or key != "experience"
    ]
    if isinstance(row.after.mean, list):
        numbers = [
            wrapped(f"{key} {when}: {_listed(row[when][key])}", "  ")
            for key in keys
            for when in ("before", "after")
        ]
    else:
        rows = [[f"  {key:<9}", figure(row.before[key]), figure(row.after[key])] for key in keys]
        numbers = [table(["", "before", "after"], rows)]
    return "\n".join([*lines, *numbers])


def _other(row: Record) -> str:
    title = (
        f"{row.nodes}: no closed form, because {row.reason}"
        if row.reason
        else f"{row.nodes}: {row.kind}"
    )
    return "\n".join([wrapped(title), wrapped(f"update: {row.update}", "  ")])


def _steps(name: str, row: Record) -> str:
    count = len(row.mean)
    shown = np.unique(
        np.append(
            np.arange(min(count, _SHOWN_STEPS // 2)),
            np.geomspace(1, count, _SHOWN_STEPS).round() - 1,
        ).astype(int)
    )
    wide, narrow = [], []
    for k in range(count) if count <= _SHOWN_STEPS + 1 else shown:
        experience = figure(row.experience[k] if row.experience else None)
        case = [f"{row.cases[k]:,}", row.observation[k] or "(prior)", experience]
        wide.append([*case, _listed(row.mean[k]), _listed(row.mle[k])])
        narrow.append([*case, f"mean {_listed(row.mean[k], is_tight=True)}"])
        narrow.append(["", "", "", f"MLE  {_listed(row.mle[k], is_tight=True)}"])
    header = ["cases", "observation", "experience"]
    text = table([*header, "posterior mean", "MLE"], wide, left=2)
    if len(text.partition("\n")[0]) > WIDTH:
        text = table([*header, "", ""], narrow, left=2)
    return f"{name}, case by case:\n{text}"
