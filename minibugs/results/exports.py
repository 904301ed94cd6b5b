"""Draws for other tools: pandas, ArviZ, NetCDF and CSV."""

from __future__ import annotations

import io
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from minibugs import __version__
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.store import Kind
from minibugs.extras import require_extra
from minibugs.graph.labels import Labels
from minibugs.graph.model import Names
from minibugs.results.files import PathLike, ending_of, replacing
from minibugs.results.summary import NUMBERS
from minibugs.results.text import csv_text

if TYPE_CHECKING:
    import pandas
    import xarray

    from minibugs.results.posterior import Posterior

_SAMPLE_DIMENSIONS = ("chain", "draw")


class CellValues(NamedTuple):
    """Values whose last axis runs over the cells."""

    cells: Ints
    values: Floats
    thin: int = 1
    """Of the run's draws."""


def draws_format(path: PathLike) -> str:
    """The format that a file's ending asks for, once it is known that it can be written."""
    ending = ending_of(path, ("nc", "csv"))
    if ending == "nc":
        require_extra("netcdf", "writing NetCDF")
    return ending


def _sampled(
    result: Posterior, log_likelihood: CellValues | None
) -> tuple[range, dict[str, CellValues]]:
    """The log likelihoods may be of evenly thinned draws, and then the rest is thinned alike."""
    values = result.draws_of(result.cells)
    if log_likelihood is None:
        return result.iterations, {"posterior": CellValues(result.cells, values)}
    step = log_likelihood.thin
    posterior = CellValues(result.cells, values[:, ::step])
    return result.iterations[::step], {"posterior": posterior, "log_likelihood": log_likelihood}


def _labelled(names: Names, labels: Labels, block: CellValues) -> tuple[dict[str, Any], Floats]:
    """The coordinates, as labels or from 1, of part of one array, and its values in their shape.

    Scattered elements share one dimension, with coordinates such as "2,3".
    """
    name = names.array_of(int(block.cells[0])) or ""
    array, leading = names.cells[name], block.values.shape[:-1]
    if not array.ndim:
        return {}, block.values[..., 0]
    subscripts = np.unravel_index(block.cells - array.flat[0], array.shape, order="F")
    order = np.lexsort(subscripts[::-1])
    axes: list[Any] = [np.unique(each) + 1 for each in subscripts]
    for k, axis in enumerate(axes):
        if (name, k) in labels.axes:
            axes[k] = [labels.at(name, k, position) or str(position) for position in axis.tolist()]
    if math.prod(map(len, axes)) > len(order):
        elements = map(labels.labelled, names.elements(block.cells[order]))
        axes = [[text[len(name) + 1 : -1] for text in elements]]
    coordinates = {f"{_variable(name)}_dim_{k}": axis for k, axis in enumerate(axes)}
    return coordinates, block.values[..., order].reshape(*leading, *map(len, axes))


def _variable(name: str) -> str:
    """A slash would make a path of it."""
    return f"{name}_" if name in _SAMPLE_DIMENSIONS else name.replace("/", "\N{DIVISION SLASH}")


def _dataset(names: Names, labels: Labels, block: CellValues) -> xarray.Dataset:
    import xarray

    leading = dict(zip(_SAMPLE_DIMENSIONS, map(np.arange, block.values.shape[:-1]), strict=False))
    variables, coordinates = {}, dict(leading)
    for name, places in names.by_array(block.cells):
        own, values = _labelled(
            names, labels, CellValues(block.cells[places], block.values[..., places])
        )
        variables[_variable(name)] = [*leading, *own], values
        coordinates |= own
    made_by = {"inference_library": "minibugs", "inference_library_version": __version__}
    return xarray.Dataset(variables, coordinates, made_by)


def _groups(
    result: Posterior, log_likelihood: CellValues | None, others: Mapping[str, CellValues]
) -> dict[str, xarray.Dataset]:
    graph, blocks = result.graph, {**_sampled(result, log_likelihood)[1], **others}
    random = np.unique(join(cells for relation, cells in graph.definitions if relation.stochastic))
    observed = random[graph.store.kind[random] == Kind.FIXED]
    blocks["observed_data"] = CellValues(observed, graph.store.low[observed])
    return {
        key: _dataset(graph.names, result.labels, block)
        for key, block in blocks.items()
        if len(block.cells)
    }


def to_arviz(
    result: Posterior, log_likelihood: CellValues | None, others: Mapping[str, CellValues]
) -> Any:
    require_extra("arviz", "to_arviz")
    import arviz
    import xarray

    groups: dict[str, Any] = _groups(result, log_likelihood, others)
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xarray.DataTree.from_dict(groups)


def to_pandas(result: Posterior, of_summary: bool, with_labels: bool) -> pandas.DataFrame:
    require_extra("pandas", "to_pandas")
    import pandas

    named = result.labels.labelled if with_labels else str
    if of_summary:
        index = pandas.Index(map(named, result.summary), name="node")
        rows = map(dict, result.summary.values())
        frame = pandas.DataFrame(list(rows), index, ["method", "posterior", *NUMBERS])
        return frame.astype(dict.fromkeys(NUMBERS, float))
    draws = result.draws_of(result.cells)
    levels = [range(1, len(draws) + 1), result.iterations]
    return pandas.DataFrame(
        np.concatenate(draws),
        pandas.MultiIndex.from_product(levels, names=["chain", "iteration"]),
        list(map(named, result.graph.names.elements(result.cells))),
    )


def write_draws(result: Posterior, path: PathLike, log_likelihood: CellValues | None) -> None:
    write = _write_netcdf if draws_format(path) == "nc" else _write_csv
    with replacing([path]) as (temporary,), temporary.open("wb") as file:
        write(result, file, log_likelihood)


def _write_netcdf(
    result: Posterior, file: io.BufferedWriter, log_likelihood: CellValues | None
) -> None:
    import xarray

    # HDF5 does not recover from a full disk, so it is given memory to write to.
    buffer = io.BytesIO()
    xarray.DataTree.from_dict(_groups(result, log_likelihood, {})).to_netcdf(
        buffer, engine="h5netcdf"
    )
    file.write(buffer.getbuffer())


def _write_csv(
    result: Posterior, file: io.BufferedWriter, log_likelihood: CellValues | None
) -> None:
    """The first two columns are named as R's posterior package has them, and as no node can be."""
    iterations, blocks = _sampled(result, log_likelihood)
    header = [".chain", ".iteration"]
    for prefix, block in zip(("", "log_lik."), blocks.values(), strict=False):
        header += [prefix + name for name in result.graph.names.elements(block.cells)]
    file.write(csv_text(header, []).encode())
    for chain, parts in enumerate(zip(*(each.values for each in blocks.values()), strict=True), 1):
        rows = np.column_stack([np.full(len(iterations), chain), iterations, *parts])
        np.savetxt(file, rows, "%.10g", ",")
