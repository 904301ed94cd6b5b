"""Output files, which appear whole or not at all, and never in place of an input."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from minibugs.errors import UsageError

PathLike = str | os.PathLike[str]


def _beside(path: Path) -> Path:
    """A temporary name with the same ending, by which some writers choose their format."""
    return path.with_name(f".{secrets.token_hex(4)}-{path.name[-100:]}")


def _failure(path: PathLike, cause: OSError | ValueError) -> UsageError:
    return UsageError(f"cannot write {path}: {getattr(cause, 'strerror', None) or cause}")


def ending_of(path: PathLike, allowed: Sequence[str]) -> str:
    """The ending that chooses an output's format, in lower case and without its dot."""
    if (ending := Path(path).suffix[1:].lower()) not in allowed:
        listed = ", ".join(f".{each}" for each in allowed)
        raise UsageError(f"cannot tell the format of {path}", hint=f"end it with one of {listed}")
    return ending


def require_writable(paths: Iterable[PathLike], inputs: Iterable[PathLike] = ()) -> None:
    """Refuses, before any long work, what could not be written after it."""
    inputs = [file for file in inputs if os.path.exists(file)]
    seen = set()
    for path in map(Path, paths):
        if os.path.exists(path) and any(os.path.samefile(path, file) for file in inputs):
            raise UsageError(
                f"{path} is one of the inputs", hint="choose another name for the output"
            )
        if os.path.exists(path) and not (os.path.isfile(path) and os.access(path, os.W_OK)):
            raise UsageError(f"cannot write {path}: it is not an ordinary file that may be changed")
        try:
            if (target := Path(os.path.realpath(path))) in seen:
                raise UsageError(f"two outputs are both named {path}")
            seen.add(target)
            probe = _beside(target)
            probe.touch()
            probe.unlink()
        except (OSError, ValueError) as cause:
            raise _failure(path, cause) from None


@contextmanager
def replacing(paths: Sequence[PathLike]) -> Iterator[list[Path]]:
    """Gives temporary paths to write, and moves them into place once all are written."""
    require_writable(paths)
    targets = [Path(os.path.realpath(path)) for path in paths]
    temporary = [_beside(target) for target in targets]
    try:
        yield temporary
        for source, target in zip(temporary, targets, strict=True):
            os.replace(source, target)
    except OSError as cause:
        raise _failure(paths[0], cause) from None
    finally:
        for leftover in temporary:
            with suppress(OSError):
                leftover.unlink()


def write_text(path: PathLike, pieces: str | Iterable[str]) -> None:
    with replacing([path]) as (temporary,):
        write_pieces(temporary, pieces)


def write_pieces(path: Path, pieces: str | Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines([pieces] if isinstance(pieces, str) else pieces)
