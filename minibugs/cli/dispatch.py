"""Finds the command, runs it, and turns what goes wrong into a message and an exit status."""

from __future__ import annotations

import argparse
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from minibugs import __version__
from minibugs.blas import ONE_THREAD
from minibugs.cli.process import guarded_streams, stop_signals_as_ctrl_c
from minibugs.cli.terminal import Status, tell, tell_error
from minibugs.errors import MinibugsError, UsageError, did_you_mean

COMMANDS = {
    "run": "summarise the posterior of a model",
    "resume": "go on with a saved fit",
    "summary": "ask a saved fit new questions, check it, and make its tables and plots",
    "predict": "predict from a saved fit, for new data or for its own",
    "check": "validate a model and its data, without sampling",
    "explain": "show the working, and how each unknown is updated",
    "compare": "rank models by their predictions, or check one model's samplers",
    "mle": "find maximum likelihood estimates",
    "evidence": "give marginal likelihoods and the Bayes factor",
    "simulate": "draw data sets from a model or a network",
    "calibrate": "check a model's inference on data simulated from it",
    "learn": "learn a Bayes net's tables from cases",
    "query": "ask a Bayes net for a conditional probability",
    "graph": "draw a model's directed graph",
    "script": "run a JAGS batch script",
    "install-r": "install the R package, and a stand-in for rjags",
    "examples": "copy the example models into a folder",
}
"""Each has a module of its name in this package, with `configure(parser)` and `execute(args)`."""

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
"""Imports and compiling make many objects and little garbage, so Python's default wastes time."""
_EXAMPLES = """\
examples:
  minibugs examples .
  minibugs run pin.bug --data pin.dat
  minibugs run --help
"""


def _parser(chosen: str) -> argparse.ArgumentParser:
    """Only the chosen command is imported."""
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "minibugs",
        description="An interpreter for the BUGS language.",
        epilog=_EXAMPLES,
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=f"minibugs {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        own = commands.add_parser(name, help=purpose, formatter_class=layout)
        if name == chosen:
            module = import_module(f"minibugs.cli.{name.replace('-', '_')}")
            own.description, _, own.epilog = (module.__doc__ or "").partition("\n\n")
            module.configure(own)
            own.set_defaults(execute=module.execute)
    return parser


def program() -> int:
    """The whole of a process. Its objects nearly all live to the end, so looking for garbage as
    often as Python does, and again on the way out, would take a tenth of a short run."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    os.environ.update(ONE_THREAD)
    status = main()
    gc.freeze()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    with guarded_streams() as output, stop_signals_as_ctrl_c():
        status = _execute(words)
        if output.failure is not None:
            tell("error", f"cannot write the output: {output.failure.strerror}")
            status = Status.FAULTY_INPUT
    return int(status)


def as_jags() -> int:
    """`minibugs script` as one word, for programs that take the path of JAGS."""
    sys.argv.insert(1, "script")
    return program()


def _execute(words: list[str]) -> int:
    try:
        if words and words[0] not in COMMANDS and not words[0].startswith("-"):
            hint = (
                did_you_mean(words[0], COMMANDS)
                or f"to run a model, write: minibugs run {words[0]}"
            )
            raise UsageError(f"there is no command {words[0]}", hint=hint)
        options = _parser(words[0] if words else "").parse_args(words)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell("note", str(message))
            status: int = options.execute(options)
    except MinibugsError as error:
        return tell_error(error)
    except MemoryError:
        tell("error", "there is not enough memory for this model and its data")
        return Status.FAULTY_INPUT
    except KeyboardInterrupt:
        tell("note", "interrupted")
        return Status.INTERRUPTED
    except OSError as error:
        tell("error", str(error))
        return Status.FAULTY_INPUT
    return status
