"""Python values, arrays, series and JSON to variables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from minibugs.data.cells import interpret
from minibugs.data.column import column_of
from minibugs.data.dataset import DataVariable, Floats, check_size
from minibugs.errors import DataError, Span

_OTHER_SCALARS = ("Decimal", "NAType", "bool")  # by name, to import neither decimal nor pandas


@dataclass(frozen=True, eq=False)
class RFactor:
    """One of R's: codes from 1 into its levels, with NaN for a gap."""

    codes: Floats
    levels: tuple[str, ...]

    def __iter__(self) -> Iterator[str | None]:
        return (self.levels[int(k) - 1] if k == k else None for k in self.codes.tolist())


def variable_from(name: str, value: Any, span: Span | None = None) -> DataVariable:
    """Convert a scalar, nested list, array or series. `span` is its place, if it has one."""
    try:
        variable = _categorical(value) or _array(name, value, span)
    except (ValueError, TypeError, OverflowError, MemoryError) as cause:
        raise DataError(f"{name} cannot be read as an array: {cause}", span) from None
    return replace(variable, origin=span.source.name) if span else variable


def _array(name: str, value: Any, span: Span | None) -> DataVariable:
    # Left to itself, NumPy would turn the numbers of a mixed list into texts.
    array = np.asarray(value, object if isinstance(value, list | tuple) else None)
    check_size(name, array.shape, span)
    if array.dtype.kind not in "biufOUT":
        raise DataError(f"{name} holds {array.dtype} values, not numbers or labels", span)
    is_numeric = array.dtype.kind in "biuf"
    if type(value).__module__.startswith("numpy.ma"):  # spares the import of numpy.ma
        array = np.where(np.ma.getmaskarray(value), np.array(np.nan if is_numeric else None), array)
    if is_numeric:
        return DataVariable(array.astype(np.float64))
    try:
        variable = _items(name, array.ravel().tolist(), span)
    except DataError:
        if not isinstance(lone := array.tolist(), str):
            raise
        return DataVariable(np.array(1.0), (lone,))  # a lone text may be anything
    return replace(variable, values=variable.values.reshape(array.shape))


def _items(name: str, items: list[Any], span: Span | None) -> DataVariable:
    kinds = set(map(type, items))
    if kinds & {list, tuple, np.ndarray}:
        hint = "pad the short rows with missing values"
        raise DataError(f"{name} is not a rectangular array", span, hint)
    if all(issubclass(kind, Real | None) for kind in kinds):
        return DataVariable(np.array(items, np.float64))
    for kind in kinds:
        if not issubclass(kind, str | Real | None) and kind.__name__ not in _OTHER_SCALARS:
            raise DataError(f"{name} holds a {kind.__name__}, not numbers or labels", span)
    if kinds & {bool, np.bool_}:
        items = [int(item) if isinstance(item, bool | np.bool_) else item for item in items]
    return interpret(column_of(name, texts_of(items), lambda row: span), "data")


def categories_of(series: Any) -> list[Any] | None:
    if isinstance(series, RFactor):
        return list(series.levels)
    categories: Any = getattr(getattr(series, "dtype", None), "categories", None)
    return categories.to_list() if hasattr(categories, "to_list") else None


def _categorical(series: Any) -> DataVariable | None:
    """A factor, a pandas categorical or a polars enum, with its labels in their declared order."""
    if isinstance(series, RFactor):
        return DataVariable(series.codes, series.levels or None, is_ordered=True, is_factor=True)
    if (labels := categories_of(series)) is None:
        return None
    code_of = {label: float(code) for code, label in enumerate(labels, 1)}
    values = np.array(list(map(code_of.get, series.to_numpy().tolist())), np.float64)
    return DataVariable(values, tuple(texts_of(labels)) or None, is_ordered=True)


def texts_of(items: Iterable[object]) -> list[str]:
    """Values as a text file would hold them, with nothing for a missing one."""
    return [item if type(item) is str else _text_of(item) for item in items]


def _text_of(item: object) -> str:
    text = str(item)
    return "" if text in ("None", "nan", "<NA>", "NaT") else text.removesuffix(".0")
