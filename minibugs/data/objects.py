"""Python values, arrays, series and JSON to variables."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np

from minibugs.data.cells import interpret
from minibugs.data.column import column_of
from minibugs.data.dataset import Variable, check_size
from minibugs.errors import DataError, Span


def variable_from(name: str, value: Any, span: Span | None = None) -> Variable:
    """Convert a scalar, nested list, array or series. `span` is its place, if it has one."""
    origin = span.source.name if span else "data"
    if categorical := _categorical(value):
        return categorical
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, MemoryError):
        raise DataError(
            f"{name} is not a rectangular array", span, "pad the short rows with missing values"
        ) from None
    check_size(name, array.shape, span)
    gaps = np.ma.getmaskarray(value) if type(value).__name__.startswith("Masked") else None
    if array.dtype.kind in "biuf":
        values = array.astype(np.float64)
        return Variable(values if gaps is None else np.where(gaps, np.nan, values), None, origin)
    if array.dtype.kind not in "OUT":
        raise DataError(f"{name} holds {array.dtype} values, not numbers or labels", span)
    items = (array if gaps is None else np.where(gaps, np.array(None), array)).ravel().tolist()
    kinds = set(map(type, items))
    for kind in kinds:
        if not issubclass(kind, str | Number | np.bool_ | None) and kind.__name__ != "NAType":
            raise DataError(f"{name} holds a {kind.__name__}, not numbers or labels", span)
    if not any(issubclass(kind, str | complex) for kind in kinds):
        with suppress(TypeError, ValueError, OverflowError):
            return Variable(np.array(items, np.float64).reshape(array.shape), None, origin)
    if bool in kinds:
        items = [int(item) if isinstance(item, bool) else item for item in items]
    try:
        variable = interpret(column_of(name, texts_of(items), lambda row: span), origin)
    except DataError:
        if array.ndim or str not in kinds:
            raise
        return Variable(np.array(1.0), (items[0],), origin)  # a lone text may be anything
    return replace(variable, values=variable.values.reshape(array.shape))


def _categorical(series: Any) -> Variable | None:
    """A pandas categorical or a polars enum, with its labels in their declared order."""
    categories = getattr(getattr(series, "dtype", None), "categories", None)
    if categories is None or not hasattr(categories, "to_list"):
        return None
    labels = categories.to_list()
    code_of = {label: float(code) for code, label in enumerate(labels, 1)}
    values = np.array(list(map(code_of.get, series.to_numpy().tolist())), np.float64)
    return Variable(values, tuple(texts_of(labels)) or None)


def texts_of(items: Iterable[object]) -> list[str]:
    """Values as a text file would hold them, with nothing for a missing one."""
    return [item if type(item) is str else _text_of(item) for item in items]


def _text_of(item: object) -> str:
    text = str(item)
    return "" if text in ("None", "nan", "<NA>", "NaT") else text.removesuffix(".0")
