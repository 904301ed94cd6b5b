"""R's values to Python's and back. What is not plain data stays here, and R gets a handle."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from itertools import count
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from minibugs.api.estimates import Estimates
from minibugs.data.objects import RFactor
from minibugs.r.wire import NA_DOUBLE, NA_INTEGER, RVector, Type
from minibugs.results.summary import Record, Records
from minibugs.results.text import Report

_EXACT_INTEGERS = 2**53
"""A double holds every whole number up to here."""


def _texts(texts: Sequence[str | None]) -> RVector:
    return RVector(Type.CHARACTER, texts)


def _array(array: np.ndarray) -> RVector:
    flat = array.ravel("F")
    if array.dtype.kind == "b":
        vector = RVector(Type.LOGICAL, flat)
    elif array.dtype.kind in "iuf":
        is_gap = np.isnan(flat)
        vector = RVector(Type.DOUBLE, np.where(is_gap, NA_DOUBLE, flat) if is_gap.any() else flat)
    else:
        vector = _scalars(flat.tolist()) or _texts(list(map(str, flat.tolist())))
    if array.ndim > 1:
        vector.attributes["dim"] = RVector(Type.INTEGER, array.shape)
    return vector


def _scalars(items: Sequence[Any]) -> RVector | None:
    """One atomic vector, with NA for None, if the items can make one."""
    given = [item for item in items if item is not None]
    if all(isinstance(item, bool | np.bool_) for item in given):
        return RVector(Type.LOGICAL, [NA_INTEGER if item is None else item for item in items])
    if all(isinstance(item, Real) for item in given):
        return _array(np.array(items, float))
    if all(isinstance(item, str | os.PathLike) for item in given):
        return _texts([None if item is None else os.fspath(item) for item in items])
    return None


def _frame(columns: Mapping[str, Sequence[Any]], rows: Sequence[str] | int) -> RVector:
    """Columns that hold more than scalars are left out. `rows` are their names or their number."""
    kept = {name: vector for name, items in columns.items() if (vector := _scalars(items))}
    names = RVector(Type.INTEGER, [NA_INTEGER, -rows]) if isinstance(rows, int) else _texts(rows)
    attributes = {"names": _texts([*kept]), "row.names": names, "class": _texts(["data.frame"])}
    return RVector(Type.LIST, [*kept.values()], attributes)


def _columns(rows: Collection[Record]) -> dict[str, list[Any]]:
    keys = dict.fromkeys(key for row in rows for key in row)
    return {key: [row.get(key) for row in rows] for key in keys}


def _package_of(value: object) -> str:
    return type(value).__module__.partition(".")[0]


class Converter:
    """It keeps the objects that R holds handles to."""

    def __init__(self) -> None:
        self.objects: dict[int, Any] = {}
        self._numbers = count(1)

    def from_r(self, vector: RVector) -> Any:
        """A vector of length 1 is a scalar, and a list with names is a dict."""
        classes, items = vector.attribute("class"), vector.items
        if vector.type is Type.NULL:
            return None
        if "minibugs_handle" in classes:
            return self.objects[int(items[0])]
        if vector.type is Type.RAW:
            return items.tobytes()
        if vector.type is Type.LIST:
            as_columns = "data.frame" in classes
            values = [self._array(x) if as_columns else self.from_r(x) for x in items]
            names = vector.attribute("names")
            return dict(zip(names, values, strict=True)) if "names" in vector.attributes else values
        if "dim" in vector.attributes or "factor" in classes or len(items) != 1:
            array = self._array(vector)
            is_listed = vector.type is Type.CHARACTER and "dim" not in vector.attributes
            return items if is_listed else array
        return _scalar(vector)

    def _array(self, vector: RVector) -> np.ndarray | RFactor:
        items = vector.items
        if vector.type in (Type.CHARACTER, Type.LIST):
            array = np.empty(len(items), object)
            array[:] = items if vector.type is Type.CHARACTER else list(map(self.from_r, items))
        else:
            is_gap = np.isnan(items) if vector.type is Type.DOUBLE else items == NA_INTEGER
            array = np.where(is_gap, np.nan, items)
        array = array.reshape(tuple(vector.attribute("dim")) or -1, order="F")
        if "factor" in vector.attribute("class"):
            return RFactor(array, tuple(level or "" for level in vector.attribute("levels")))
        return array

    def to_r(self, value: Any) -> RVector:
        if value is None:
            return RVector(Type.NULL)
        if isinstance(value, bytes):
            return RVector(Type.RAW, np.frombuffer(value, np.uint8))
        if isinstance(value, np.ndarray | range):
            return _array(np.asarray(value))
        if isinstance(value, Report):
            return self._reference(value)
        if isinstance(value, Records):
            return _frame(_columns(value.values()), [*value])
        if isinstance(value, list) and value and all(isinstance(row, Record) for row in value):
            return _frame(_columns(value), len(value))
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            return self.to_r(value._asdict())
        if isinstance(value, Mapping):
            items = [self.to_r(item) for item in value.values()]
            return RVector(Type.LIST, items, {"names": _texts(list(map(str, value)))})
        if isinstance(value, list | tuple):
            atomic = _scalars(value) if value else None
            return atomic or RVector(Type.LIST, [self.to_r(item) for item in value])
        if _package_of(value) == "pandas" and hasattr(value, "columns"):
            frame = value.reset_index(drop=value.index.names == [None])
            return _frame({str(name): frame[name].tolist() for name in frame}, len(frame))
        return _scalars([value]) or self._reference(value)

    def _reference(self, value: Any) -> RVector:
        """What R keeps of an object, so that it can be shown, and a fit opened, in any session."""
        self.objects[number := next(self._numbers)] = value
        known = value.to_dict() if isinstance(value, Report) else {}
        # A gap in the JSON must not hide a property that works the value out when it is asked.
        fields = {k: x for k, x in known.items() if x is not None or not hasattr(type(value), k)}
        if isinstance(summary := getattr(value, "summary", None), Records):
            fields["summary"] = summary
        doubts = [*getattr(value, "problems", ()), *getattr(value, "warnings", ())]
        described = {
            "number": number,
            "type": type(value).__name__,
            "text": str(value),
            "fields": fields,
            "notes": getattr(value, "notes", None),
            "problems": value.data.warnings
            if isinstance(value, Estimates)
            else [*dict.fromkeys(doubts)],
            "has_draws": isinstance(value, Estimates),
            "saved": _saved(value) if type(value).__name__ == "Result" else None,
        }
        vector = self.to_r(described)
        vector.attributes["class"] = _texts(["minibugs_reference"])
        return vector


def _scalar(vector: RVector) -> Any:
    """R has few integers, so a whole number becomes one here, as counts and seeds must be."""
    (item,) = vector.items
    if vector.type is Type.CHARACTER:
        return item
    if item != item or (vector.type is not Type.DOUBLE and item == NA_INTEGER):
        return None
    if vector.type is Type.LOGICAL:
        return bool(item)
    return int(item) if abs(item) <= _EXACT_INTEGERS and item % 1 == 0 else float(item)


def _saved(result: Any) -> bytes:
    with TemporaryDirectory() as folder:
        result.save(path := Path(folder, "fit.npz"))
        return path.read_bytes()
