"""Answers the calls of one R process.

Each call is one connection on the loopback interface, so R holds nothing open that a fork could
share or `closeAllConnections` could close. The two sides know each other by secrets in a file that
only the user can read. A request names a public function or method; no text in it is evaluated.
"""

from __future__ import annotations

import _thread
import hmac
import os
import secrets
import signal
import socket
import struct
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import minibugs
from minibugs.errors import MinibugsError, UsageError, did_you_mean
from minibugs.r import PROTOCOL, calls, wire
from minibugs.r.values import Converter

_SECRET_BYTES = 16
"""128 bits, which cannot be guessed."""
_SECONDS_TO_GREET = 5.0
"""A connection that says nothing must not keep R waiting for longer."""
_NO_LINGER = struct.pack("hh" if sys.platform == "win32" else "ii", 1, 0)
"""Closing then leaves no port waiting, of which a loop of quick calls would run out."""


class Server:
    """The listener on the loopback interface that answers the calls of one R process."""

    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._password, self._answer = (secrets.token_hex(_SECRET_BYTES) for _ in range(2))
        self._converter = Converter()
        self._is_busy = self._is_asked_to_stop = False

    def announce(self, path: Path) -> None:
        """The file appears whole, in a folder that R has made for the user alone."""
        lines = PROTOCOL, self._listener.getsockname()[1], self._password, self._answer, os.getpid()
        partial = path.with_suffix(".part")
        partial.write_text("".join(f"{line}\n" for line in lines))
        partial.replace(path)

    def serve(self) -> None:
        signal.signal(signal.SIGINT, self._on_interrupt)
        while True:
            os.chdir(os.sep)  # Windows could not remove a folder that it stayed in
            with self._listener.accept()[0] as connection, suppress(OSError):
                self._converse(connection)

    def _on_interrupt(self, *_: object) -> None:
        """A console's Ctrl-C may reach both processes, and only R's word counts."""
        if self._is_busy and self._is_asked_to_stop:
            self._is_asked_to_stop = False
            raise KeyboardInterrupt

    def _converse(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
        connection.settimeout(_SECONDS_TO_GREET)
        with connection.makefile("rb") as stream:
            if not hmac.compare_digest(stream.read(len(self._password)), self._password.encode()):
                return
            connection.settimeout(None)
            connection.sendall(self._answer.encode())
            length = int.from_bytes(stream.read(4), sys.byteorder)
            if not length or len(request := stream.read(length)) < length:
                return

        def send(reply: dict[str, Any]) -> None:
            message = wire.written(self._converter.to_r(reply))
            with suppress(OSError):  # R has given up on the call
                connection.sendall(message)

        with self._listening_for_stop(connection):
            self._reply_to(request, send)

    @contextmanager
    def _listening_for_stop(self, connection: socket.socket) -> Iterator[None]:
        """A byte from R, or its hanging up, acts as Ctrl-C. It ends once R has hung up."""

        def listen() -> None:
            is_open = True
            while is_open:
                is_open = False
                with suppress(OSError):
                    is_open = bool(connection.recv(1))
                if self._is_busy:
                    self._is_asked_to_stop = True
                    _thread.interrupt_main()

        self._is_busy, self._is_asked_to_stop = True, False
        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        try:
            yield
        finally:
            listener.join()

    def _reply_to(self, request: bytes, send: Callable[[dict[str, Any]], None]) -> None:
        with warnings.catch_warnings(record=True) as caught:
            try:
                try:
                    reply = self._carry_out(self._converter.from_r(wire.read(request)), send)
                finally:
                    self._is_busy = False
                send({**reply, "warnings": [str(each.message) for each in caught]})
            except KeyboardInterrupt:
                self._is_busy = False
                send({"error": "interrupted", "type": "Interrupted"})
            except Exception as error:
                send({"error": _words_for(error), "type": type(error).__name__})

    def _carry_out(
        self, request: dict[str, Any], send: Callable[[dict[str, Any]], None]
    ) -> dict[str, Any]:
        for number in request["release"]:
            self._converter.objects.pop(number, None)
        if request["folder"]:
            os.chdir(request["folder"])
        target, name, options = request["target"], request["name"], dict(request["options"])
        member = _member(target, name)
        if not callable(member):
            return {"value": member}
        if request["arguments"] is None:
            return {"is_method": True}
        if options.get("progress") is True:
            options["progress"] = lambda progress: send({"progress": progress})
        value = member(*request["arguments"], **options)
        return {"value": value, "is_target": target is not None and value is target}


def _member(target: Any, name: str) -> Any:
    """With no target, a function of the package or one that serves R alone."""
    if target is None:
        known = [*minibugs.__all__, *calls.__all__]
        target = calls if name in calls.__all__ else minibugs
    else:
        known = [each for each in dir(target) if not each.startswith("_")]
    if name not in known:
        raise UsageError(f"there is no {name} here", hint=did_you_mean(name, known))
    return getattr(target, name)


def _words_for(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory for this model and its data"
    if isinstance(error, KeyError) and error.args:
        return str(error.args[0])
    is_wrong_call = isinstance(error, TypeError) and "argument" in str(error)
    if isinstance(error, MinibugsError | OSError | ImportError) or is_wrong_call:
        return str(error)
    traceback.print_exception(error)  # into the log
    return f"minibugs failed, which is a fault of its own: {error!r}"
