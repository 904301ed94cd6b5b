"""Copies the example models out of the package."""

from __future__ import annotations

import filecmp
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from minibugs.bundled_files import bundled
from minibugs.errors import UsageError
from minibugs.results.files import PathLike, replacing
from minibugs.results.text import Report, wrapped


@dataclass(repr=False)
class Examples(Report):
    """What copying the examples into a folder did."""

    folder: Path
    copied: list[str]
    changed: list[str]
    """The files that were there with other contents, and so were left as they are."""

    def __post_init__(self) -> None:
        self.notes = [f"{name} differs from the example, and was kept" for name in self.changed]

    def to_dict(self) -> dict[str, Any]:
        return {"folder": str(self.folder), "copied": self.copied, "changed": self.changed}

    def __str__(self) -> str:
        if not self.copied:
            return f"The examples are already in {self.folder}"
        return f"Copied into {self.folder}:\n" + wrapped("  ".join(self.copied), "  ", "")


def copy_examples(folder: PathLike = ".") -> Examples:
    """Makes the folder if need be, and replaces no file."""
    source, target = bundled("models"), Path(folder)
    names = sorted(str(path.relative_to(source)) for path in source.rglob("*") if path.is_file())
    absent = [name for name in names if not os.path.lexists(target / name)]
    same = filecmp.cmpfiles(source, target, names, shallow=False)[0]
    try:
        for name in absent:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
    except OSError as cause:
        raise UsageError(f"cannot make the folder {target}: {cause.strerror}") from None
    with replacing([target / name for name in absent]) as paths:
        for name, path in zip(absent, paths, strict=True):
            shutil.copyfile(source / name, path)
    return Examples(target, absent, sorted({*names} - {*absent, *same}))
