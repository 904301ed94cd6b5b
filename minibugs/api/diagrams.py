"""Draws a model's directed graph."""

from __future__ import annotations

from typing import Unpack

import numpy as np

from minibugs.api.model import Model, opened
from minibugs.api.problem import DataSource, ModelSource, Problem, Reading
from minibugs.results.diagram import Diagram, diagram_of


def diagram(
    model: ModelSource | Model, data: DataSource = None, **reading: Unpack[Reading]
) -> Diagram:
    """The graph with its plates. It needs no data, and shades the nodes that any data give."""
    loaded = opened(model, reading)
    program, data = loaded.program, loaded.data if data is None else data
    inputs = Problem.load(program, data, loaded.reading, files_are_optional=True).inputs
    given = {name: True for file in program.data_files for name in file.names}
    given |= {relation.target.name: True for relation in program.data_relations}
    given |= {name: not np.isnan(x).any() for name, x in inputs.evidence.values.items()}
    result = diagram_of(program.relations, given)
    result.notes = inputs.notes
    return result
