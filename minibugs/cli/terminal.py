"""What the commands say: results on standard output, and all else on standard error."""

from __future__ import annotations

import os
import shutil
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


def show(report: Any, form: str) -> None:
    """Prints a report as a table, JSON or CSV, after its notes."""
    for note in report.notes:
        tell("note", note)
    sys.stdout.write(f"{report}\n" if form == "table" else getattr(report, f"to_{form}")())


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None] | None]:
    """A line that is redrawn in place, on a terminal only, and only once a run proves long."""
    start, drawn = time.perf_counter(), []

    def draw(progress: Progress) -> None:
        if time.perf_counter() - start < _QUIET_SECONDS:
            return
        filled, left = round(20 * progress.fraction), progress.seconds_left
        parts = [f"{progress.phase} [{'#' * filled:-<20}] {progress.fraction:4.0%}"]
        parts += [f"R-hat {progress.rhat:.3f}  ESS {progress.ess:.0f}"] if progress.rhat else []
        parts += (
            []
            if left is None
            else [f"{left:.0f} s left" if left < 100 else f"{left / 60:.0f} min left"]
        )
        width = shutil.get_terminal_size().columns - 1
        print("\r" + "  ".join(parts)[:width].ljust(width), end="", file=sys.stderr, flush=True)
        drawn[:] = [width]

    try:
        yield draw if _is_terminal() else None
    finally:
        if drawn:
            print("\r" + " " * drawn[0], end="\r", file=sys.stderr, flush=True)
