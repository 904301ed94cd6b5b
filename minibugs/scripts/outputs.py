"""The files that a script writes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from minibugs.errors import UsageError
from minibugs.graph.model import Names
from minibugs.mcmc.plan import Plan
from minibugs.results.coda import coda_paths, write_coda
from minibugs.results.explanation import titled_updates
from minibugs.results.files import require_writable, write_text
from minibugs.scripts.monitors import Monitor
from minibugs.scripts.reader import Command


def _stem(command: Command) -> str:
    """It is joined as text, since a stem may end in a separator."""
    stem = command.options.get("stem", "CODA")
    return os.path.join(command.folder, stem) if command.folder.parts else stem


def _table_paths(command: Command) -> list[Path]:
    return [Path(f"{_stem(command)}table{k}.txt") for k in range(1, command.chains + 1)]


def require_outputs(commands: Sequence[Command]) -> None:
    """Refuses a file that cannot be written, or that the script has read and did not make."""
    inputs: set[str | Path] = {command.span.source.name for command in commands}
    written: set[Path] = set()
    for command in commands:
        outputs = [command.path] if command.name.endswith(" to") else []
        if command.name == "coda":
            outputs = [*coda_paths(_stem(command), command.chains), *_table_paths(command)]
        if command.name.endswith(" in") and command.path not in written:
            inputs.add(command.path)
        try:
            require_writable(outputs, inputs if outputs else ())
        except UsageError as error:
            raise command.located(error) from None
        written.update(outputs)


def write_monitors(command: Command, names: Names, monitors: Sequence[Monitor]) -> list[Path]:
    """Traces go to CODA files, and means and variances to a table for each chain."""
    stem, series, moments, paths = _stem(command), [], [], []
    for each in monitors:
        elements = names.elements(each.cells)
        if each.type == "trace":
            draws, iterations = (
                np.concatenate(each.blocks, 1),
                range(each.first, each.due, each.thin),
            )
            series += [(name, iterations, draws[:, :, k]) for k, name in enumerate(elements)]
        else:
            moments += list(zip(elements, each.moment().T, strict=True))
    if series:
        write_coda(stem, series)
        paths += coda_paths(stem, command.chains)
    for k, path in enumerate(_table_paths(command) if moments else []):
        write_text(path, (f"{name} {values[k]:.10g}\n" for name, values in moments))
        paths.append(path)
    return paths


def sampler_lines(plan: Plan) -> list[str]:
    """A line for each node of each update: the update's number, its title, and the node."""
    names, is_unknown = plan.graph.names, plan.store.mask(plan.graph.unknowns())
    return [
        f"{number}\t{title}\t{node}\n"
        for number, (cells, title) in enumerate(titled_updates(plan), 1)
        for node in names.elements(np.unique(cells[is_unknown[cells]]))
    ]
