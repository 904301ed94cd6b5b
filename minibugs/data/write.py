"""Named arrays to text that `read_data` reads back exactly."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from minibugs.data.dataset import Floats
from minibugs.errors import DataError

_PER_LINE = 10
"""Values on a line of the file, for whoever reads it."""


def write_data(
    variables: Mapping[str, ArrayLike], format: Literal["r", "list", "json", "csv"]
) -> str:
    """An R dump that JAGS reads, a BUGS list, a JSON object, or CSV for vectors of one length."""
    arrays = {name: np.asarray(values, np.float64) for name, values in variables.items()}
    if format == "r":
        return "".join(f'"{name}" <- {_r(array, "F")}\n' for name, array in arrays.items())
    if format == "list":
        items = (f"  {name} = {_r(array, 'C')}" for name, array in arrays.items())
        return "list(\n" + ",\n".join(items) + "\n)\n"
    if format == "json":
        items = (f"  {json.dumps(name)}: {_json(array)}" for name, array in arrays.items())
        return "{\n" + ",\n".join(items) + "\n}\n"
    shapes = {array.shape for array in arrays.values()}
    if len(shapes) != 1 or len(shape := shapes.pop()) != 1 or not shape[0]:
        raise DataError("CSV holds only vectors of one length", hint="use r, list or json")
    rows = zip(*(_numbers(array, "NA") for array in arrays.values()), strict=True)
    return "".join(",".join(row) + "\n" for row in (arrays, *rows))


def _r(array: Floats, order: Literal["C", "F"]) -> str:
    texts = _numbers(array.ravel(order), "NA")
    if not array.ndim:
        return texts[0]
    lines = (", ".join(texts[k : k + _PER_LINE]) for k in range(0, len(texts), _PER_LINE))
    vector = "c(" + ",\n    ".join(lines) + ")" if texts else "numeric(0)"
    if array.ndim == 1:
        return vector
    tag = ".Data = " if order == "C" else ""
    return f"structure({tag}{vector}, .Dim = c({', '.join(map(str, array.shape))}))"


def _json(array: Floats) -> str:
    if array.ndim > 1:
        return f"[{', '.join(map(_json, array))}]"
    text = ", ".join(_numbers(array.ravel(), "null")).replace("Inf", "1e999")  # JSON has no Inf
    return f"[{text}]" if array.ndim else text


def _numbers(vector: Floats, gap: str) -> list[str]:
    return [gap if math.isnan(number) else _number(number) for number in vector.tolist()]


def _number(number: float) -> str:
    """The shortest exact form, with the point and capital E that old WinBUGS needs."""
    digits, _, exponent = repr(number).replace("inf", "Inf").partition("e")
    if not exponent:
        return digits.removesuffix(".0")
    return f"{digits}{'' if '.' in digits else '.0'}E{exponent}"
