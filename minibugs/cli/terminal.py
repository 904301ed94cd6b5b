"""What the commands say: results on standard output, and all else on standard error."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

    from minibugs.sampling.settings import Progress

_COLOURS = {"error": 31, "warning": 33, "note": 36}
_QUIET_SECONDS = 1.0
_ECHO = len("^C")


class Status(IntEnum):
    DONE = 0
    FAULTY_INPUT = 1
    WRONG_CALL = 2
    NOT_TRUSTED = 3
    INTERRUPTED = 130


def _is_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def tell(kind: str, text: str) -> None:
    coloured = _is_terminal() and not os.environ.get("NO_COLOR")
    label = f"\033[1;{_COLOURS[kind]}m{kind}:\033[0m" if coloured else f"{kind}:"
    print(label, text, file=sys.stderr)


def tell_notes(report: Any) -> None:
    for note in report.notes:
        tell("note", note)


def show(report: Any, form: str) -> None:
    """Prints a report as a table, JSON or CSV, after its notes."""
    tell_notes(report)
    sys.stdout.write(f"{report}\n" if form == "table" else getattr(report, f"to_{form}")())


@contextmanager
def showing(report: Any, form: str) -> Iterator[None]:
    """Shows a report before its files are written, and has them written even if that fails."""
    try:
        show(report, form)
        sys.stdout.flush()
    finally:
        yield


def _progress_line(progress: Progress) -> str:
    filled, left = round(20 * progress.fraction), progress.seconds_left
    parts = [f"{progress.phase} [{'#' * filled:-<20}] {progress.fraction:4.0%}"]
    if progress.rhat:
        parts.append(f"R-hat {progress.rhat:.3f}  ESS {progress.ess:.0f}")
    if left is not None:
        parts.append(f"{left:.0f} s left" if left < 100 else f"{left / 60:.0f} min left")
    return "  ".join(parts)


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None] | None]:
    """A line that is redrawn in place, on a terminal only, and only once a run proves long."""
    start, longest, is_open = time.perf_counter(), 0, True

    def draw(progress: Progress) -> None:
        nonlocal longest
        if is_open and time.perf_counter() - start > _QUIET_SECONDS:
            room = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - _ECHO - 1
            line = _progress_line(progress)[:room].ljust(longest)
            print("\r" + line, end="", file=sys.stderr, flush=True)
            longest = len(line)

    try:
        yield draw if _is_terminal() else None
    finally:
        is_open = False
        if longest:
            print("\r" + " " * (longest + _ECHO), end="\r", file=sys.stderr, flush=True)
