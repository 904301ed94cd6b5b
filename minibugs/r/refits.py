"""Lets a small model that is fitted again and again keep its plan and its code.

Simulation studies do that, and planning would take most of their time. As in `fit_many`, the data
that change become inputs of one graph.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from minibugs.api.batches import loses_nothing, signature, structural_names
from minibugs.api.options import Request
from minibugs.api.problem import Problem
from minibugs.errors import MinibugsError
from minibugs.mcmc.options import Settings

_FEW_VALUES = 1000
"""With more data, sampling takes longer than planning, and gains by knowing their values."""
_MOST_STRUCTURES = 64
"""A simulated trial is refitted after each patient, so it comes round to each size in turn."""
_SAMPLING = Request(Settings(), seed=0, method="gibbs")


@dataclass
class _Earlier:
    """What is kept of the fits of one model to data of one structure."""

    first: Problem | None = None
    varying: frozenset[str] = field(default_factory=frozenset)
    shared: Problem | None = None


@lru_cache(maxsize=_MOST_STRUCTURES)
def _earlier(*key: Any) -> _Earlier:
    return _Earlier()


def shared_with_earlier(own: Problem) -> Problem:
    """A problem that stands for this one whenever it is given its data by `put_data`.

    The draws of a seed would then depend on what was fitted before, so a seeded run must not ask.
    """
    program, values = own.program, own.inputs.evidence.values
    if program.data_relations or sum(x.size for x in values.values()) > _FEW_VALUES:
        return own
    notes = *own.inputs.notes, *own.graph.notes  # building its graph also checks the data
    earlier = _earlier(program.source, signature(values, structural_names(program)), notes)
    earlier.first = first = earlier.first or own
    old = first.inputs.evidence.values
    changed = {name for name in old if not np.array_equal(old[name], values[name], equal_nan=True)}
    if not changed:
        return first
    if not changed <= earlier.varying:
        earlier.varying, earlier.shared = earlier.varying | changed, None
        with suppress(MinibugsError):
            shared = own.with_evidence(inputs=earlier.varying)
            are_inputs = earlier.varying <= shared.graph.inputs.keys()
            is_read_alike = shared.graph.notes == own.graph.notes
            if are_inputs and is_read_alike and loses_nothing(own, earlier.varying, _SAMPLING):
                earlier.shared = shared
    return earlier.shared or own


def put_data(own: Problem, shared: Problem) -> None:
    inputs = shared.graph.inputs
    for name, old in inputs.items():
        inputs[name] = own.inputs.evidence.values[name].reshape(old.shape)
