"""The working of a conjugate update: all at once, and one observation at a time."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, join, split_rows
from minibugs.catalog import conjugacy
from minibugs.exact import peaks
from minibugs.exact.marginals import number
from minibugs.graph.model import Graph
from minibugs.structure.conjugate import Conjugate, find_conjugate
from minibugs.structure.target import Target


def name_of(family: conjugacy.Family, hyperparameters: list[Floats]) -> str:
    """For one line of each hyperparameter."""
    first, last = hyperparameters[0], hyperparameters[-1][0]
    if family is conjugacy.NORMAL:
        return (
            f"Normal(mean={number(first[0] / last)}, sd={number(last**-0.5)})" if last else "Flat()"
        )
    if family is conjugacy.WISHART:
        return f"Wishart({', '.join(map(number, first))}; {number(last)})"
    return f"{family.title}({', '.join(map(number, np.concatenate(hyperparameters)))})"


@dataclass(frozen=True)
class UpdateHistory:
    """One node's state before any observation, and after each."""

    cells: Ints
    observed: Ints
    """The first cell of each observation."""
    mean: Floats
    mle: Floats
    experience: Floats | None


def steps_of(graph: Graph, merged: Conjugate, most: int) -> list[UpdateHistory]:
    """For the plate's first rows. The observations are taken in the order of their subscripts."""
    store = graph.store
    prior = merged.prior.take(np.arange(min(most, merged.prior.rows)))
    size, parts = prior.cells.size, []
    for child in (plate for plate in graph.plates if plate.observed):
        found = find_conjugate(Target(store, [prior, child]), prior, store.mask())[0]
        assert found is not None
        # Each child's contributions run over its rows, perhaps once for each element.
        pending = iter(found.contributions)
        for rows in found.children:
            alone = find_conjugate(Target(store, [prior, rows]), prior, store.mask())[0]
            for k, count, owner, amount in (
                next(pending) for _ in (alone.contributions if alone else ())
            ):
                cases = np.resize(rows.cells[:, 0], count)
                parts.append(
                    (
                        np.full(count, k),
                        found.places()[owner.column(count)],
                        cases,
                        amount.column(count),
                    )
                )
    kind, place, case = (join(part[k] for part in parts) for k in range(3))
    amounts = np.concatenate([np.zeros(0), *(part[3] for part in parts)])
    before, width = peaks.prior_numbers(replace(merged, prior=prior)), prior.cells.shape[1]
    entries = {
        int(place[own[0]]) // width: own for own in split_rows(np.minimum(place, size) // width)
    }
    result = []
    for row, cells in enumerate(prior.cells):
        own = entries.get(row, np.zeros(0, int))
        observed, step = np.unique(case[own], return_inverse=True)
        added = np.zeros((len(before), len(observed) + 1, width))
        np.add.at(added, (kind[own], step + 1, place[own] % width), amounts[own])
        statistics = list(np.cumsum(added, axis=1))
        after = [total + start[row] for total, start in zip(statistics, before, strict=True)]
        family = merged.family
        result.append(
            UpdateHistory(
                cells,
                observed,
                peaks.mean_of(family, after),
                peaks.peak(family, statistics)[0],
                peaks.experience(family, after),
            )
        )
    return result
