"""Machine code and parser tables, kept between runs, in the user's cache folder.

The folder may be deleted, damaged or unwritable: they are then made again.
"""

from __future__ import annotations

import hashlib
import os
import stat
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

VARIABLE = "MINIBUGS_CACHE"
"""Of the environment. It names another folder, or is empty for none."""
MOST_BYTES = 50_000_000
"""About a thousand models. Those that were used longest ago go first."""
_SUFFIX = ".code"


def cached(key: str, compile_code: Callable[[], bytes]) -> bytes:
    """The key holds all that the code depends on."""
    folder, name = _private_folder(), hashlib.sha256(key.encode()).hexdigest()
    if folder is None:
        return compile_code()
    path = folder / (name + _SUFFIX)
    with suppress(OSError):
        stored = path.read_bytes()
        if stored == _sealed(name, code := stored[hashlib.sha256().digest_size :]):
            os.utime(path)
            return code
    code = compile_code()
    with suppress(OSError):
        _write(path, _sealed(name, code))
        _trim(folder)
    return code


def _sealed(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest() + code


def _private_folder() -> Path | None:
    """None if anybody else could put code there. Windows keeps a user's own folders private."""
    chosen = os.environ.get(VARIABLE, platformdirs.user_cache_dir("minibugs", appauthor=False))
    if not chosen:
        return None
    try:
        os.makedirs(chosen, mode=0o700, exist_ok=True)
        status = os.stat(chosen)
    except OSError:
        return None
    if sys.platform != "win32":
        if status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            return None
    return Path(chosen)


def _write(path: Path, content: bytes) -> None:
    """Under another name first, since other runs may be reading. Leftovers are trimmed too."""
    with tempfile.NamedTemporaryFile(suffix=_SUFFIX, dir=path.parent, delete=False) as file:
        file.write(content)
    os.replace(file.name, path)


def _trim(folder: Path) -> None:
    files = [(each.stat(), each) for each in os.scandir(folder) if each.name.endswith(_SUFFIX)]
    total = 0
    for status, file in sorted(files, key=lambda pair: -pair[0].st_mtime):
        total += status.st_size
        if total > MOST_BYTES:
            os.remove(file)
