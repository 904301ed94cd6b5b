"""Runs JAGS batch scripts."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from minibugs.algebra.indexing import Ints, join
from minibugs.algebra.store import Kind
from minibugs.api.options import Request
from minibugs.api.problem import (
    Problem,
    read_model,
    require_choice,
    require_function,
    seed_or_random,
)
from minibugs.api.recording import Recording
from minibugs.data import Dataset, merge, read_data
from minibugs.errors import MinibugsError, Source, UsageError
from minibugs.graph.model import Graph
from minibugs.graph.monitors import resolve_monitors
from minibugs.mcmc.options import Progress, Settings
from minibugs.results.files import PathLike, write_text
from minibugs.results.state import named_arrays, r_dump
from minibugs.results.text import Report, wrapped
from minibugs.scripts import outputs
from minibugs.scripts.adaptation import jags_adapts
from minibugs.scripts.monitors import MONITOR_TYPES, Monitor
from minibugs.scripts.reader import Command, read_script
from minibugs.syntax.tree import Call, Program, Relation, Variable
from minibugs.text import read_source, source_from_text

_ENDS_OF_A_MODEL = ("model in", "model clear", "compile")
_PASSED_OVER = ("cd", "run", "exit")
"""The reader has obeyed these."""
_PENALTIES = ("pD", "popt")
_LEAST_BURNIN = 1000
"""A script's burn-in that is shorter gives way to the usual one."""


