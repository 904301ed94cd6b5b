"""A figure of panels. It does without pyplot, and so without a screen or any global state."""

from __future__ import annotations

import io
import math
from collections.abc import Mapping, Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from minibugs.results.files import PathLike, ending_of, write_bytes

MOST_PANELS = 16
"""Four by four is the most that stays legible."""
GREY = "#6b737c"
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#b8ad20")
"""Okabe and Ito's, which colour-blind readers can tell apart, with a darker yellow."""


def picture_format(path: PathLike) -> str:
    return ending_of(path, ("png", "svg", "pdf"))


def as_text(label: str, longest: int = 14) -> str:
    """A user's label, in which matplotlib would take dollar signs for mathematics."""
    short = label if len(label) <= longest else label[: longest - 1] + "\N{HORIZONTAL ELLIPSIS}"
    return "".join(c if c.isprintable() else " " for c in short).replace("$", r"\$")


def mark_states(axes: Axes, coding: Mapping[str, int]) -> None:
    """Ticks for a discrete quantity."""
    if 0 < len(coding) <= 12:
        crowded = sum(map(len, coding)) > 30
        axes.set_xticks(list(coding.values()), map(as_text, coding), rotation=45 if crowded else 0)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))


def tidy(axes: Axes, ticks: int) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    axes.locator_params(nbins=ticks)
    return axes


class Picture(Figure):
    """A matplotlib figure that a notebook shows, and that is saved whole or not at all."""

    def __init__(self) -> None:
        super().__init__(layout="constrained", dpi=140)

    def panels(self, titles: Sequence[str], heights: Sequence[float] = ()) -> list[Axes]:
        """A grid or, given the height of each panel in inches, a column."""
        columns = 1 if heights else min(4, math.ceil(len(titles) ** 0.5))
        rows = math.ceil(len(titles) / columns)
        width = {1: 7.0, 2: 9.0}.get(columns, 10.0)
        heights = heights or [max(1.9, 0.55 * width / columns)] * rows
        self.set_size_inches(width, sum(heights) + 0.6)
        grid = self.add_gridspec(rows, columns, height_ratios=heights)
        for k, title in enumerate(titles):
            axes = tidy(self.add_subplot(grid[k]), 4 if columns > 2 else 7)
            axes.set_title(title, fontsize=10, y=1)  # a set place spares a search at each drawing
        return self.axes

    def finish(self, remarks: Sequence[str], path: PathLike | None) -> Picture:
        """Adds one legend above all panels and the remarks below them, and saves it if asked to."""
        entries: dict[str, Artist] = {}
        for axes in self.axes:
            for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
                entries.setdefault(label, handle)
        if entries:
            self.legend(
                entries.values(),
                entries,
                loc="outside upper center",
                ncols=len(entries) if len(entries) < 7 else 4,
                frameon=False,
                fontsize=9,
            )
        if remarks:
            self.supxlabel("\n".join(remarks), fontsize=9, color=GREY)
        if path is not None:
            write_bytes(path, self.to_bytes(picture_format(path)))
        return self

    def to_bytes(self, format: str) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format=format)
        return buffer.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.to_bytes("png"), {"width": round(90 * self.get_figwidth())}
