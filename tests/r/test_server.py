"""The Python side of the R packages, with no R."""

import os
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from minibugs import UsageError
from minibugs.r import wire
from minibugs.r.values import Converter


def there_and_back(value):
    converter = Converter()
    return converter.from_r(wire.read(wire.written(converter.to_r(value))))


@pytest.mark.parametrize(
    "value",
    [None, True, 3, 0.1, 2**53, float("inf"), "é \n", b"\0\1", ["a", None], {"a": {"b": [[], {}]}}],
)
def test_plain_values_cross_unchanged(value):
    assert there_and_back(value) == value and type(there_and_back(value)) is type(value)


def test_arrays_keep_their_shape_and_their_gaps():
    array = np.arange(24.0).reshape(2, 3, 4) / 7
    array[1, 0, 2] = np.nan
    np.testing.assert_array_equal(there_and_back(array), array, strict=True)


def test_code_is_refused():
    closure = wire.written(wire.RVector(wire.Type.NULL))[:-4] + struct.pack("i", 3)
    with pytest.raises(UsageError, match="only vectors"):
        wire.read(closure)


def test_only_a_caller_with_the_password_is_answered(tmp_path):
    file, root = tmp_path / "address", Path(__file__).parents[2]
    command = [sys.executable, "-m", "minibugs.r", file, str(os.getpid())]
    with subprocess.Popen(command, cwd=root) as server:
        try:
            while not file.exists():
                assert server.poll() is None
                time.sleep(0.02)
            _, port, password, answer, _ = file.read_bytes().split()

            def greet(words):
                with socket.create_connection(("127.0.0.1", int(port)), timeout=60) as connection:
                    connection.sendall(words)
                    try:
                        return connection.recv(len(answer))
                    except ConnectionResetError:
                        return b""

            assert greet(b"x" * len(password)) == b""
            assert greet(password) == answer
        finally:
            server.kill()
