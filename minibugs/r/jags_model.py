"""What stands behind a model of the stand-in for rjags."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.api.problem import Problem, program_of, require_count
from minibugs.api.recording import Recording
from minibugs.data import Dataset, DataVariable, read_data
from minibugs.errors import DataError, MinibugsError, UsageError
from minibugs.limits import MAX_CHAINS
from minibugs.mcmc.options import Progress
from minibugs.r.refits import put_data, shared_with_earlier
from minibugs.results.explanation import titled_updates
from minibugs.scripts.adaptation import jags_adapts
from minibugs.scripts.deviance import POOLED, Pooled
from minibugs.scripts.generators import STATE_LENGTHS, entropy_in
from minibugs.scripts.monitors import Monitor
from minibugs.syntax.tree import Program
from minibugs.text import source_from_text

Reporter = Callable[[Progress], None] | None
_SUBSET = re.compile(r"([^\W\d_][\w.]*)(?:\[((?:\d+(?::\d+)?|)(?:,(?:\d+(?::\d+)?|))*)\])?")
_PHRASES = {
    r"(\S+) is neither in the data nor defined": r"Unknown variable \1",
    r"there is no distribution (\S+)": r"Unknown distribution: \1",
    r"there is no function (\S+)": r"Unknown function: \1",
    r"(\S+) is defined (twice|by both)": r"Attempt to redefine node \1",
    r"subscript of (\S+) must run": r"Index out of range taking subset of \1",
    r"(\S+) is .*, but under": r"Error in node \1\nNode inconsistent with parents",
    r"for (\S+), argument": r"Error in node \1\nInvalid parent values",
    r"depends on itself": "Possible directed cycle",
    r"(\S+) is .* in the initial values .*, but": r"Dimension mismatch in values supplied for \1",
}
"""The words of JAGS for some kinds of fault, which programs search its errors for."""


@contextmanager
def _headed_as_in_jags(heading: str) -> Iterator[None]:
    try:
        yield
    except MinibugsError as error:
        lines = [heading.format(line=error.span.line)] if error.span else []
        found = ((re.search(kind, error.message), words) for kind, words in _PHRASES.items())
        lines += [match.expand(words) for match, words in found if match]
        raise type(error)("\n".join([*lines, str(error)])) from None


@lru_cache(maxsize=16)
def _program(text: str, name: str) -> Program:
    with _headed_as_in_jags("Error parsing model file:\nsyntax error on line {line}"):
        return program_of(source_from_text(name, text))


def names_in_model(text: str, name: str) -> list[str]:
    return sorted(_program(text, name).names)


def _dataset(inits: Mapping[str, Any], chain: int) -> Dataset:
    numbers = {key: x for key, x in inits.items() if key != ".RNG.name"}
    origin, variables = f"the initial values of chain {chain}", {}
    for key, variable in read_data(numbers).variables.items():
        variables[key] = DataVariable(variable.values, origin=origin)
    if (name := inits.get(".RNG.name")) is not None:
        if name not in STATE_LENGTHS:
            raise DataError(f"RNG name {name} not found", hint=f"use {', '.join(STATE_LENGTHS)}")
        variables[".RNG.name"] = DataVariable(np.array(1.0), (name,))
    return Dataset(variables)


def jags_model(has_glm_module: bool, *arguments: Any) -> dict[str, Any]:
    """A new model, and all that R keeps of it, in one reply."""
    model = JagsModel(*arguments)
    return {"python": model, "facts": model.facts(has_glm_module), "status": model.status()}


class JagsModel:
    """Each method that moves the chains also gives their status, which R keeps."""

    def __init__(
        self,
        text: str,
        name: str,
        data: Mapping[str, Any],
        inits: Sequence[Mapping[str, Any]],
        iteration: int = 0,
        data_seed: int | None = None,
    ) -> None:
        """There are initial values for each chain, which may be empty. A model that is made again
        is given its earlier `data_seed`, for a data block that draws random numbers."""
        require_count("the number of chains", len(inits), 1, MAX_CHAINS)
        program, datasets = (
            _program(text, name),
            [_dataset(dict(x), k) for k, x in enumerate(inits, 1)],
        )
        entropy = entropy_in(datasets)
        seed, own_data_seed = np.random.SeedSequence(entropy or None).generate_state(2).tolist()
        self._data_seed = own_data_seed if data_seed is None else data_seed
        self._progress: Reporter = None
        self._told: set[str] = set()
        with _headed_as_in_jags("RUNTIME ERROR:\nCompilation error on line {line}."):
            self._own = own = Problem.load(
                program, dict(data), {"dialect": "jags"}, self._data_seed
            )
            self._shared = Recording(own if entropy else shared_with_earlier(own), len(inits))
            for dataset in datasets:
                self._require_unobserved(dataset)
        with _headed_as_in_jags("Error in node\nNode inconsistent with parents"):
            self._recording.start(datasets, seed, self._report)
        self._recording.iteration = iteration

    @property
    def _recording(self) -> Recording:
        """Other models may have put their data in its graph since it was last used."""
        put_data(self._own, self._shared.problem)
        return self._shared

    def _report(self, progress: Progress) -> None:
        if self._progress:
            self._progress(progress)

    def _require_unobserved(self, inits: Dataset) -> None:
        graph = self._recording.graph
        observed = graph.store.mask(join(p.cells for p in graph.plates if p.observed))
        for name in inits.variables.keys() & graph.names.cells.keys():
            cells, values = graph.names.cells[name].ravel(), inits.variables[name].values.ravel()
            given = cells[~np.isnan(values)] if cells.size == values.size else cells[:0]
            if len(given := given[observed[given]]):
                raise DataError(
                    f"Error in node {graph.names.element(int(given[0]))}\n"
                    "Cannot overwrite value of observed node",
                    hint="give NA as the initial value of whatever the data give",
                )

    def facts(self, has_glm_module: bool) -> dict[str, Any]:
        """What does not change as the chains move."""
        recording = self._recording
        problem, store = recording.problem, recording.problem.graph.store
        plates, arrays = problem.graph.plates, problem.program.names
        words = re.findall(r"[\w.]+", re.sub("#.*", "", problem.program.source.text))
        return {
            "adapts": jags_adapts(self._own.graph.copy(), has_glm_module),
            "observed": sum(plate.rows for plate in plates if plate.observed),
            "unobserved": sum(plate.rows for plate in plates if not plate.observed),
            "size": store.size,
            "data_seed": self._data_seed,
            "data": recording.data if problem.program.data_relations else None,
            "variables": [word for word in dict.fromkeys(words) if word in arrays],
        }

    def status(self) -> dict[str, Any]:
        recording, states = self._recording, []
        for chain, values in enumerate(recording.values()):
            name, state = recording.generator(chain)
            states.append({".RNG.state": state, **dict(sorted(values.items())), ".RNG.name": name})
        notes = [note for note in dict.fromkeys(recording.notes) if note not in self._told]
        self._told.update(notes)
        return {"iteration": recording.iteration, "state": states, "notes": notes}

    def samplers(self) -> dict[str, list[Any]]:
        plan = self._recording.run.chains.sampler.plan
        is_unknown = plan.store.mask(plan.graph.unknowns())
        updates = [(np.unique(x[is_unknown[x]]), title) for x, title in titled_updates(plan)]
        updates = [(cells, title) for cells, title in updates if len(cells)]
        return {
            "titles": [title for _, title in updates],
            "nodes": [plan.graph.names.elements(cells) for cells, _ in updates],
        }

    def update(self, iterations: int, progress: Reporter = None) -> dict[str, Any]:
        self._progress = progress
        self._recording.update(iterations)
        return self.status()

    def sample(
        self,
        requests: Sequence[Sequence[str]],
        iterations: int,
        thin: int,
        has_dic_module: bool,
        progress: Reporter = None,
    ) -> dict[str, Any]:
        """Each request is a node and a type. Nothing moves if none can be monitored."""
        recording, self._progress, refusals = self._recording, progress, []
        try:
            for node, type in requests:
                try:
                    self._watch(node, type, thin, has_dic_module)
                except UsageError as error:
                    refusals.append(f"Failed to set {type} monitor for {node}\n{error}")
            recording.update(iterations if recording.monitors else 0)
            if recording.interrupted:
                raise KeyboardInterrupt
            monitors = sorted(recording.monitors.items())
            return {
                "monitors": [self._contents(node, each) for (node, _), each in monitors],
                "refusals": refusals,
                "problems": recording.problems,
                "status": self.status(),
            }
        finally:
            recording.forget_monitors()

    def _watch(self, node: str, type: str, thin: int, has_dic_module: bool) -> None:
        recording = self._recording
        if not (parts := _SUBSET.fullmatch(compact := "".join(node.split()))):
            raise DataError(f"Invalid variable subset {node}")
        if (node, type) in recording.monitors:
            raise UsageError("Monitor already exists and cannot be duplicated")
        if parts[1] not in recording.problem.program.names:
            if not any(compact == name for name, _ in POOLED):
                raise UsageError(f"Variable {parts[1]} not found")
            if not has_dic_module:
                raise UsageError(f"Variable {node} not found", hint='call load.module("dic")')
        first = recording.iteration + thin
        recording.monitors[node, type] = recording.new_monitor(compact, type, first, thin)

    def _box(self, node: str) -> Ints:
        """The cells of an array or of a block of it, defined or not. A block loses its extents of
        1, as in JAGS."""
        name, _, subscripts = node.removesuffix("]").partition("[")
        array = self._recording.graph.names.cells[name]
        if not subscripts:
            return np.atleast_1d(array)
        ends = [[int(end) for end in each.split(":") if end] for each in subscripts.split(",")]
        block = tuple(slice(each[0] - 1, each[-1]) if each else slice(None) for each in ends)
        return np.atleast_1d(np.atleast_1d(array)[block].squeeze())

    def _contents(self, node: str, monitor: Monitor) -> dict[str, Any]:
        """The values are flat, in the order of an R array of the shape and then the margins."""
        margins = {"iteration": monitor.count} if monitor.type == "trace" else {}
        shape: tuple[int, ...]
        if isinstance(monitor, Pooled):
            values = monitor.trace() if margins else monitor.pooled()
            names = [node] if margins else monitor.observed.names()
            shape = (len(names),)
        else:
            graph, box = self._recording.graph, self._box(monitor.node)
            cells, shape = box.ravel("F"), box.shape
            values = _with_gaps(monitor.trace() if margins else monitor.moment(), cells, monitor)
            is_lone = len(cells) == 1 and "[" not in node
            names = [node] if is_lone else graph.names.elements(cells)
            margins["chain"] = self._recording.chains
        return {
            "node": node,
            "type": monitor.type,
            "values": values.ravel(),
            "names": names,
            "shape": shape,
            "margins": margins,
        }


def _with_gaps(values: Floats, cells: Ints, monitor: Monitor) -> Floats:
    """With NaN for those of the cells that are not defined."""
    if len(cells) == len(monitor.cells):
        return values
    whole = np.full((*values.shape[:-1], len(cells)), np.nan)
    whole[..., np.isin(cells, monitor.cells)] = values
    return whole
