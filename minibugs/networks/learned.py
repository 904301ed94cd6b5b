"""The result of learning: each table with its uncertainty."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from minibugs.networks.cases import GAP, Cases
from minibugs.networks.divergence import divergence
from minibugs.networks.emitted import emitted_model
from minibugs.networks.estimates import COLUMNS, TableEstimates
from minibugs.networks.lowering import Lowered
from minibugs.networks.network import Network
from minibugs.networks.nodes import Nodes, Tables, configurations, family, listed, tables_of
from minibugs.results.files import PathLike, write_text
from minibugs.results.summary import Record, finite
from minibugs.results.text import Report, csv_text, digits_for, figure, table, wrapped

_HEADER = ("mean", "sd", "2.5%", "97.5%", "MLE")
_SWAP_WARNING = (
    "the cases cannot tell which state of {} is which (label switching): the tables show one "
    "naming of the states, or a blend, and others fit as well. To settle it, observe the state "
    "in some cases, or give rough probabilities in a BIF file and a larger --experience"
)


class Learned(Report):
    """The posterior of a network's tables.

    `learned["Alarm"]` lists a table's rows, each with `given`, `experience` and `states`.
    """

    def __init__(
        self, lowered: Lowered, cases: Cases, estimates: TableEstimates, truth: Nodes | None
    ) -> None:
        self._lowered, self._cases, self._estimates = lowered, cases, estimates
        means = lowered.tables(estimates.columns["mean"])
        experience = lowered.tables(estimates.effective_experience)
        self.network = Network(
            {
                name: replace(node, table=means[name], experience=experience[name][..., 0])
                for name, node in cases.nodes.items()
            }
        )
        """The posterior means and the effective experience, from which learning can go on."""
        self.run = run = estimates.run
        """The sampler's result, with the diagnostics of each entry, or None if all is exact."""
        self.log_marginal_likelihood = estimates.log_marginal_likelihood
        self.log_likelihood = estimates.log_likelihood
        self.kl_divergence = None if truth is None else divergence(truth, self.network.nodes)
        self.notes = [*cases.notes, *(run.notes if run else ()), *estimates.notes]
        self.swappable = estimates.swappable
        """The hidden variables whose states could swap their names."""
        self.problems = [*map(self._with_labels, run.problems if run else ())]
        """Reasons not to trust the tables."""
        if self.swappable:
            self.problems.insert(0, _SWAP_WARNING.format(listed(self.swappable)))
        self.cases = _tidy(float(cases.counts.sum()))
        self.gaps = _tidy(float(sum(cases.counts @ (x == GAP) for x in cases.states.values())))

    def _with_labels(self, problem: str) -> str:
        """Names an entry by its states, where the sampler names it by its subscripts."""
        nodes = self._cases.nodes
        variables = {array: name for name, array in self._lowered.arrays.items()}

        def labelled(entry: re.Match[str]) -> str:
            members = zip(family(nodes, variables[entry[1]]), entry[2].split(","), strict=True)
            *given, own = (f"{name}={nodes[name].states[int(k) - 1]}" for name, k in members)
            return f"P({own} | {', '.join(given)})" if given else f"P({own})"

        return re.sub(r"(p\.[\w.]+)\[([\d,]+)\]", labelled, problem)

    @cached_property
    def tables(self) -> dict[str, list[Record]]:
        columns = (map(finite, self._estimates.columns[key].tolist()) for key in COLUMNS)
        entries = (Record(dict(zip(COLUMNS, x, strict=True))) for x in zip(*columns, strict=True))
        nodes, firsts = self.network.nodes, np.flatnonzero(np.diff(self._lowered.row, prepend=-1))
        full, effective = (
            map(_tidy, totals[firsts].tolist())
            for totals in (self._estimates.experience, self._estimates.effective_experience)
        )
        return {
            name: [
                Record(
                    given=dict(zip(node.parents, given, strict=True)),
                    experience=next(full),
                    effective_experience=next(effective),
                    states={state: next(entries) for state in node.states},
                )
                for given in configurations(nodes, name)
            ]
            for name, node in nodes.items()
        }

    def __getitem__(self, name: str) -> list[Record]:
        return self.tables[name]

    @cached_property
    def draws(self) -> Tables | None:
        """If the posterior was sampled, each table with a first axis of draws."""
        if self.run is None:
            return None
        count, draws = self.run.to_dict()["sampling"], {}
        for name, means in tables_of(self.network.nodes).items():
            array = self._lowered.arrays[name]
            drawn = self.run.draws_of(self.run.graph.names.cells[array]).reshape(-1, *means.shape)
            fixed = np.broadcast_to(means, (count.chains * count.draws, *means.shape))
            draws[name] = np.where(np.isnan(drawn), fixed, drawn)
        return draws

    def save(self, path: PathLike) -> list[str]:
        """Writes the network as a BIF file. Gives any notes on it."""
        return self.network.save(path)

    def save_model(self, path: PathLike) -> list[str]:
        """Writes a BUGS model with the same posterior. Gives any notes on it."""
        text, holds_cases = emitted_model(self._lowered.text, self._cases)
        write_text(path, text)
        note = f"`run` cannot take these cases as they stand, so {path} holds them: run it alone"
        return [note] if holds_cases else []

    def to_dict(self) -> dict[str, Any]:
        run = self.run.to_dict() if self.run else {}
        return {
            "tables": self.tables,
            "method": "gibbs" if run else "exact",
            "cases": self.cases,
            "gaps": self.gaps,
            "log_marginal_likelihood": self.log_marginal_likelihood,
            "log_likelihood": self.log_likelihood,
            "kl_divergence": self.kl_divergence,
            "converged": not self.problems,
            "problems": self.problems,
            "sampling": run.get("sampling"),
            "seed": run.get("seed"),
        }

    def to_csv(self) -> str:
        rows = (
            [name, _given_text(row), row.experience, state, *numbers.values()]
            for name, rows in self.tables.items()
            for row in rows
            for state, numbers in row.states.items()
        )
        return csv_text(["variable", "given", "experience", "state", *COLUMNS], rows)

    def __str__(self) -> str:
        tables = [table([name, *_HEADER], _lines(rows)) for name, rows in self.tables.items()]
        gaps = f", {self.gaps / self.cases / len(tables):.1%} of cells missing" if self.gaps else ""
        method = "sampled posterior, MLE by EM" if self.run else "exact posterior"
        footer = [f"{self.cases:,.15g} case{'' if self.cases == 1 else 's'}{gaps}; {method}"]
        if self.run:
            run = self.run.to_dict()["sampling"]
            footer.append(
                f"{run.chains} x {run.draws:,} draws after {run.burnin:,} of burn-in; "
                f"seed {self.run.seed}"
            )
        totals = {
            "log marginal likelihood": self.log_marginal_likelihood,
            "log likelihood at the MLE": self.log_likelihood,
            "KL divergence from the truth, in nats": self.kl_divergence,
        }
        footer += [
            f"{what}: {figure(x, digits_for(x, 0.1))}"
            for what, x in totals.items()
            if x is not None
        ]
        return "\n\n".join([*tables, "\n".join(map(wrapped, footer))])


def _tidy(count: float) -> float:
    return int(count) if count.is_integer() else count


def _given_text(row: Record) -> str:
    return ", ".join(f"{parent}={state}" for parent, state in row.given.items())


def _lines(rows: list[Record]) -> Iterator[list[str]]:
    for row in rows:
        given = f"given {_given_text(row)}: " if row.given else ""
        full, effective = figure(row.experience), figure(row.effective_experience)
        worth = f" (effective {effective})" if effective != full else ""
        yield [wrapped(f"{given}experience {full}{worth}", "  ", "      ")]
        for state, x in row.states.items():
            digits = digits_for(x.mean, x.sd)
            yield [
                f"    {state}",
                *(figure(x[key], 4 if key == "sd" else digits) for key in COLUMNS),
            ]
