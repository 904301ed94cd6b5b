"""BUGS lists and R's dump and dput output to variables, with arrays in the right order."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from minibugs.data.dataset import Dialect, Loaders, Variable, check_size
from minibugs.data.objects import texts_of, variable_from
from minibugs.data.r_syntax import Parser, Value
from minibugs.errors import DataError, Source

ArrayOrder = Literal["row", "column"]


def r_loaders(
    source: Source, start: int, array_order: ArrayOrder | None, sole_name: str | None
) -> tuple[Loaders, Dialect]:
    """The variables of a text, and the dialect that it points to."""
    parser = Parser(source, start)
    statements = parser.statements()
    loaders: Loaders = {}

    def add(name: str, value: Value, order: ArrayOrder | None) -> None:
        if not name:
            raise DataError("this value has no name", value.span, "write name = value")
        if name in loaders:
            raise DataError(f"{name} is given twice", value.span, "remove one of them")
        loaders[name] = partial(_variable, name, value, array_order or order)

    is_assigned = any(name for name, _ in statements)
    is_from_r = is_assigned or parser.has_r_marks
    has_data_tag = False
    for index, (name, value) in enumerate(statements):
        if value.items is None:
            add(name or (len(statements) == 1 and sole_name) or "", value, _by_column(is_from_r))
            continue
        if index and not name:
            hint = "put the data and each chain's initial values in files of their own"
            raise DataError("a second list starts here", value.span, hint)
        names = (
            value.attributes["names"].data.ravel().tolist() if "names" in value.attributes else []
        )
        for position, (item_name, item) in enumerate(value.items):
            order = _by_column(is_from_r)
            if item.has_data_tag:
                # A BUGS list that was pasted into R, or R code that uses the tag?
                order, has_data_tag = None if name else "row", not name
            add(str(names[position]) if position < len(names) else item_name, item, order)
    return loaders, "jags" if is_from_r and not has_data_tag else "bugs"


def _by_column(is_from_r: bool) -> ArrayOrder | None:
    return "column" if is_from_r else None


def _variable(name: str, value: Value, order: ArrayOrder | None) -> Variable:
    if value.items is not None:
        raise DataError(f"{name} is a list within a list", value.span, "give each array a name")
    if unnamed := [item for key, item in value.attributes.items() if not key and item is not value]:
        hint = "write .Dim = c(...) for the dimensions"
        raise DataError(f"{name} has an attribute with no name", unnamed[0].span, hint)
    if misspelt := [key for key in value.attributes if key.lower().strip(".s") == "dim" != key]:
        raise DataError(f"{name} has {misspelt[0]}", value.span, "write .Dim for the dimensions")
    variable = variable_from(name, value.data, value.span)
    if levels := value.attributes.get("levels"):
        labels = tuple(texts_of(levels.data.ravel().tolist()))
        codes = variable.values[~np.isnan(variable.values)]
        if not np.isin(codes, np.arange(len(labels)) + 1).all() or len(set(labels)) < len(labels):
            raise DataError(f"the codes of the factor {name} do not match its levels", value.span)
        variable = replace(variable, labels=labels or None)
    if "dim" not in value.attributes:
        return variable
    shape = _shape(name, value.attributes["dim"], variable.values.size)
    by_row = variable.values.reshape(shape)
    by_column = variable.values.reshape(shape, order="F")
    if order is None and not np.array_equal(by_row, by_column, equal_nan=True):
        raise DataError(
            f"{name} could be filled by row, as in WinBUGS, or by column, as in R and JAGS",
            value.span,
            "give --array-order row or --array-order column",
        )
    return replace(variable, values=by_row if order == "row" else by_column.copy())


def _shape(name: str, dim: Value, size: int) -> tuple[int, ...]:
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
