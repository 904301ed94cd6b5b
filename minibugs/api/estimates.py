"""What a fit and a prediction have in common: a summary, draws, tables and plots."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from minibugs.algebra.indexing import Floats, Ints
from minibugs.graph.inputs import as_list
from minibugs.graph.labels import Codings
from minibugs.graph.model import Graph
from minibugs.graph.naming import arrays_in_order
from minibugs.results.coda import write_coda
from minibugs.results.draws import Draws
from minibugs.results.files import PathLike
from minibugs.results.intervals import Intervals
from minibugs.results.paper import Cells, Tabular
from minibugs.results.posterior import Posterior
from minibugs.results.summary import Records
from minibugs.results.text import html_messages

if TYPE_CHECKING:
    import pandas

    from minibugs.results.columns import Columns
    from minibugs.results.plots.canvas import Picture
    from minibugs.results.plots.figures import PlotKind


class Estimates(Tabular):
    """The base of a fit's result and of a prediction: a summary, draws, tables and plots."""

    _posterior: Posterior
    _usual_plot: PlotKind = "posterior"

    @property
    def data(self) -> Posterior:
        """All that is known so far, as plain data."""
        return self._posterior

    def with_draws(self) -> Posterior:
        """The same, once there are draws."""
        return self._posterior

    @property
    def _draws(self) -> Draws:
        draws = self.with_draws().draws
        assert draws is not None
        return draws

    @property
    def summary(self) -> Records:
        return self._posterior.summary

    @property
    def problems(self) -> list[str]:
        """Reasons not to trust the draws."""
        return self._posterior.problems

    @property
    def converged(self) -> bool:
        return not self.problems

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        return self.data.notes

    @property
    def graph(self) -> Graph:
        return self._posterior.graph

    @property
    def cells(self) -> Ints:
        """The graph's cell for each row of the summary."""
        return self._posterior.cells

    @property
    def codings(self) -> Codings:
        return self._posterior.codings

    @property
    def names(self) -> list[str]:
        """The arrays of which something is monitored."""
        return arrays_in_order(self.graph.names, self.cells)

    @property
    def iterations(self) -> range:
        """The sweep at which each draw was kept, numbered as JAGS does."""
        return self._draws.iterations

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: str) -> bool:
        return self.summary.key_of(name) is not None or name in self.names

    def draws_of(self, cells: Ints) -> Floats:
        """For cells of the graph, an array of shape (chain, draw, ...)."""
        return self.with_draws().draws_of(cells)

    def table(
        self, quantiles: float | Sequence[float] | None = None, hdi: float | None = None
    ) -> Posterior:
        """The summary with these quantiles, or with the narrowest interval of that probability."""
        is_usual = quantiles is None and hdi is None
        return self.data if is_usual else replace(self.data, intervals=Intervals.of(quantiles, hdi))

    def to_pandas(self, *, summary: bool = False, labels: bool = True) -> pandas.DataFrame:
        """The draws, with a row for each chain and iteration; or else the summary.

        Without `labels`, an element such as `a[Cook]` is named `a[4]`.
        """
        from minibugs.results.exports import to_pandas

        return to_pandas(self._posterior if summary else self.with_draws(), summary, labels)

    def plot(
        self,
        path: PathLike | None = None,
        *,
        kind: PlotKind | None = None,
        nodes: str | Sequence[str] | None = None,
        against: str | None = None,
        observed: str | bool | None = None,
        reference: float | None = None,
    ) -> Picture:
        """A matplotlib figure, which is also saved if a PNG, SVG or PDF file is named.

        A ribbon is drawn `against` a column of the data, with the `observed` values. A forest has
        a line at the `reference`. Each of these options implies its kind.
        """
        from minibugs.results.plots.figures import kind_for, plot
        from minibugs.results.plots.ribbon import Ribbon

        ribbon = Ribbon(against, observed, *self._columns())
        kind = kind_for(kind, against or observed, reference) or self._usual_plot
        shown = {"posterior draws": self._showing(as_list(nodes))}
        return plot(shown, kind, as_list(nodes), path, ribbon, reference)

    def _showing(self, nodes: Sequence[str]) -> Posterior:
        return self.with_draws()

    def _columns(self) -> tuple[Columns, Columns]:
        """The data beside the estimates, and those that were fitted."""
        raise NotImplementedError

    def write_coda(self, stem: PathLike) -> None:
        cells = self.cells[self.cells.argsort()]
        draws, names = self.draws_of(cells), self.graph.names.elements(cells)
        series = [
            (n.replace(" ", ""), self.iterations, draws[:, :, k]) for k, n in enumerate(names)
        ]
        write_coda(stem, series)

    def to_dict(self) -> dict[str, Any]:
        return self.data.to_dict()

    def to_csv(self) -> str:
        return self.data.to_csv()

    def paper_cells(self) -> Cells:
        return self.data.paper_cells()

    def __str__(self) -> str:
        return str(self.data)

    def _repr_html_(self) -> str:
        from minibugs.results.page import summary_html

        messages = html_messages("warning", self.data.warnings) + html_messages("note", self.notes)
        return messages + summary_html(self.data)
