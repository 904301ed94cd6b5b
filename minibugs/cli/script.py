"""Runs a JAGS batch script, and writes the CODA files that it asks for.

examples:
  minibugs script rats.cmd --seed 1
  minibugs script < rats.cmd
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from minibugs import __version__
from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, progress_bar, tell, tell_error
from minibugs.errors import MinibugsError, Source
from minibugs.scripts import JAGS_VERSION


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "script", metavar="FILE", nargs="?", default="-", help="default: standard input"
    )
    shared.add_seed(parser)


def execute(options: argparse.Namespace) -> int:
    """runjags reads a version from the first line, and waits for the last, even after an error."""
    print(f"Welcome to JAGS {JAGS_VERSION} scripts, as run by minibugs {__version__}")
    try:
        return _run(options)
    except MinibugsError as error:
        return tell_error(error)
    finally:
        print("Deleting model")


def _listen(kind: str, text: str) -> None:
    if kind == "log":
        print(text)
    else:
        tell(kind, text)


def _run(options: argparse.Namespace) -> int:
    from minibugs.api.scripts import run_script
    from minibugs.text import source_from_bytes

    script: Path | Source = Path(options.script)
    if options.script == "-":
        if sys.stdin.isatty():
            keys = "Ctrl-Z, Enter" if sys.platform == "win32" else "Ctrl-D"
            tell("note", f"type the whole script, and then end the input ({keys}) to run it")
        script = source_from_bytes("<stdin>", sys.stdin.buffer.read())
    with progress_bar() as progress:
        outcome = run_script(script, seed=options.seed, progress=progress, listener=_listen)
    if outcome.interrupted:
        tell("note", "interrupted; any CODA files have the draws so far")
    return Status.INTERRUPTED if outcome.interrupted else Status.DONE
