"""Keeps a command going when its streams close, and lets it finish when it is told to stop."""

from __future__ import annotations

import errno
import io
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import TextIO

_READER_GONE = {errno.EPIPE, errno.ECONNRESET, errno.EBADF}
if sys.platform == "win32":
    _READER_GONE.add(errno.EINVAL)  # its word for a closed pipe

_STOP_SIGNALS = "SIGTERM", "SIGHUP", "SIGBREAK"
_SAME_REQUEST_SECONDS = 1.0
"""`timeout` and a closing terminal both signal twice, and the second must not cost the files."""


class GuardedStream(io.TextIOBase):
    """A standard stream that never raises: once a write has failed, it drops the rest."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream
        self._is_terminal = stream is not None and stream.isatty()
        self.failure: OSError | None = None
        """What lost text that somebody wanted, such as a full disk."""
        if isinstance(stream, io.TextIOWrapper):
            # Redirected text is written as files are, and not in the code page of Windows.
            as_files = not self._is_terminal and not os.environ.get("PYTHONIOENCODING")
            stream.reconfigure(encoding="utf-8" if as_files else None, errors="backslashreplace")

    def write(self, text: str) -> int:
        if self._stream is not None:
            try:
                self._stream.write(text)
                self._stream.flush()
            except OSError as error:
                if error.errno not in _READER_GONE and not self._is_terminal:
                    self.failure = error
                # Python flushes the stream again as it exits, and would then change the status.
                with suppress(OSError), open(os.devnull, "wb") as nowhere:
                    os.dup2(nowhere.fileno(), self._stream.fileno())
                self._stream = None
        return len(text)

    def isatty(self) -> bool:
        return self._is_terminal

    def fileno(self) -> int:
        return super().fileno() if self._stream is None else self._stream.fileno()


@contextmanager
def guarded_streams() -> Iterator[GuardedStream]:
    """Guards standard output and standard error, and gives the first."""
    output = GuardedStream(sys.stdout)
    with redirect_stdout(output), redirect_stderr(GuardedStream(sys.stderr)):
        yield output


@contextmanager
def stop_signals_as_ctrl_c() -> Iterator[None]:
    """A signal that the caller ignores, as `nohup` does, or handles itself, is left alone."""
    latest = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal latest
        if time.monotonic() - latest > _SAME_REQUEST_SECONDS:
            latest = time.monotonic()
            raise KeyboardInterrupt

    with ExitStack() as restoring:
        if threading.current_thread() is threading.main_thread():
            for number in signal.Signals:
                if number.name in _STOP_SIGNALS and signal.getsignal(number) == signal.SIG_DFL:
                    restoring.callback(signal.signal, number, signal.signal(number, interrupt))
        yield
