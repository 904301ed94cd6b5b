"""The models that are set side by side: given as texts, as results or as saved fits."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from minibugs.api.model import Model, opened
from minibugs.api.problem import DataSource, ModelSource, Problem
from minibugs.api.result import Result
from minibugs.api.resuming import load
from minibugs.errors import UsageError
from minibugs.results.fit_file import is_fit_file

Candidate = ModelSource | Model | Result
"""A model to fit, a result, or the path of a saved fit."""


def named(
    candidates: Sequence[Candidate | Mapping[str, Candidate]], reading: Mapping[str, Any]
) -> dict[str, Model | Result]:
    """Under the names of a mapping, or else those of their files."""
    pairs = [
        pair
        for each in candidates
        for pair in (each.items() if isinstance(each, Mapping) else [("", each)])
    ]
    if not pairs:
        raise UsageError("give one model or more")
    names, found = [], list[Model | Result]()
    for name, each in pairs:
        if isinstance(each, str | os.PathLike) and is_fit_file(each):
            name, each = name or os.fspath(each), load(each)
        found.append(each if isinstance(each, Result) else opened(each, reading))
        names.append(str(name) or found[-1].program.source.name)
    while len(uses := Counter(names)) < len(names):
        names = [name if uses[name] == 1 else f"{name} {k}" for k, name in enumerate(names, 1)]
    return dict(zip(names, found, strict=True))


def problems_of(
    candidates: Mapping[str, Model | Result], data: DataSource, seed: int
) -> list[Problem]:
    """A fit has its own data, and the other models get these."""
    if data is not None and all(isinstance(each, Result) for each in candidates.values()):
        raise UsageError("a fit keeps its own data", hint="give the models, to fit them to these")
    return [
        each.problem if isinstance(each, Result) else each.problem(data, seed)
        for each in candidates.values()
    ]


def notes_of(names: list[str], notes: list[list[str]]) -> list[str]:
    """Those of several models. One that they do not all share says whose it is."""
    shared = [note for note in notes[0] if all(note in own for own in notes)]
    pairs = zip(names, notes, strict=True)
    return shared + [f"{name}: {note}" for name, own in pairs for note in own if note not in shared]
