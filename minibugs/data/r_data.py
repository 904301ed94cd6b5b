"""BUGS lists and R's dump and dput output to variables, with arrays in the right order."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from minibugs.data.dataset import DataVariable, Dialect, Loaders, check_size
from minibugs.data.objects import variable_from
from minibugs.data.r_syntax import Parser, RValue
from minibugs.errors import DataError, Source

ArrayOrder = Literal["row", "column"]


class RText:
    """A file of assignments or a list, with the signs in it of which program it is for."""

    def __init__(
        self, source: Source, start: int, array_order: ArrayOrder | None, chosen: Dialect | None
    ) -> None:
        parser = Parser(source, start)
        self._statements = parser.statements()
        self._array_order, self._is_for_jags = array_order, chosen == "jags"
        is_assigned = any(name for name, _ in self._statements)
        self._is_from_r = is_assigned or parser.has_r_marks
        self._has_data_tag = parser.has_data_tag
        self.is_bugs = not self._is_from_r
        """Whether WinBUGS could read it."""
        self._is_dump = is_assigned and all(v.items is None for _, v in self._statements)
        # An assigned list may be one of WinBUGS that was pasted into R.
        is_r_only = self._is_dump or parser.has_r_marks
        self.dialect: Dialect | None = None
        if self._has_data_tag and self.is_bugs:
            self.dialect = "bugs"
        elif is_r_only and not self._has_data_tag:
            self.dialect = "jags"

    def _order(self, value: RValue) -> ArrayOrder | None:
        """R never writes the tag .Data, and WinBUGS needs it and reads none of R's marks."""
        if self._array_order:
            return self._array_order
        if self._is_from_r:
            is_read_by_jags = self._is_for_jags and self._is_dump
            return "column" if is_read_by_jags or not value.has_data_tag else None
        return "row" if value.has_data_tag else None

    def loaders(self, known: Collection[str], sole_name: str | None) -> Loaders:
        """A data frame gives a matrix if the model knows its name, and otherwise its columns."""
        loaders: Loaders = {}

        def add(name: str, value: RValue) -> None:
            if not name:
                raise DataError("this value has no name", value.span, "write name = value")
            if name in loaders:
                raise DataError(f"{name} is given twice", value.span, "remove one of them")
            loaders[name] = partial(_variable, name, value, self._order(value))

        for index, (name, value) in enumerate(self._statements):
            if value.items is None:
                add(name or (len(self._statements) == 1 and sole_name) or "", value)
                continue
            if index and not name:
                hint = "put the data and each chain's initial values in files of their own"
                raise DataError("a second list starts here", value.span, hint)
            names = (
                value.texts("names") + [own for own, _ in value.items][len(value.texts("names")) :]
            )
            if value.is_frame and name in known and name not in names:
                add(name, value)
                continue
            for item_name, (_, item) in zip(names, value.items, strict=False):
                add(item_name, item)
        return loaders


def _matrix_of(name: str, frame: RValue) -> DataVariable:
    """A data frame as rjags passes it: its columns side by side, with factors as their codes."""
    columns = [_variable(name, item, None) for _, item in frame.items or ()]
    shapes = {column.values.shape for column in columns}
    has_text = any(column.labels and not column.is_factor for column in columns)
    if has_text or len(shapes) != 1 or len(shapes.pop()) > 1:
        raise DataError(
            f"the data frame {name} is no matrix: its columns must be numbers, of one length",
            frame.span,
            "give each column a name of its own in the model",
        )
    return DataVariable(np.column_stack([each.values for each in columns]), None, columns[0].origin)


def _variable(name: str, value: RValue, order: ArrayOrder | None) -> DataVariable:
    if value.is_frame:
        return _matrix_of(name, value)
    if value.items is not None:
        raise DataError(f"{name} is a list within a list", value.span, "give each array a name")
    if unnamed := [item for key, item in value.attributes.items() if not key and item is not value]:
        hint = "write .Dim = c(...) for the dimensions"
        raise DataError(f"{name} has an attribute with no name", unnamed[0].span, hint)
    if misspelt := [key for key in value.attributes if key.lower().strip(".s") == "dim" != key]:
        raise DataError(f"{name} has {misspelt[0]}", value.span, "write .Dim for the dimensions")
    variable = variable_from(name, value.data, value.span)
    if "factor" in value.texts("class"):
        labels = tuple(value.texts("levels"))
        codes = variable.values[~np.isnan(variable.values)]
        if not np.isin(codes, np.arange(len(labels)) + 1).all() or len(set(labels)) < len(labels):
            raise DataError(f"the codes of the factor {name} do not match its levels", value.span)
        variable = replace(variable, labels=labels or None, is_ordered=True, is_factor=True)
    if "dim" not in value.attributes:
        return variable
    shape = _shape(name, value.attributes["dim"], variable.values.size)
    by_row = variable.values.reshape(shape)
    by_column = variable.values.reshape(shape, order="F")
    if order is None and not np.array_equal(by_row, by_column, equal_nan=True):
        signs = ": it has the .Data of WinBUGS, but the file is written as for R"
        raise DataError(
            f"{name} could be filled by row, as in WinBUGS, or by column, as in R and JAGS"
            + (signs if value.has_data_tag else ""),
            value.span,
            "give --array-order row or --array-order column",
        )
    return replace(variable, values=by_row if order == "row" else by_column.copy())


def _shape(name: str, dim: RValue, size: int) -> tuple[int, ...]:
    extents = dim.data.ravel().tolist()
    if not extents or not all(isinstance(n, float) and n >= 0 and n.is_integer() for n in extents):
        raise DataError(f"the dimensions of {name} must be whole numbers", dim.span)
    check_size(name, extents, dim.span)
    shape = tuple(map(int, extents))
    if math.prod(shape) != size:
        raise DataError(
            f"{name} has {size} values, but its dimensions "
            f"{' x '.join(map(str, shape))} call for {math.prod(shape)}",
            dim.span,
            "correct the dimensions, or write NA for each missing value",
        )
    return shape
