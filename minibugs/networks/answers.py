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
from minibugs.results.summary import Record, finite
from minibugs.results.text import Report, csv_text, figure, table, wrapped

_Spread = tuple[Floats, Floats]
"""For each draw of the tables, the target's probabilities and the log chance of what is given."""

_KEYS = ("probability", "sd", "q2.5", "q97.5")
_FEWEST_DRAWS, _MOST_DRAWS = 400, 4000
"""Of the tables. The fewest still put ten draws beyond each end of a 95% interval."""
_WORK = 1e8
"""Operations that the intervals may take, between those limits."""
_AT_ONCE = 2_000_000
"""Table entries in one batch of draws, which bounds its memory."""
_LEAST_PROBABILITY = 1e-40
"""A draw that underflowed to 0 would make possible evidence impossible."""


class Answer(Report):
    """The answer to a query: the probability of each state of each target.

    `answer["Burglary"]["Yes"]` has a `probability` and, if the tables were learned, an interval.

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
        plans = [Elimination(nodes, [name], states) for name in dict.fromkeys(names)]
        means = {name: table[None] for name, table in self._tables.items()}
        found = [plan.run(means) for plan in plans]
        if (log_chance := found[0][1][0]) == -np.inf:
            message = f"the network gives {self._given_text} a probability of 0"
            raise DataError(message, hint="leave out or change one of the given states")
        self.probability_of_given = float(np.exp(log_chance))
        drawn = self._for_each_draw(plans) if self.is_learned else [None] * len(plans)
        self.targets = {
            plan.wanted[0]: self._summary(plan.wanted[0], chances[0], spread)
            for plan, (chances, _), spread in zip(plans, found, drawn, strict=True)
        }

    def _summary(self, name: str, chances: Floats, spread: _Spread | None) -> dict[str, Record]:
        columns = np.full((len(_KEYS), len(chances)), np.nan)
        columns[0] = chances
        if spread:
            each, log_chance = spread
            columns[1:] = each.std(axis=0), *np.quantile(each, [0.025, 0.975], axis=0)
            if self._draws is not None:  # the rows are dependent, so their means are not enough
                weighted = np.exp(log_chance - log_chance.max()) @ each
                columns[0] = weighted / weighted.sum()
        return {
            state: Record(dict(zip(_KEYS, map(finite, numbers), strict=True)))
            for state, numbers in zip(self._nodes[name].states, columns.T, strict=True)
        }

    def _for_each_draw(self, plans: Sequence[Elimination]) -> Sequence[_Spread | None]:
        needed = dict.fromkeys(name for plan in plans for name in plan.needed)
        count = int(np.clip(_WORK / sum(plan.work for plan in plans), _FEWEST_DRAWS, _MOST_DRAWS))
        count = count if self._draws is None else len(self._draws[plans[0].wanted[0]])
        size = max(sum(self._tables[name].size for name in needed), *(plan.work for plan in plans))
        batches = []
        for batch in np.array_split(np.arange(count), min(count, 1 + count * size // _AT_ONCE)):
            tables = {name: self._drawn(name, batch) for name in needed}
            batches.append([plan.run(tables) for plan in plans])
        return [
            (np.concatenate([x for x, _ in parts]), np.concatenate([x for _, x in parts]))
            for parts in zip(*batches, strict=True)
        ]

    def _drawn(self, name: str, batch: Ints) -> Floats:
        table, experience = self._tables[name], self._nodes[name].experience
        shape = (len(batch), *table.shape)
        if self._draws is not None:
            drawn = self._draws[name][batch]
        elif experience is None:
            return np.broadcast_to(table, shape)
        else:
            # NumPy draws one Dirichlet at a time. Logarithms keep small parameters from underflow.
            alpha, rng = table * experience[..., None], self._rng
            with np.errstate(all="ignore"):
                logs = (
                    np.log(rng.gamma(alpha + 1, size=shape)) - rng.exponential(size=shape) / alpha
                )
            drawn = np.exp(logs - logs.max(axis=-1, keepdims=True))
            drawn /= drawn.sum(axis=-1, keepdims=True)
        return np.asarray(np.maximum(drawn, _LEAST_PROBABILITY * (table > 0)))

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
        header = ["variable", "state", "probability"]
        if self.is_learned:
            header += ["sd", "2.5%", "97.5%"]
        rows = [[*row[:2], *map(figure, row[2 : len(header)])] for row in self._rows()]
        given = (
            f"given {self._given_text}, which has probability {figure(self.probability_of_given)}"
        )
        footer = [wrapped(given)] if self.given else []
        if self.seed is not None:
            footer.append(f"intervals from draws of the tables; seed {self.seed}")
        body = table(header, rows, left=2)
        return "\n".join([body, "", *footer]) if footer else body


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
