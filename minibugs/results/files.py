"""Output files, which appear whole or not at all, and never in place of an input."""

from __future__ import annotations

import os
import secrets
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from minibugs.errors import UsageError
from minibugs.results.permissions import create_like

PathLike = str | os.PathLike[str]

_PATIENCE = 2.0
"""Seconds to wait for a file in use. On Windows, virus scanners hold each new file for a moment."""

_SHARING_VIOLATION = 32
"""Windows's error for a file that another program has open."""


def _mark(target: Path) -> str:
    """How the names of this file's temporary files begin, and no other file's."""
    return f".minibugs{zlib.crc32(os.fsencode(os.path.normcase(target.name))):08x}"


def _beside(target: Path) -> Path:
    """A temporary name with the same ending, by which some writers choose their format."""
    return target.with_name(f"{_mark(target)}-{secrets.token_hex(4)}-{target.name[-40:]}")


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()


def _remove_leftovers(targets: Sequence[Path]) -> None:
    """Removes the temporary files of these targets that a killed process left behind."""
    marks = {(target.parent, _mark(target)) for target in targets}
    for folder in {target.parent for target in targets}:
        with suppress(OSError):
            hidden = (name for name in os.listdir(folder) if name.startswith("."))
            _remove(folder / name for name in hidden if (folder, name.split("-")[0]) in marks)


def _failure(path: PathLike, cause: OSError | ValueError, hint: str = "") -> UsageError:
    reason = getattr(cause, "strerror", None) or cause
    if getattr(cause, "winerror", None) == _SHARING_VIOLATION:
        reason = "it is open in another program"
        hint = hint or "close it there, or choose another name for the output"
    return UsageError(f"cannot write {path}: {reason}", hint=hint)


def _patiently(move: Callable[[Path, Path], None], source: Path, target: Path) -> None:
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return move(source, target)
        time.sleep(0.05)
    return move(source, target)


def _check_not_in_use(target: Path) -> None:
    """Windows neither replaces an open file nor renames it, and this renaming changes nothing."""
    with suppress(FileNotFoundError, FileExistsError):
        _patiently(os.rename, target, target)


def ending_of(path: PathLike, allowed: Sequence[str]) -> str:
    """The ending that chooses an output's format, in lower case and without its dot."""
    if (ending := Path(path).suffix[1:].lower()) not in allowed:
        listed = ", ".join(f".{each}" for each in allowed)
        raise UsageError(f"cannot tell the format of {path}", hint=f"end it with one of {listed}")
    return ending


def _targets(paths: Sequence[PathLike]) -> list[Path]:
    """The files that the paths lead to, through any symbolic links, if all can be written."""
    targets: dict[Path, None] = {}
    for path in paths:
        place = os.path.abspath(path)  # an empty name stands for the current folder
        if os.path.exists(place) and not (os.path.isfile(place) and os.access(place, os.W_OK)):
            raise UsageError(f"cannot write {path}: it is not an ordinary file that may be changed")
        try:
            target = Path(os.path.realpath(path))
            with suppress(FileNotFoundError):
                target.stat()  # fails for a name that the system does not allow
            probe = _beside(target)
            try:
                probe.touch()
            finally:
                _remove([probe])
        except (OSError, ValueError) as cause:
            raise _failure(path, cause) from None
        if target in targets:
            raise UsageError(f"two outputs are both named {path}")
        targets[target] = None
    return list(targets)


def require_writable(paths: Iterable[PathLike], inputs: Iterable[PathLike] = ()) -> None:
    """Refuses, before any long work, what could not be written after it."""
    paths, inputs = list(paths), [file for file in inputs if os.path.exists(file)]
    for path in paths:
        if os.path.exists(path) and any(os.path.samefile(path, file) for file in inputs):
            raise UsageError(
                f"{path} is one of the inputs", hint="choose another name for the output"
            )
    for path, target in zip(paths, _targets(paths), strict=True):
        try:
            _check_not_in_use(target)
        except OSError as cause:
            raise _failure(path, cause) from None


@contextmanager
def replacing(paths: Sequence[PathLike]) -> Iterator[list[Path]]:
    """Gives temporary paths to write, and moves them into place once all are written."""
    targets = _targets(paths)
    temporary = [_beside(target) for target in targets]
    _remove_leftovers(targets)
    try:
        for source, target in zip(temporary, targets, strict=True):
            if target.exists():
                create_like(target, source)
        yield temporary
        _move_into_place(temporary, targets)
    except OSError as cause:
        raise _failure(paths[0], cause) from None
    finally:
        _remove(temporary)


def _move_into_place(sources: Sequence[Path], targets: Sequence[Path]) -> None:
    """If one of the old files is in use, all of them stay, and the new ones get other names."""
    waiting = dict(zip(targets, sources, strict=True))
    try:
        for target in targets:
            _check_not_in_use(target)
        for target in targets:
            _patiently(os.replace, waiting[target], target)
            del waiting[target]
    except FileNotFoundError:
        raise UsageError(
            f"cannot write {target}: another program removed the unfinished file",
            hint="give runs that go on at the same time different names for their output",
        ) from None
    except OSError as cause:
        prefix = f"new-{secrets.token_hex(2)}-"
        kept = [new.rename(old.with_name(prefix + old.name)) for old, new in waiting.items()]
        others = ", with the rest of its set" if len(kept) > 1 else ""
        raise _failure(target, cause, f"the output is in {kept[0]} instead{others}") from None


def write_bytes(path: PathLike, content: bytes) -> None:
    with replacing([path]) as (temporary,):
        temporary.write_bytes(content)


def write_text(path: PathLike, pieces: str | Iterable[str]) -> None:
    with replacing([path]) as (temporary,):
        write_pieces(temporary, pieces)


def write_pieces(path: Path, pieces: str | Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines([pieces] if isinstance(pieces, str) else pieces)
