"""The result of a run."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.algebra.store import Kind
from minibugs.errors import UsageError, did_you_mean
from minibugs.graph.inputs import as_list
from minibugs.graph.monitors import resolve_monitors
from minibugs.results import layout
from minibugs.results.coda import write_coda
from minibugs.results.files import PathLike, replacing, write_pieces, write_text
from minibugs.results.fit import Fit
from minibugs.results.posterior import Posterior
from minibugs.results.state import named_arrays, r_dump
from minibugs.results.summary import NUMBERS, Record, Records, finite
from minibugs.results.text import Report, csv_text, figure, html_messages, wrapped

if TYPE_CHECKING:
    import pandas

    from minibugs.results.information import Likelihood
    from minibugs.results.plots.canvas import Picture
    from minibugs.sampling.session import Session

PlotKind = Literal["posterior", "trace", "density", "rank", "forest"]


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
    def session(self) -> Session | None:
        """The sampler's run, if there has been one."""
        return self._source.session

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
        return self.draws_of(cells)

    def draws_of(self, cells: Ints) -> Floats:
        """For cells of the graph, an array of shape (chain, draw, ...)."""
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

    @property
    def observations(self) -> Ints:
        """The first cell of each observed node."""
        return self._likelihood.nodes

    @property
    def has_log_likelihood(self) -> bool:
        """Whether every unknown that the likelihood needs was kept."""
        return bool(self._source.is_recorded(self._source.informed).all())

    def _informed_draws(self) -> Floats:
        if not self.has_log_likelihood:
            raise UsageError("not all the unknowns were kept", hint="run with log_likelihood=True")
        return self._source.draws_of(self._source.informed)

    @cached_property
    def criteria(self) -> Record:
        """DIC and WAIC, with their parts."""
        return self._likelihood.criteria(self._informed_draws())

    def pointwise_log_likelihood(self, thin: int = 1) -> tuple[Ints, Floats]:
        """The observations, and an array of shape (chain, draw, observation)."""
        draws = self._informed_draws()[:, ::thin]
        values = np.concatenate(list(self._likelihood.batches(draws)))
        return self.observations, values.reshape(*draws.shape[:2], -1)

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

    def to_pandas(self, *, summary: bool = False) -> pandas.DataFrame:
        """The draws, with a row for each chain and iteration; or else the summary."""
        from minibugs.results.exports import to_pandas

        return to_pandas(self, summary)

    def to_arviz(self, *, log_likelihood: bool | None = None) -> Any:
        """The posterior, the observed data and the pointwise log likelihood.

        By default the last is left out if its unknowns were not kept, or if it would be huge.
        ArviZ 1 is given a DataTree, and earlier versions an InferenceData.
        """
        from minibugs.results.exports import to_arviz

        return to_arviz(self, log_likelihood)

    def plot(
        self,
        path: PathLike | None = None,
        *,
        kind: PlotKind = "posterior",
        nodes: str | Sequence[str] | None = None,
    ) -> Picture:
        """A matplotlib figure, which is also saved if a PNG, SVG or PDF file is named."""
        from minibugs.results.plots.figures import plot

        return plot({"posterior draws": self}, kind, as_list(nodes), path)

    def write_report(self, path: PathLike) -> None:
        """One HTML page with the diagnostics, the summary, plots and the model."""
        from minibugs.results.page import page

        write_text(path, page(self))

    def write_draws(self, path: PathLike, *, log_likelihood: bool = False) -> None:
        """As NetCDF if the name ends in .nc, and as CSV if in .csv."""
        from minibugs.results.exports import write_draws

        write_draws(self, path, log_likelihood)

    def write_coda(self, stem: PathLike) -> None:
        cells = np.sort(self._source.monitors.cells)
        draws, names = self._source.draws_of(cells), self.graph.names.elements(cells)
        write_coda(stem, [(name, self.iterations, draws[:, :, k]) for k, name in enumerate(names)])

    def last_values(self) -> list[dict[str, Floats]]:
        """Each chain's state, in a form that `inits=` takes."""
        states, kinds = self._source.sampled().chains.states(), self.graph.store.kind
        return [
            named_arrays(self.graph, cells, np.where(kinds[cells] == Kind.UNKNOWN, values, np.nan))
            for cells, values, _ in states
        ]

    def save_state(self, stem: PathLike) -> None:
        states = self.last_values()
        with replacing(state_paths(stem, len(states))) as paths:
            for path, state in zip(paths, states, strict=True):
                write_pieces(path, r_dump(state))

    def detached(self, keep_draws: bool = True) -> Fit:
        """The summary and draws alone, which is also what pickling gives."""
        draws = {name: self[name] for name in self.names} if keep_draws else {}
        criteria = self.criteria if self._with_criteria else None
        known = self.summary, self.probabilities, self.log_marginal_likelihood, criteria
        return Fit(self.seed, *known, self.problems, self.notes, draws)

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy, (self.detached(),)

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
        table = [layout.summary_table(self.summary)] if self.summary else []
        return "\n\n".join([*table, *self.remarks()])

    def _repr_html_(self) -> str:
        from minibugs.results.page import summary_html

        messages = html_messages("warning", self.problems) + html_messages("note", self.notes)
        return messages + summary_html(self)

    def remarks(self) -> list[str]:
        """The paragraphs that follow the summary table."""
        source, monitored = self._source, set(self._source.monitors.cells.tolist())
        joint = [
            wrapped(f"{self.graph.names.block(cells)} ~ {name}")
            for cells, name in source.solution.joint_names
            if monitored.issuperset(cells.tolist())
        ]
        footer = layout.coding_lines(self.codings)
        if left_out := ", ".join(source.monitors.left_out):
            footer.append(wrapped(f"Left out as too large: {left_out}. Name them with --monitor."))
        if self.log_marginal_likelihood is not None and any(
            plate.observed for plate in self.graph.plates
        ):
            footer.append(f"log marginal likelihood: {figure(self.log_marginal_likelihood, 6)}")
        if source.session is not None and source.judged.size and self.has_draws:
            run = source.sampling()
            thinned = f", 1 in {run.thin} kept" * (run.thin > 1)
            footer.append(
                f"{run.chains} x {run.draws:,} draws after {run.burnin:,} of burn-in{thinned}; "
                f"seed {self.seed}"
            )
        sections = [
            [*joint, *layout.state_lines(self.summary, self.codings)],
            layout.probability_lines(self.probabilities),
            layout.criteria_lines(self.criteria) if self._with_criteria else [],
            footer,
        ]
        return ["\n".join(lines) for lines in sections if lines]
