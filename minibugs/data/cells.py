"""What the texts of a column mean: numbers, gaps or labels."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import numpy as np

from minibugs.data.column import GAPS, Column, plain_numbers
from minibugs.data.dataset import DataVariable, Floats
from minibugs.data.labels import clean, number_labels, ordered_classes
from minibugs.errors import DataError

SPREADSHEET_ERROR = r"#[A-Z¡¿][A-Z/0]+[!?]?"

_NUMERIC = re.compile(r"[-+]?([.,]?\d[\d.,' ]*(e[-+]?\d+)?|inf|infinity)", re.IGNORECASE)
_DECIMAL_COMMA = r"(?m)^ *-?(?![1-9]\d{0,2},\d{3} *$)[\d.]+,\d+ *$"
_POINT_GROUPED = r"-?[1-9]\d{0,2}\.\d{3}"
_DECIMAL_POINT = rf"(?m)^ *(?!{_POINT_GROUPED} *$)-?[\d,]*\.\d+(?:[eE][-+]?\d+)? *$"


def is_value(text: str) -> bool:
    """Whether a cleaned text is a gap, or a number in the notation of some country."""
    return text in GAPS or bool(_NUMERIC.fullmatch(text))


def has_decimal_commas(columns: Iterable[Column]) -> bool:
    """Whether some cell, such as 12,5, shows that a table has commas for decimal points."""
    texts = (column.joined for column in columns)
    return any("," in text and re.search(_DECIMAL_COMMA, text) for text in texts)


def refuse_thousands_points(column: Column, table: Iterable[Column], is_count: bool) -> None:
    """Refuses 1.500 as a count or beside whole numbers, unless some cell shows a decimal point."""
    if "." not in column.joined or re.search(_DECIMAL_POINT, column.joined):
        return
    doubtful = [k for k, text in enumerate(column.texts) if re.fullmatch(_POINT_GROUPED, text)]
    if (
        not doubtful
        or column.plain is None
        or not (is_count or any(map(str.isdigit, column.texts)))
    ):
        return
    if not any("." in each.joined and re.search(_DECIMAL_POINT, each.joined) for each in table):
        text = column.texts[doubtful[0]]
        raise column.error(
            doubtful[0],
            f"could be {text.replace('.', '')} or {float(text):g}",
            "save the file with no thousands separators, or write a fraction with more decimals",
        )


def numbers_in(column: Column) -> Floats | None:
    """The column's numbers in whichever notation fits, or None if it has other text."""
    if column.plain is not None or not all(map(is_value, map(clean, column.cells[:20]))):
        return column.plain
    texts = list(map(clean, column.texts))
    readings = (read_numbers(texts, mark) for mark in ",.")
    return next((column.by_row(numbers) for numbers in readings if numbers is not None), None)


def interpret(column: Column, origin: str, decimal_commas: bool = False) -> DataVariable:
    """Read a column as numbers or as labels. A mixture is an error, unless it is of classes."""
    if not decimal_commas and column.plain is not None:
        return DataVariable(column.plain, None, origin)
    texts = list(map(clean, column.texts))
    usual, other = (read_numbers(texts, mark) for mark in (",." if decimal_commas else ".,"))
    # 1,234 is a fraction only among decimal commas, and 1.234 only where there are none.
    if usual is not None and other is not None and (doubts := abs(usual) > abs(other)).any():
        first = int(np.argmax(doubts))
        raise column.error(
            first,
            f"could be {usual[first]:.15g} or {other[first]:.15g}",
            "save the file with one decimal mark and no thousands separators",
        )
    for numbers in (usual, other):
        if numbers is not None:
            return DataVariable(column.by_row(numbers), None, origin)
    if error := _stray_text(column, texts):
        if not (classes := ordered_classes({text for text in texts if text not in GAPS})):
            raise error
        codes = np.array([classes.index(x) + 1 if x in classes else np.nan for x in texts], float)
        word = next(x for x in classes if not x.isdigit())
        doubt = column.error(
            texts.index(word),
            "is not a number, and the model uses this column as more than labels",
            f"use it only as a subscript or a dcat node, write a number for {word}, or number "
            f"the labels from 1 with --levels {column.name}={','.join(classes)}",
        )
        return DataVariable(column.by_row(codes), classes, origin, True, unless_labels=doubt)
    codes, labels = number_labels(column, [None if text in GAPS else text for text in texts])
    return DataVariable(column.by_row(codes), labels, origin)


def read_numbers(texts: Sequence[str], decimal_mark: str) -> Floats | None:
    """Cleaned texts as numbers with this decimal mark, if every one is a number or a gap."""
    other = "," if decimal_mark == "." else "."
    joined = "\n".join(map(GAPS.get, texts, texts))
    grouped = rf"(?m)^[-+]?[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+(?=[{decimal_mark}]|$)"
    joined = re.sub(grouped, lambda match: re.sub("[,. ']", "", match[0]), joined)
    if other in joined:
        return None
    return plain_numbers(joined.replace(decimal_mark, "."))


def _stray_text(column: Column, texts: Sequence[str]) -> DataError | None:
    """What keeps a column that is not all numbers from being all labels."""
    hint = "correct it, write NA for a gap, or start the line with # if it is not data"
    numbers = [code for code, text in enumerate(texts) if _NUMERIC.fullmatch(text)]
    words = [code for code, text in enumerate(texts) if not is_value(text)]
    for code in words:
        if re.fullmatch(SPREADSHEET_ERROR, texts[code]):
            return column.error(code, "is a spreadsheet's error value", hint)
    if not numbers:
        return None
    if not words:
        odd = next(code for code in numbers if read_numbers([texts[code]], ".") is None)
        return column.error(odd, "is not one number in the notation of the others", hint)
    rows = np.bincount(column.codes)
    if rows[numbers].sum() >= rows[words].sum():
        return column.error(words[0], "is not a number, though other values are", hint)
    return column.error(numbers[0], f"is a number among labels such as {texts[words[0]]!r}", hint)
