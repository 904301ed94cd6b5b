"""A column of texts, before anything is known of what they mean."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
from numpy.typing import NDArray

from minibugs.errors import DataError, Span

Codes = NDArray[np.intp]

GAPS = dict.fromkeys(
    ["", "NA", "na", "N/A", "n/a", "<NA>", "#N/A", "NaN", "nan", "NULL", "null", "?", "*", "."],
    "nan",
)


@dataclass(frozen=True, eq=False)
class Column:
    """Row `r` holds the text `texts[codes[r]]`. Rows count from 0.

    Readers give `cells`, which may repeat and have spaces around them. The distinct texts are
    found only on demand, since a column of plain numbers has no need of them.
    """

    name: str
    cells: Sequence[str]
    cell_of_row: Codes
    span: Callable[[int], Span | None]
    declared: Sequence[str] = ()
    """The categories of a frame's column, in their order."""

    @cached_property
    def _distinct(self) -> tuple[list[str], Codes]:
        return factorize(map(str.strip, self.cells))

    @cached_property
    def joined(self) -> str:
        """The cells, one to a line."""
        return "\n".join(self.cells)

    @cached_property
    def plain(self) -> NDArray[np.float64] | None:
        """For each row its number, if all are gaps or numbers as Python writes them."""
        numbers = plain_numbers(self.joined)
        if numbers is None or len(numbers) != len(self.cells):
            return None
        return numbers[self.cell_of_row]

    @property
    def texts(self) -> list[str]:
        """The distinct texts, without quotes or surrounding spaces."""
        return self._distinct[0]

    @property
    def code_of_cell(self) -> Codes:
        """For each cell, the index of its text."""
        return self._distinct[1]

    @cached_property
    def codes(self) -> Codes:
        """For each row, the index of its text."""
        return self.code_of_cell[self.cell_of_row]

    def by_row(self, value_of_text: NDArray[np.float64]) -> NDArray[np.float64]:
        """One value for each row, from one for each text."""
        return value_of_text[self.code_of_cell][self.cell_of_row]

    def error(self, code: int, problem: str, hint: str = "") -> DataError:
        """An error that points at the first row with the text `texts[code]`."""
        row = int(np.argmax(self.codes == code))
        span = self.span(row)
        place = self.name if span else f"{self.name}, row {row + 1}"
        return DataError(f"{place}: {self.texts[code][:60]!r} {problem}", span, hint)


def column_of(
    name: str, cells: Sequence[str], span: Callable[[int], Span | None] = lambda row: None
) -> Column:
    """A column with one cell for each row."""
    return Column(name, cells, np.arange(len(cells)), span)


def plain_numbers(lines: str) -> NDArray[np.float64] | None:
    if "_" in lines:  # Python reads 1_2 as 12
        return None
    cells = lines.split("\n")
    for texts in (cells, map(GAPS.get, map(str.strip, cells), cells)):
        with suppress(ValueError):
            return np.fromiter(map(float, texts), np.float64, len(cells))
    return None


def factorize(texts: Iterable[str]) -> tuple[list[str], Codes]:
    """The distinct texts in order of appearance, and the index of each text among them."""
    index: defaultdict[str, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(index.__getitem__, texts), np.intp)  # a loop that runs wholly in C
    return list(index), codes
