"""Ties this process's life to that of the R process that started it, and to nothing else."""

from __future__ import annotations

import os
import select
import sys
import threading
import time
from contextlib import suppress

_SECONDS_BETWEEN_LOOKS = 0.2
"""Soon enough that the process seems to end with R, at no noticeable cost."""
_SYNCHRONIZE = 0x00100000
"""The right to wait for a process, on Windows."""


def detach() -> None:
    """Drops R's terminal, whose Ctrl-C is for R, and the pipes and sockets that R had open."""
    if sys.platform != "win32":
        with suppress(PermissionError):  # it already leads a group of its own
            os.setsid()
        os.closerange(3, 4096)


def _wait_for(parent: int) -> None:
    if sys.platform == "win32":
        import _winapi

        _winapi.WaitForSingleObject(_winapi.OpenProcess(_SYNCHRONIZE, False, parent), 2**32 - 1)
        return
    if sys.platform == "linux":
        with suppress(OSError, AttributeError):  # an old kernel cannot wait for a process
            select.select([os.pidfd_open(parent)], [], [])
            return
    while True:
        os.kill(parent, 0)
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def end_with(parent: int) -> None:
    """However that process ends, and whatever this one is doing."""

    def watch() -> None:
        with suppress(OSError):  # there is no such process
            _wait_for(parent)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
