"""The result of a run."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.algebra.store import Kind
from minibugs.data import write_data
from minibugs.errors import UsageError, did_you_mean
from minibugs.graph.monitors import resolve_monitors
from minibugs.results import layout
from minibugs.results.coda import write_coda
from minibugs.results.files import PathLike, replacing, write_pieces
from minibugs.results.posterior import Posterior
from minibugs.results.summary import NUMBERS, Record, Records, finite
from minibugs.results.text import Report, csv_text, figure, wrapped

if TYPE_CHECKING:
    from minibugs.results.information import Likelihood


def state_paths(stem: PathLike, chains: int) -> list[str]:
    return [f"{stem}{k}.R" for k in range(1, chains + 1)]


class Result(Report):
    """Posterior summaries, and the draws behind them.

    `result["theta"]` has shape (chain, draw, ...). Where everything is exact, draws are made only
    when they are first asked for.
    """

    def __init__(self, source: Posterior, with_criteria: bool) -> None:
        self._source, self._wants_criteria = source, with_criteria
        self.graph, self.seed, self.codings = source.graph, source.seed, source.codings
        self.log_marginal_likelihood = finite(source.solution.log_evidence)
        self._summarise()

    def _summarise(self) -> None:
        self.summary: Records = self._source.summary()
        self.probabilities: dict[str, Record] = self._source.probabilities()
        self.problems: list[str] = self._source.problems()
        """Reasons not to trust the draws."""
        self.__dict__.pop("criteria", None)

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        return self._source.notes()

    @property
    def seconds(self) -> Record:
        return Record(compile=self._source.compile_seconds, sample=self._source.sample_seconds)

    @property
    def _with_criteria(self) -> bool:
        return self._wants_criteria and self.has_draws

    @property
    def converged(self) -> bool:
        return not self.problems

    @property
    def interrupted(self) -> bool:
        return self._source.session is not None and self._source.session.crew.interrupted

    @property
    def has_draws(self) -> bool:
        """False only if the run was stopped during its burn-in."""
        return self._source.session is None or self._source.session.draws.shape[1] > 0

    @property
    def cells(self) -> Ints:
        """The graph's cell for each row of the summary."""
        return self._source.monitors.cells

    @property
    def names(self) -> list[str]:
        """The arrays of which something is monitored."""
        return list(dict.fromkeys(name.partition("[")[0] for name in self.summary))

    @property
    def iterations(self) -> range:
        """The sweep at which each draw was kept, numbered as JAGS does."""
        session = self._source.sampled()
        return range(
            session.burnin + 1,
            session.burnin + 1 + session.draws.shape[1] * session.thin,
            session.thin,
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: str) -> bool:
        return name in self.summary or name in self.names

    def _cells(self, name: str) -> Ints:
        arrays = self.graph.names.cells
        if name in arrays:
            return arrays[name]
        try:
            return resolve_monitors(self.graph, [name]).cells.squeeze()
        except UsageError:
            raise KeyError(
                f"the model has no node {name}; {did_you_mean(name, arrays)}".rstrip("; ")
            ) from None

    def __getitem__(self, name: str) -> Floats:
        """Elements that are data hold their values, and any that were not monitored hold NaN."""
        cells = self._cells(name)
        if not self._source.is_recorded(cells).any():
            raise KeyError(f"{name} was not monitored; pass monitor=[{name!r}]")
        return self._source.draws_of(cells)

    def posterior(self, name: str) -> Any:
        """An exact marginal posterior, as a frozen distribution of scipy.stats."""
        cells = np.atleast_1d(self._cells(name))
        found = self._source.solution.of(cells.ravel())
        if cells.size != 1 or not found:
            reason = (
                "is an array: name one element"
                if cells.size != 1
                else "has no exact posterior in this run"
            )
            raise KeyError(f"{name} {reason}")
        return found[0][1].frozen(0)

    def extend(self, draws: int) -> Result:
        """Goes on sampling for so many sweeps of each chain, and updates the summary."""
        if draws < 1:
            raise UsageError(f"the number of draws must be 1 or more, not {draws}")
        self._source.sampled().resume(draws)
        self._summarise()
        return self

    @cached_property
    def _likelihood(self) -> Likelihood:
        from minibugs.results.information import Likelihood

        return Likelihood(self.graph, self._source.informed)

    def _informed_draws(self) -> Floats:
        if not self._source.is_recorded(self._source.informed).all():
            raise UsageError("not all the unknowns were kept", hint="run with log_likelihood=True")
        return self._source.draws_of(self._source.informed)

    @cached_property
    def criteria(self) -> Record:
        """DIC and WAIC, with their parts."""
        return self._likelihood.criteria(self._informed_draws())

    def pointwise_log_likelihood(self) -> tuple[Ints, Floats]:
        """The first cell of each observed node, and an array of shape (chain, draw, node)."""
        draws = self._informed_draws()
        values = np.concatenate(list(self._likelihood.batches(draws)))
        return self._likelihood.nodes, values.reshape(*draws.shape[:2], -1)

    def log_likelihood(self) -> dict[str, Floats]:
        """For each observed array, the log likelihoods of its nodes: (chain, draw, node)."""
        nodes, values = self.pointwise_log_likelihood()
        arrays = self.graph.names.array_numbers(nodes)
        return {
            self.graph.names.array_of(int(nodes[arrays == number][0])) or "": values[
                :, :, arrays == number
            ]
            for number in np.unique(arrays)
        }

    def write_coda(self, stem: PathLike) -> None:
        cells = np.sort(self._source.monitors.cells)
        draws, names = self._source.draws_of(cells), self.graph.names.elements(cells)
        write_coda(stem, [(name, self.iterations, draws[:, :, k]) for k, name in enumerate(names)])

    def last_values(self) -> list[dict[str, Floats]]:
        """Each chain's state, in a form that `inits=` takes."""
        states = []
        for given in self._source.sampled().chains.states():
            values = np.full(self.graph.store.size, np.nan)
            values[given.cells] = given.values
            values[self.graph.store.kind[: len(values)] != Kind.UNKNOWN] = np.nan
            arrays = {name: values[cells] for name, cells in self.graph.names.cells.items()}
            states.append({name: x for name, x in arrays.items() if not np.isnan(x).all()})
        return states

    def save_state(self, stem: PathLike) -> None:
        states = self.last_values()
        with replacing(state_paths(stem, len(states))) as paths:
            for path, state in zip(paths, states, strict=True):
                write_pieces(path, write_data(state, "r") or "list()\n")

    def to_dict(self) -> dict[str, Any]:
        session = self._source.session
        return {
            "summary": self.summary,
            "log_marginal_likelihood": self.log_marginal_likelihood,
            "probabilities": self.probabilities,
            "criteria": self.criteria if self._with_criteria else None,
            "levels": self.codings,
            "converged": self.converged,
            "problems": self.problems,
            "sampling": session and self._source.sampling(),
            "seed": self.seed,
            "seconds": self.seconds,
        }

    def to_csv(self) -> str:
        keys = ("method", "posterior", *NUMBERS)
        rows = [[name, *(row[key] for key in keys)] for name, row in self.summary.items()]
        for text, row in self.probabilities.items():
            known = {"method": row.method, "mean": row.value, "mcse": row.mcse}
            rows.append([f"P({text})", *map(known.get, keys)])
        return csv_text(["node", *keys], rows)

    def __str__(self) -> str:
        source, monitored = self._source, set(self._source.monitors.cells.tolist())
        joint = [
            wrapped(f"{self.graph.names.block(cells)} ~ {name}")
            for cells, name in source.solution.joint_names
            if monitored.issuperset(cells.tolist())
        ]
        footer = layout.coding_lines(self.codings)
        if source.monitors.left_out:
            footer.append(
                wrapped(
                    f"Left out as too large: {', '.join(source.monitors.left_out)}. Name them with --monitor."
                )
            )
        if self.log_marginal_likelihood is not None and any(
            plate.observed for plate in self.graph.plates
        ):
            footer.append(f"log marginal likelihood: {figure(self.log_marginal_likelihood, 6)}")
        if source.session is not None and source.judged.size:
            run = source.sampling()
            thinned = f", 1 in {run.thin} kept" * (run.thin > 1)
            footer.append(
                f"{run.chains} x {run.draws:,} draws after {run.burnin:,} of burn-in{thinned}; seed {self.seed}"
            )
        sections = [
            [layout.summary_table(self.summary)] if self.summary else [],
            [*joint, *layout.state_lines(self.summary, self.codings)],
            layout.probability_lines(self.probabilities),
            layout.criteria_lines(self.criteria) if self._with_criteria else [],
            footer,
        ]
        return "\n\n".join("\n".join(lines) for lines in sections if lines)