@dataclass(repr=False)
class ScriptRun(Report):
    """What a script did. `str()` gives its log."""

    log: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Reasons not to trust the draws that it wrote."""
    interrupted: bool = False

    def to_dict(self) -> dict[str, Any]:
        return {"log": self.log, "files": list(map(str, self.files))}

    def __str__(self) -> str:
        return "\n".join(self.log)


def run_script(
    script: PathLike | Source,
    *,
    seed: int | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> ScriptRun:
    """Runs a script, given as a path or as text of several lines, from the current folder."""
    require_function("progress", progress)
    if isinstance(script, str) and "\n" in script:
        script = source_from_text("script", script)
    commands = read_script(script if isinstance(script, Source) else read_source(Path(script)))
    outputs.require_outputs(commands)
    return _Interpreter(commands, seed, progress).run()


class _Interpreter:
    """Each command is the method of its name."""

    def __init__(
        self, commands: list[Command], seed: int | None, progress: Callable[[Progress], None] | None
    ) -> None:
        self._pending, self._progress, self._outcome = commands[::-1], progress, ScriptRun()
        self._seed, self._is_seeded = seed_or_random(seed), seed is not None
        self._starts = count()
        self._data: list[Source] = []
        self._modules: set[str] = set()
        self.model_clear()

    def run(self) -> ScriptRun:
        """After Ctrl-C, only the files of the present model are written."""
        outcome = self._outcome
        while self._pending:
            command = self._pending.pop()
            if outcome.interrupted and command.name in _ENDS_OF_A_MODEL:
                break
            if command.name in _PASSED_OVER or (outcome.interrupted and command.name != "coda"):
                continue
            try:
                getattr(self, command.name.replace(" ", "_"))(command)
            except MinibugsError as error:
                raise command.located(error) from None
            outcome.interrupted = self._recording is not None and self._recording.interrupted
        outcome.notes = list(dict.fromkeys(outcome.notes))
        outcome.problems = list(dict.fromkeys(outcome.problems))
        return outcome

    @property
    def _chains(self) -> Recording:
        if self._recording is None:
            raise UsageError("the model is not compiled yet", hint="put compile before this")
        return self._recording

    @property
    def _graph(self) -> Graph:
        return self._chains.graph

    def _ahead(self, *stops: str) -> Iterator[Command]:
        stops += _ENDS_OF_A_MODEL
        return takewhile(lambda command: command.name not in stops, reversed(self._pending))

    def _say(self, line: str) -> None:
        self._outcome.log.append(line)

    def _wrote(self, paths: list[Path]) -> None:
        self._outcome.files += paths
        self._say(wrapped(f"Wrote {', '.join(map(str, paths))}"))

    def _write(self, command: Command, text: str | list[str]) -> None:
        write_text(command.path, text)
        self._wrote([command.path])

    def load(self, command: Command) -> None:
        self._modules.add(command.argument)

    def unload(self, command: Command) -> None:
        self._modules.discard(command.argument)

    def set_seed(self, command: Command) -> None:
        """It serves the chains that start from now on, unless the caller gave a seed."""
        if not self._is_seeded:
            self._seed, self._starts = int(command.argument) % 2**64, count()

    def model_clear(self, _: Command | None = None) -> None:
        self._program: Program | None = None
        self._recording: Recording | None = None

    def model_in(self, command: Command) -> None:
        self.model_clear()
        self._program = read_model(command.path)

    def data_in(self, command: Command) -> None:
        self._data.append(read_source(command.path))

    def data_clear(self, _: Command) -> None:
        self._data = []

    def data_to(self, command: Command) -> None:
        """A graph lays out only what it reads, so one is made that reads every array."""
        names, span = sorted(self._graph.given), command.span
        sizes = [Call("length", (Variable(name, None, span),), span) for name in names]
        readers = [
            Relation(Variable(f".{k}", None, span), x, False, span) for k, x in enumerate(sizes)
        ]
        graph = replace(
            self._problem, program=replace(self._problem.program, relations=readers)
        ).graph
        cells = join(graph.names.cells[name] for name in names)
        cells = cells[graph.store.kind[cells] == Kind.FIXED]
        self._write(command, r_dump(named_arrays(graph, cells, graph.store.low[cells])))

    def compile(self, command: Command) -> None:
        if self._program is None:
            raise UsageError("there is no model to compile", hint="put model in before this")
        self._problem = Problem.load(self._program, self._data, {"dialect": "jags"}, self._seed)
        graph, self._recording = self._problem.graph, Recording(self._problem)
        for each in self._ahead():
            if each.name == "monitor":
                self._cells(each)  # so that a wrong name is refused before any work
        self._inits, self._is_adapting = [Dataset()] * command.count("nchains"), True
        self._outcome.notes += [*self._problem.inputs.notes, *graph.notes]
        self._say(f"Compiled {self._program.source.name}; unknowns: {len(graph.unknowns()):,}")

    def parameters_in(self, command: Command) -> None:
        dataset = read_data(command.path, known=self._graph.names.cells, dialect="jags")
        only = [command.count("chain") - 1]
        for k in only if "chain" in command.options else range(command.chains):
            self._inits[k] = merge([self._inits[k], dataset], "bugs")
        if self._chains.is_started:
            self.initialize(command)

    def parameters_to(self, command: Command) -> None:
        self._write(command, r_dump(self._chains.chains.values()[command.count("chain") - 1]))

    def initialize(self, _: Command) -> None:
        """Initial values may hold seeds, as in JAGS."""
        recording = self._chains
        if self._is_adapting and any(each.name == "adapt" for each in self._ahead()):
            self._is_adapting = jags_adapts(self._graph, "glm" in self._modules)
        notes, burnin = self._outcome.notes, 0 if recording.monitors else self._burnin()
        seeds = [
            byte
            for dataset in ([] if self._is_seeded else self._inits)
            for name in sorted(dataset.variables.keys() & {".RNG.seed", ".RNG.state"})
            for byte in dataset.variables[name].values.tobytes()
        ]
        seed = np.random.SeedSequence(seeds or self._seed, spawn_key=[next(self._starts)])
        ahead = (each for each in self._ahead("initialize") if each.name == "update")
        planned = max(1, sum(int(each.argument) for each in ahead) - burnin)
        settings = Settings(
            len(self._inits), burnin if burnin >= _LEAST_BURNIN else None, progress=self._progress
        )
        request = Request(settings, int(seed.generate_state(1)[0]), "gibbs", inits=self._inits)
        recording.start(request, burnin, planned)
        notes += recording.chains.notes
        source = "the seeds in the initial values" if seeds else f"seed {self._seed}"
        chains = "1 chain" if settings.chains == 1 else f"{settings.chains} chains"
        self._say(f"Initialized {chains}, with {source}")

    def _burnin(self) -> int:
        """The iterations that will be made before the next monitor."""
        total, is_adapting = 0, self._is_adapting
        for command in self._ahead("initialize", "monitor", "parameters in"):
            is_adapting &= command.name != "update"
            if command.name in ("update", "forceadapt") or (
                command.name == "adapt" and is_adapting
            ):
                total += int(command.argument)
        return total

    def adapt(self, command: Command) -> None:
        """As in JAGS, it does nothing after an update or a monitor, or with nothing to tune."""
        chains = self._chains
        if self._is_adapting:
            self.forceadapt(command)
        else:
            self._say(f"Adaptation skipped at iteration {chains.iteration:,}")

    def forceadapt(self, command: Command) -> None:
        self._chains.update(int(command.argument))
        self._say(f"Adapted to iteration {self._chains.iteration:,}")

    def update(self, command: Command) -> None:
        self._chains.update(int(command.argument))
        self._is_adapting = False
        self._say(f"Updated to iteration {self._chains.iteration:,}")

    def _cells(self, command: Command) -> Ints:
        """In the order of JAGS, with the first subscript running fastest."""
        graph = self._graph
        if command.argument in _PENALTIES and command.argument not in graph.names.cells:
            self._outcome.notes.append(f"{command.argument} is not recorded; run --dic gives DIC")
            return join([])
        try:
            require_choice("the type", command.options.get("type", "trace"), MONITOR_TYPES)
            return np.sort(resolve_monitors(graph, [command.argument]).cells)
        except UsageError as error:
            raise command.located(error) from None

    def monitor(self, command: Command) -> None:
        chains, key, self._is_adapting = self._chains, _key(command), False
        if key not in chains.monitors and len(cells := self._cells(command)):
            chains.monitors[key] = Monitor(
                command.argument, cells, key[1], chains.iteration + 1, command.count("thin")
            )

    def monitor_clear(self, command: Command) -> None:
        self._chains.monitors.pop(_key(command), None)

    def coda(self, command: Command) -> None:
        wanted = _key(command)[0]
        monitors = [
            each
            for (node, _), each in self._chains.monitors.items()
            if each.count and wanted in ("*", node, node.partition("[")[0])
        ]
        if monitors:
            self._wrote(outputs.write_monitors(command, self._graph.names, monitors))
            self._outcome.problems += self._chains.problems
        else:
            self._outcome.notes.append(
                f"{command.span}: nothing is recorded, so no file is written"
            )

    def samplers_to(self, command: Command) -> None:
        self._write(command, outputs.sampler_lines(self._chains.chains.run.chains.sampler.plan))

    def list_modules(self, _: Command) -> None:
        self._say("No module is needed: every distribution and update is built in")

    def set_factory(self, _: Command) -> None:
        self._outcome.notes.append("factories have no meaning here; minibugs chooses the updates")

    list_factories = set_factory

    def pwd(self, command: Command) -> None:
        self._say(os.path.abspath(command.folder))

    def dir(self, command: Command) -> None:
        self._say("\n".join(sorted(os.listdir(command.folder))))


def _key(command: Command) -> tuple[str, str]:
    return "".join(command.argument.split()), command.options.get("type", "trace")
