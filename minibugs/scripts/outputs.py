"""The files that a script writes."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.errors import UsageError
from minibugs.graph.model import Names
from minibugs.mcmc.plan import Plan
from minibugs.results.coda import coda_paths, write_coda
from minibugs.results.explanation import titled_updates
from minibugs.results.files import require_writable, write_text
from minibugs.results.state import r_dump
from minibugs.scripts.deviance import Pooled
from minibugs.scripts.monitors import Monitor
from minibugs.scripts.reader import Command


def _stem(command: Command) -> str:
    """It is joined as text, since a stem may end in a separator."""
    stem = command.options.get("stem", "CODA")
    return os.path.join(command.folder, stem) if command.folder.parts else stem


def _table_paths(command: Command) -> list[Path]:
    """Number 0 is for what pools the chains."""
    return [Path(f"{_stem(command)}table{k}.txt") for k in range(command.chains + 1)]


def _pooled_paths(command: Command) -> list[Path]:
    return [Path(f"{_stem(command)}{kind}0.txt") for kind in ("index", "chain")]


def require_outputs(commands: Sequence[Command]) -> None:
    """Refuses a file that cannot be written, or that the script has read and did not make."""
    inputs: set[str | Path] = {command.span.source.name for command in commands}
    written: set[Path] = set()
    for command in commands:
        outputs = [command.path] if command.name.endswith(" to") else []
        if command.name == "coda":
            outputs = [*coda_paths(_stem(command), command.chains), *_table_paths(command)]
            outputs += _pooled_paths(command)
        if command.name.endswith(" in") and command.path not in written:
            inputs.add(command.path)
        try:
            require_writable(outputs, inputs if outputs else ())
        except UsageError as error:
            raise command.located(error) from None
        written.update(outputs)


def write_monitors(command: Command, names: Names, monitors: Sequence[Monitor]) -> list[Path]:
    """Traces go to CODA files, and means and variances to a table for each chain."""
    stem, series, paths = _stem(command), [], []
    tables: dict[Path, list[tuple[str, float]]] = {path: [] for path in _table_paths(command)}
    pooled_table, *chains_tables = tables.values()
    for each in monitors:
        if isinstance(each, Pooled) and each.type == "trace":
            paths += _write_pooled_trace(command, each)
        elif isinstance(each, Pooled):
            pooled_table += zip(each.observed.names(), each.pooled(), strict=True)
        elif each.type == "trace":
            draws, elements = each.trace(), names.elements(each.cells)
            series += [(name, each.iterations, draws[:, :, k]) for k, name in enumerate(elements)]
        else:
            for table, moments in zip(chains_tables, each.moment(), strict=True):
                table += zip(names.elements(each.cells), moments, strict=True)
    if series:
        write_coda(stem, series)
        paths += coda_paths(stem, command.chains)
    for path, table in tables.items():
        if table:
            write_text(path, (f"{name} {value:.10g}\n" for name, value in table))
            paths.append(path)
    return paths


def _write_pooled_trace(command: Command, monitor: Pooled) -> list[Path]:
    index, chain = paths = _pooled_paths(command)
    draws = zip(monitor.iterations, monitor.trace().ravel(), strict=True)
    write_text(chain, (f"{iteration}  {value:.10g}\n" for iteration, value in draws))
    write_text(index, f"{monitor.node} 1 {monitor.count}\n")
    return paths


def dump(arrays: Mapping[str, Floats], generator: tuple[str, Floats] | None = None) -> str:
    """An R dump with each array on one line, which is how runjags needs it."""
    if generator is None:
        return r_dump(arrays).replace(",\n    ", ", ")
    name, state = generator
    return f'".RNG.name" <- "{name}"\n' + dump({".RNG.state": state, **arrays})


def sampler_lines(plan: Plan) -> list[str]:
    """A line for each node of each update: the update's number, its title, and the node."""
    names, is_unknown = plan.graph.names, plan.store.mask(plan.graph.unknowns())
    return [
        f"{number}\t{title}\t{node}\n"
        for number, (cells, title) in enumerate(titled_updates(plan), 1)
        for node in names.elements(np.unique(cells[is_unknown[cells]]))
    ]
