"""The functions that R may call besides the public ones."""

from __future__ import annotations

import secrets
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import minibugs
from minibugs.algebra.indexing import Floats
from minibugs.api.estimates import Estimates
from minibugs.data import read_data
from minibugs.r.jags_model import jags_model, names_in_model
from minibugs.scripts.generators import generator_state

__all__ = [
    "data_in",
    "draws_table",
    "fresh_generator_state",
    "item",
    "jags_model",
    "labels_of",
    "names_in_model",
    "pixels",
    "reopened",
]


def item(collection: Any, key: Any) -> Any:
    return collection[key]


def labels_of(result: Estimates, node: str) -> list[list[str | None] | None]:
    """For each dimension of a node, the labels of the factor that runs along it, if any does."""
    array, axes = result.graph.names.cells.get(node, np.zeros(())), result.data.labels.axes
    return [
        [axis.get(k) for k in range(1, extent + 1)] if (axis := axes.get((node, slot))) else None
        for slot, extent in enumerate(array.shape)
    ]


def reopened(saved: bytes) -> minibugs.Result:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "fit.npz")).write_bytes(saved)
        return minibugs.load(path)


def draws_table(result: Estimates) -> dict[str, Any]:
    """The monitored draws as (iteration, chain, element), with the first subscript fastest."""
    cells = np.sort(result.cells)
    draws, iterations = result.draws_of(cells), result.iterations
    return {
        "draws": draws.transpose(1, 0, 2),
        "names": result.graph.names.elements(cells),
        "start": iterations.start,
        "thin": iterations.step,
    }


def pixels(figure: Any) -> dict[str, Any]:
    """A matplotlib figure's red, green and blue, row after row."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    figure.set_dpi(150)
    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    image = np.asarray(canvas.buffer_rgba())[:, :, :3]
    return {"bytes": image.tobytes(), "height": len(image), "width": image.shape[1]}


def fresh_generator_state(name: str) -> Floats:
    return generator_state(name, [secrets.randbits(64)])


def data_in(path: str, array_order: Any) -> dict[str, Floats]:
    """The numbers in a data file, which is read and never run."""
    variables = read_data(path, array_order=array_order).variables
    return {name: each.values for name, each in variables.items() if name != ".RNG.name"}
