"""Queries: the probabilities of some variables, given the states of others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.errors import DataError, UsageError, did_you_mean
from minibugs.networks.cases import find_state, spellings_of
from minibugs.networks.elimination import Elimination
from minibugs.networks.nodes import Nodes, Tables, listed, tables_of
from minibugs.results.summary import Record
from minibugs.results.text import Report, csv_text, figure, table, wrapped

_KEYS = ("probability", "sd", "q2.5", "q97.5")
_FEWEST_DRAWS, _MOST_DRAWS = 400, 10_000
_WORK = 1e8
_ENTRIES_AT_ONCE = 2_000_000
_LEAST_PROBABILITY = 1e-40
"""A draw that underflowed to 0 would make possible evidence impossible."""


class Answer(Report):
    """`answer["Burglary"]["Yes"]` has a `probability` and, if the tables were learned, an interval.

    `draws` holds a sampled posterior's tables. Without it, each row is the Dirichlet that its
    experience gives.
    """

    def __init__(
        self,
        nodes: Nodes,
        targets: Sequence[str],
        given: Mapping[str, object],
        draws: Tables | None,
        seed: int,
    ) -> None:
        self._nodes, self._tables, self._draws = nodes, tables_of(nodes), draws
        self._rng, self.notes = np.random.default_rng(seed), []
        self.is_learned = any(node.experience is not None for node in nodes.values())
        self.seed = seed if self.is_learned and draws is None else None
        known = {_variable(nodes, name): str(state) for name, state in given.items()}
        states = {name: _state(nodes, name, text) for name, text in known.items()}
        self.given = {name: nodes[name].states[k] for name, k in states.items()}
        names = [_variable(nodes, name) for name in targets] or [n for n in nodes if n not in known]
        if not names or known.keys() & names:
            raise UsageError("a target cannot also be given", hint="leave it out of --given")
        self.targets = {name: self._ask(Elimination(nodes, [name], states)) for name in names}

    def _ask(self, plan: Elimination) -> dict[str, Record]:
        chances, log_chance = plan.run({name: self._tables[name][None] for name in plan.needed})
        if log_chance[0] == -np.inf:
            message = f"the network gives {self._given_text} a probability of 0"
            raise DataError(message, hint="leave out or change one of the given states")
        self.probability_of_given = float(np.exp(log_chance[0]))
        columns: list[Any] = [chances[0].tolist(), *[[None] * chances.size] * 3]
        if self.is_learned:
            chances, log_chance = self._for_each_draw(plan)
            columns[1:] = np.vstack(
                [chances.std(0), np.quantile(chances, [0.025, 0.975], 0)]
            ).tolist()
            if self._draws is not None:  # the rows are dependent, so their means are not enough
                weights = np.exp(log_chance - log_chance.max())
                columns[0] = np.average(chances, 0, weights).tolist()
        states = self._nodes[plan.wanted[0]].states
        return {
            state: Record(dict(zip(_KEYS, numbers, strict=True)))
            for state, *numbers in zip(states, *columns, strict=True)
        }

    def _for_each_draw(self, plan: Elimination) -> tuple[Floats, Floats]:
        count = int(np.clip(_WORK / plan.work, _FEWEST_DRAWS, _MOST_DRAWS))
        if self._draws is not None:
            count = len(self._draws[plan.wanted[0]])
        batches = np.array_split(
            np.arange(count), min(count, 1 + count * plan.work // _ENTRIES_AT_ONCE)
        )
        found = [plan.run({name: self._drawn(name, k) for name in plan.needed}) for k in batches]
        chances, log_chance = map(np.concatenate, zip(*found, strict=True))
        return chances, log_chance

    def _drawn(self, name: str, batch: Ints) -> Floats:
        table, experience = self._tables[name], self._nodes[name].experience
        if self._draws is not None:
            drawn = self._draws[name][batch]
        elif experience is None:
            return np.broadcast_to(table, (len(batch), *table.shape))
        else:
            rows = (table * experience[..., None]).reshape(-1, table.shape[-1])
            drawn = np.stack([self._rng.dirichlet(row, len(batch)) for row in rows], axis=1)
        return np.maximum(drawn.reshape(-1, *table.shape), _LEAST_PROBABILITY * (table > 0))

    @property
    def _given_text(self) -> str:
        return ", ".join(f"{name}={state}" for name, state in self.given.items())

    def __getitem__(self, name: str) -> dict[str, Record]:
        return self.targets[name]

    def to_dict(self) -> dict[str, Any]:
        return {
            "targets": self.targets,
            "given": self.given,
            "probability_of_given": self.probability_of_given,
            "seed": self.seed,
        }

    def _rows(self) -> list[list[Any]]:
        targets = self.targets.items()
        return [
            [name, state, *row.values()] for name, rows in targets for state, row in rows.items()
        ]

    def to_csv(self) -> str:
        return csv_text(["variable", "state", *_KEYS], self._rows())

    def __str__(self) -> str:
        header = ["variable", "state", "probability", *["sd", "2.5%", "97.5%"] * self.is_learned]
        rows = [[*row[:2], *map(figure, row[2 : len(header)])] for row in self._rows()]
        given = (
            f"given {self._given_text}, which has probability {figure(self.probability_of_given)}"
        )
        footer = [wrapped(given)] * bool(self.given)
        footer += [f"intervals from draws of the tables; seed {self.seed}"] * (
            self.seed is not None
        )
        return "\n".join([table(header, rows, left=2), *[""] * bool(footer), *footer])


def _variable(nodes: Nodes, text: str) -> str:
    if text not in nodes:
        hint = did_you_mean(str(text), nodes) or f"it has {listed([*nodes])}"
        raise UsageError(f"the network has no variable {text}", hint=hint)
    return text


def _state(nodes: Nodes, name: str, text: str) -> int:
    states = nodes[name].states
    if (state := find_state(spellings_of(states), text)) is None:
        hint = did_you_mean(text, states) or f"it has {listed(states)}"
        raise UsageError(f"{text!r} is not a state of {name}", hint=hint)
    return state
