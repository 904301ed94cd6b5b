"""Refuses a spreadsheet's rows of totals or means, which would pass for more cases.

A row is one if its label says so beyond doubt, or if its numbers agree with the other rows' too
well for chance. Agreement is measured by the odds against it: the number of values, at the
precision that is written, that the cell might as well have had.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from minibugs.data.column import Column
from minibugs.data.dataset import Floats
from minibugs.data.labels import fold
from minibugs.errors import DataError, Span

_SURE_WORDS = (
    r"(grand |sub-? ?|column |overall )?(total[esi]?|totaal|totaux|sum(s|me|ma|a)?|somm[ae])"
    r"|gesamt(summe|ergebnis)?|insgesamt|(grand |overall )?means?|mittelwert|moyenne|promedio"
)
_SURE = re.compile(rf"({_SURE_WORDS}) ?(\(.*\))? ?[:=]?")
_POSSIBLE = re.compile(
    rf"\b({_SURE_WORDS}|average|avg|median|all|overall|ergebnis|durchschnitt|m[eé]dia|gemiddelde)\b"
)
"""These are ordinary labels too, as in `average` for a rating and `total knee` for an operation."""
_NO_DIGITS = str.maketrans("0123456789", " " * 10)
"""Without them, a million identifiers leave few distinct words to search."""

_ODDS_WITH_A_SIGN = 30
"""For a row with such a word, or with no label where the others have one."""
_ODDS_WITH_NO_SIGN = 300
"""Against chance, for a row that has no label or gap to mark it as a summary."""
_MOST_SUMMARIES = 3
"""More empty labels than this in a column are gaps."""
_MOST_LABELS_TRIED = 30
"""Each takes a pass over the table, and a real one has few kinds of summary row."""
_FEWEST_ADDENDS = 3
"""A row is too often the sum of two others by chance."""
_FEWEST_ADDENDS_ALONE = 5
"""If one column is all that there is to go by."""

Mask = NDArray[np.bool_]


def refuse_summary_rows(
    figures: Sequence[Floats], labels: Sequence[Column], span: Callable[[int], Span | None]
) -> None:
    """The table has these columns of numbers and of text. `span` gives the place of a row."""
    if figures or len(labels) > 1:
        for position, column in enumerate(labels):
            _refuse_by_label(column, position == 0, figures)
    for row in _unlabelled_summaries(figures, labels) if figures else ():
        raise DataError(
            f"row {row + 1} looks like a row of totals or means: it sums up the others",
            span(row),
            "remove the row or, if it is a case, give the data as a list(...) or as JSON",
        )


def _refuse_by_label(column: Column, is_first: bool, figures: Sequence[Floats]) -> None:
    if not _POSSIBLE.search(" ".join(set(column.joined.casefold().translate(_NO_DIGITS).split()))):
        return
    words = list(map(fold, column.texts))
    marked = np.array([bool(_POSSIBLE.search(word)) for word in words])[column.codes]
    uses, last = np.bincount(column.codes), len(marked) - 1
    if not last:
        return
    for code in np.unique(column.codes[marked]).tolist()[:_MOST_LABELS_TRIED]:
        word, row = words[code], int(np.argmax(column.codes == code))
        is_sure = _SURE.fullmatch(word) or (row == last and word.rstrip(":") == "average")
        is_plain = is_sure and is_first and uses[code] == 1
        is_rare = is_sure or marked.sum() <= _MOST_SUMMARIES
        if is_plain or (is_rare and _sums_up(figures, row, ~marked, with_means=True)):
            raise _refusal(column, code)
    if 2 * marked.sum() <= (~marked).sum() and _are_subtotals(figures, marked):
        raise _refusal(column, int(column.codes[marked.argmax()]))


def _refusal(column: Column, code: int) -> DataError:
    return column.error(code, "looks like a row of totals or means", "remove the row, or rename it")


def _unit(value: float) -> float:
    """That of the last digit that is not 0."""
    return 10.0 ** int(Decimal(f"{value:.12g}").normalize().as_tuple().exponent)


def _odds(value: float, expected: float, spread: float) -> float:
    """Against a value's agreeing with the expected one by chance; 0 if it does not agree."""
    unit = _unit(value)
    return max(spread / unit, 1) if abs(value - expected) <= 0.51 * min(unit, 1) else 0


def _is_convincing(odds: Sequence[float]) -> bool:
    """Some columns, such as years and rates, are not summed with the rest."""
    agreeing = [each for each in odds if each]
    return 2 * len(agreeing) >= len(odds) and math.prod(agreeing) >= _ODDS_WITH_A_SIGN


def _sums_up(figures: Sequence[Floats], row: int, cases: Mask, with_means: bool) -> bool:
    """Whether a row has the sums, means or medians of all the cases, or of those above it."""
    for others in (cases, cases & (np.arange(len(cases)) < row)):
        pairs = [(x[row], x[others & np.isfinite(x)]) for x in figures if np.isfinite(x[row])]
        pairs = [(value, rest) for value, rest in pairs if len(rest) > 1]
        if _is_convincing([_odds(value, rest.sum(), abs(value)) for value, rest in pairs]):
            return True
        for centre in (np.mean, np.median) if with_means else ():
            odds = [_odds(x, float(centre(rest)), float(rest.std())) for x, rest in pairs]
            if all(odds) and _is_convincing(odds):  # any column has a mean, and cases lie near it
                return True
    return False


def _are_subtotals(figures: Sequence[Floats], marked: Mask) -> bool:
    """Together they count each case once or, with a grand total, twice."""
    sums = [(float(np.nansum(x[marked])), float(np.nansum(x[~marked]))) for x in figures]
    return any(
        _is_convincing(
            [_odds(own, times * rest, abs(own)) for own, rest in sums if math.isfinite(own)]
        )
        for times in (1, 2)
    )


def _unlabelled_summaries(figures: Sequence[Floats], labels: Sequence[Column]) -> Iterator[int]:
    rows = len(figures[0])
    for column in labels:
        if "" in column.texts:
            blank = column.codes == column.texts.index("")
            for row in np.flatnonzero(blank).tolist() if blank.sum() <= _MOST_SUMMARIES else ():
                is_at_an_end = row == 0 or blank[row:].all()
                if _sums_up(figures, row, ~blank, with_means=bool(is_at_an_end)):
                    yield row
    # The sum of the other rows is half the sum of all.
    is_sum = np.ones(rows, bool)
    for x in figures:
        with np.errstate(all="ignore"):
            is_sum &= np.isnan(x) | np.isclose(2 * x, np.nansum(x), rtol=1e-9, atol=0)
        if not is_sum.any():
            return
    addends = [np.count_nonzero(np.nan_to_num(x)) - 1 for x in figures]
    for row in np.flatnonzero(is_sum).tolist()[:_MOST_SUMMARIES]:
        cells = [
            (x[row], n) for x, n in zip(figures, addends, strict=True) if 0 < abs(x[row]) < np.inf
        ]
        fewest = (
            _FEWEST_ADDENDS if len(cells) > 1 else math.inf if labels else _FEWEST_ADDENDS_ALONE
        )
        odds = math.prod(abs(value) / _unit(value) for value, count in cells if count >= fewest)
        if odds >= _ODDS_WITH_NO_SIGN:
            yield row
