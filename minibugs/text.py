"""Files to text, for models, data and every other input."""

from __future__ import annotations

import os
from pathlib import Path

from charset_normalizer import from_bytes

from minibugs.errors import DataError, MinibugsError, Source


def read_source(path: Path, error: type[MinibugsError] = DataError) -> Source:
    """Read a UTF-8, UTF-16 or Windows-1252 text file, or raise `error`."""
    if os.path.isdir(path):
        raise error(f"{path} is a folder, not a file")
    try:
        content = path.read_bytes()
    except (OSError, ValueError) as cause:
        raise error(f"cannot read {path}: {getattr(cause, 'strerror', cause)}") from None
    return source_from_bytes(str(path), content, error)


def source_from_bytes(name: str, content: bytes, error: type[MinibugsError] = DataError) -> Source:
    # A sample of one character leaves the library's statistics nothing to judge, so that the
    # result is the first of these encodings in which the whole file is valid.
    decoded = from_bytes(
        content,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=float("inf"),
        preemptive_behaviour=False,
    ).best()
    if decoded is None or "\0" in str(decoded):
        raise error(
            f"{name} is not a text file in UTF-8, UTF-16 or Windows-1252",
            hint="save a workbook as CSV, a WinBUGS .odc document as plain text, "
            "and R objects with dump()",
        )
    return source_from_text(name, str(decoded))


def source_from_text(name: str, text: str) -> Source:
    """A source with no byte-order mark and with bare line feeds."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return Source(name, text.removeprefix("\ufeff"))
