"""What the commands say: results on standard output, and all else on standard error."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from minibugs.errors import MinibugsError, UsageError

if TYPE_CHECKING:
    from collections.abc import Callable

    from minibugs.mcmc.options import Progress

_COLOURS = {"error": 31, "warning": 33, "note": 36}
_ENABLE_VIRTUAL_TERMINAL_PROCESSING = 4
_QUIET_SECONDS = 1.0
"""A run that ends sooner shows no progress line."""
_ECHO = len("^C")


class Status(IntEnum):
    """The exit status of a command."""

    DONE = 0
    FAULTY_INPUT = 1
    WRONG_CALL = 2
    NOT_TRUSTED = 3
    INTERRUPTED = 130


def _terminal_width() -> int:
    """Of standard error, or 0 if it is no terminal. `isatty` would take Windows's NUL for one."""
    try:
        columns = os.get_terminal_size(sys.stderr.fileno()).columns
    except (OSError, ValueError):
        return 0
    return 0 if os.environ.get("TERM") == "dumb" else columns or 80


def _shows_colour() -> bool:
    if not _terminal_width() or os.environ.get("NO_COLOR"):
        return False
    if sys.platform == "win32":  # its console prints the escape codes unless it is asked not to
        import ctypes
        import msvcrt

        kernel, mode = ctypes.WinDLL("kernel32"), ctypes.c_ulong()
        console = ctypes.c_void_p(msvcrt.get_osfhandle(sys.stderr.fileno()))
        return bool(
            kernel.GetConsoleMode(console, ctypes.byref(mode))
            and kernel.SetConsoleMode(console, mode.value | _ENABLE_VIRTUAL_TERMINAL_PROCESSING)
        )
    return True


def tell(kind: str, text: str) -> None:
    label = f"\033[1;{_COLOURS[kind]}m{kind}:\033[0m" if _shows_colour() else f"{kind}:"
    print(label, text, file=sys.stderr)


def warn(problems: Iterable[str]) -> None:
    for problem in problems:
        tell("warning", problem)


def tell_error(error: MinibugsError) -> Status:
    tell("error", str(error))
    return Status.WRONG_CALL if isinstance(error, UsageError) else Status.FAULTY_INPUT


def tell_notes(report: Any) -> None:
    for note in report.notes:
        tell("note", note)


def show(report: Any, form: str) -> None:
    """Prints a report as a table, JSON or CSV, after its notes."""
    tell_notes(report)
    sys.stdout.write(f"{report}\n" if form == "table" else getattr(report, f"to_{form}")())


@contextmanager
def showing(report: Any, form: str) -> Iterator[None]:
    """Shows a report before its files are written, which they are even if that is cut short."""
    try:
        show(report, form)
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
            room = max(_terminal_width() - _ECHO - 1, 0)
            line = _progress_line(progress)[:room].ljust(longest)
            print("\r" + line, end="", file=sys.stderr, flush=True)
            longest = len(line)

    try:
        yield draw if _terminal_width() else None
    finally:
        is_open = False
        if longest:
            print("\r" + " " * (longest + _ECHO), end="\r", file=sys.stderr, flush=True)
