"""Runs JAGS batch scripts."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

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
from minibugs.mcmc.options import Progress
from minibugs.results.files import PathLike, write_text
from minibugs.results.text import Report, wrapped
from minibugs.scripts import outputs
from minibugs.scripts.adaptation import jags_adapts
from minibugs.scripts.generators import entropy_in
from minibugs.scripts.monitors import MONITOR_TYPES
from minibugs.scripts.reader import Command, read_script
from minibugs.syntax.tree import Program
from minibugs.text import read_source, source_from_text

_ENDS_OF_A_MODEL = ("model in", "model clear", "compile")
_PASSED_OVER = ("cd", "run", "exit")
"""The reader has obeyed these."""

Listener = Callable[[str, str], None]


@dataclass(repr=False)
class ScriptRun(Report):
    """What a script did. `str()` gives its log."""

    log: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Monitors that could not be set, and reasons not to trust the draws that it wrote."""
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
    listener: Listener | None = None,
) -> ScriptRun:
    """Runs a script, given as a path or as text of several lines, from the current folder.

    `listener(kind, text)` hears of each "log" line, "note" and "warning" as it arises.
    """
    require_function("progress", progress)
    require_function("listener", listener)
    if isinstance(script, str) and "\n" in script:
        script = source_from_text("script", script)
    commands = read_script(script if isinstance(script, Source) else read_source(Path(script)))
    outputs.require_outputs(commands)
    return _Interpreter(commands, seed, progress, listener).run()


class _Interpreter:
    """The state of a running script. Each command is the method of its name."""

    def __init__(
        self,
        commands: list[Command],
        seed: int | None,
        progress: Callable[[Progress], None] | None,
        listener: Listener | None,
    ) -> None:
        self._listener = listener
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
            if self._recording is not None:
                outcome.interrupted = self._recording.interrupted
                self._tell("note", *self._recording.notes)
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

    def _tell(self, kind: str, *texts: str) -> None:
        """A note or a warning is told once."""
        outcome = self._outcome
        told = {"log": outcome.log, "note": outcome.notes, "warning": outcome.problems}[kind]
        for text in texts:
            if kind == "log" or text not in told:
                told.append(text)
                if self._listener:
                    self._listener(kind, text)

    def _say(self, line: str) -> None:
        self._tell("log", line)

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
        self._write(command, outputs.dump(self._chains.data))

    def compile(self, command: Command) -> None:
        if self._program is None:
            raise UsageError("there is no model to compile", hint="put model in before this")
        problem = Problem.load(self._program, self._data, {"dialect": "jags"}, self._seed)
        self._recording = Recording(problem, command.count("nchains"))
        self._inits, self._is_adapting = [Dataset()] * command.count("nchains"), True
        self._say(
            f"Compiled {self._program.source.name}; unknowns: {len(self._graph.unknowns()):,}"
        )
        self._refused: set[tuple[str, str]] = set()
        for each in self._ahead():
            if each.name == "monitor":
                self._try_monitor(each)

    def _try_monitor(self, command: Command) -> None:
        """So that a wrong name shows before any work. As in JAGS, the script goes on without it."""
        try:
            require_choice("the type", _key(command)[1], MONITOR_TYPES)
        except UsageError as error:
            raise command.located(error) from None
        try:
            self._chains.new_monitor(*_key(command), first=1, thin=1)
        except UsageError as error:
            self._refused.add(_key(command))
            self._tell("warning", str(command.located(error)))

    def parameters_in(self, command: Command) -> None:
        dataset = read_data(command.path, known=self._graph.names.cells, dialect="jags")
        only = [command.count("chain") - 1]
        for k in only if "chain" in command.options else range(command.chains):
            self._inits[k] = merge([self._inits[k], dataset], "bugs")
        if self._chains.is_started:
            self.initialize(command)

    def parameters_to(self, command: Command) -> None:
        recording, chain = self._chains, command.count("chain") - 1
        self._write(command, outputs.dump(recording.values()[chain], recording.generator(chain)))

    def initialize(self, _: Command) -> None:
        """Initial values may hold seeds, as in JAGS."""
        recording = self._chains
        if self._is_adapting and any(each.name == "adapt" for each in self._ahead()):
            self._is_adapting = jags_adapts(self._graph, "glm" in self._modules)
        entropy = [] if self._is_seeded else entropy_in(self._inits)
        seed = np.random.SeedSequence(entropy or self._seed, spawn_key=[next(self._starts)])
        ahead = (each for each in self._ahead("initialize") if each.name == "update")
        planned = max(1, sum(int(each.argument) for each in ahead))
        recording.start(self._inits, int(seed.generate_state(1)[0]), self._progress, planned)
        source = "the seeds in the initial values" if entropy else f"seed {self._seed}"
        chains = "1 chain" if recording.chains == 1 else f"{recording.chains} chains"
        self._say(f"Initialized {chains}, with {source}")

    def adapt(self, command: Command) -> None:
        """As in JAGS, it does nothing after an update or a monitor, or with nothing to tune."""
        self._chains.require_started()
        if self._is_adapting:
            self.forceadapt(command)
        else:
            self._say("Adaptation skipped: the model is not in adaptive mode")

    def forceadapt(self, command: Command) -> None:
        self._advance("Adapting", command)

    def update(self, command: Command) -> None:
        self._advance("Updating", command)
        self._is_adapting = False

    def _advance(self, verb: str, command: Command) -> None:
        chains, iterations = self._chains, int(command.argument)
        chains.require_started()
        self._say(f"{verb} {iterations} iterations, to {chains.iteration + iterations}")
        chains.update(iterations)

    def monitor(self, command: Command) -> None:
        chains, key, self._is_adapting = self._chains, _key(command), False
        if key not in chains.monitors and key not in self._refused:
            first, thin = chains.iteration + 1, command.count("thin")
            chains.monitors[key] = chains.new_monitor(*key, first, thin)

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
            self._tell("warning", *self._chains.problems)
        else:
            if wanted == "*":
                self._say("There are no monitors with draws")
            self._tell("note", f"{command.span}: nothing is recorded, so no file is written")

    def samplers_to(self, command: Command) -> None:
        self._write(command, outputs.sampler_lines(self._chains.run.chains.sampler.plan))

    def list_modules(self, _: Command) -> None:
        self._say("No module is needed: every distribution and update is built in")

    def set_factory(self, _: Command) -> None:
        self._tell("note", "factories have no meaning here; minibugs chooses the updates")

    list_factories = set_factory

    def pwd(self, command: Command) -> None:
        self._say(os.path.abspath(command.folder))

    def dir(self, command: Command) -> None:
        self._say("\n".join(sorted(os.listdir(command.folder))))


def _key(command: Command) -> tuple[str, str]:
    return "".join(command.argument.split()), command.options.get("type", "trace")
