"""The container of a saved fit: NumPy's .npz, with a JSON manifest and no pickle.

docs/saved-fits.md describes what it holds.
"""

from __future__ import annotations

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from minibugs import __version__
from minibugs.errors import DataError
from minibugs.results.files import PathLike, replacing

FORMAT, VERSION = "minibugs fit", 1


def is_fit_file(path: PathLike) -> bool:
    """Rather than the text of a model."""
    return str(path).endswith(".npz") or zipfile.is_zipfile(path)


def _checksum(manifest: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> int:
    """The archive checks each entry. This tells whether the entries were written together."""
    shapes = {name: [array.dtype.str, array.shape] for name, array in sorted(arrays.items())}
    checksum = zlib.crc32(json.dumps([manifest, shapes]).encode())
    for name in shapes:
        checksum = zlib.crc32(np.ravel(arrays[name]).data, checksum)
    return checksum


def write_fit_file(
    path: PathLike, manifest: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    header = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    header |= json.loads(json.dumps(manifest))
    text = json.dumps({**header, "checksum": _checksum(header, arrays)}).encode()
    contents: dict[str, Any] = {"manifest": np.frombuffer(text, np.uint8), **arrays}
    with replacing([path]) as (temporary,), temporary.open("wb") as file:
        np.savez(file, **contents)


@contextmanager
def reading_fit_file(path: PathLike) -> Iterator[tuple[dict[str, Any], Mapping[str, np.ndarray]]]:
    """Gives the manifest and the arrays. Whatever fails within it says that the file is damaged."""
    hint = "give a file that --save-fit wrote"
    try:
        with open(path, "rb") as file:
            is_archive = zipfile.is_zipfile(file)
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}", hint=hint) from None
    try:
        with open(path, "rb") as file:
            arrays = dict(np.load(file, allow_pickle=False)) if is_archive else {}
        manifest = json.loads(arrays.pop("manifest").tobytes()) if "manifest" in arrays else {}
        if manifest.get("format") != FORMAT:
            raise DataError(f"{path} is not a saved fit, or only part of one", hint=hint)
        if manifest["version"] > VERSION:
            raise DataError(
                f"{path} was saved by minibugs {manifest['written_by']}, in a later format",
                hint="upgrade minibugs",
            )
        if manifest.pop("checksum") != _checksum(manifest, arrays):
            raise ValueError("it was changed after it was saved")
        yield manifest, arrays
    except _DAMAGE as error:
        reason = (
            f"it lacks {error}" if isinstance(error, KeyError) else str(error) or "it ends early"
        )
        raise DataError(
            f"the saved fit {path} is damaged: {reason}", hint="fit the model again"
        ) from None


_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    OSError,
    EOFError,
    MemoryError,
    RuntimeError,
    LookupError,
    AttributeError,
    TypeError,
    ValueError,
)
