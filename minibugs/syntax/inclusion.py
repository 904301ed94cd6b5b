"""Adds to a program the definitions in the files that it includes. No code is run."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from minibugs.errors import ModelError, Source
from minibugs.syntax.parser import parse
from minibugs.syntax.tree import FileReference, Program
from minibugs.text import read_source

MAX_FILES = 100
"""So that files which include each other many times over are refused quickly."""
_EMPTY_MODEL = "\n;{}"
"""An included file is parsed as the header of a model that has nothing in it."""


def with_inclusions(program: Program, stored: Mapping[str, Source] | None = None) -> Program:
    """The files are read from beside the model or, for a saved fit, from those `stored` in it.

    A file counts once, however often it is included.
    """
    files: dict[str, Source] = {}
    definitions, marks = program.definitions, set(program.marks)
    pending = [("", reference) for reference in program.inclusions]
    for folder, reference in pending:
        path = posixpath.normpath(posixpath.join(folder, reference.path.replace("\\", "/")))
        if path in files:
            continue
        if len(files) == MAX_FILES:
            raise ModelError(f"a model can include at most {MAX_FILES} files", reference.span)
        files[path] = _beside(program, path, reference) if stored is None else stored[path]
        library = _library(files[path], reference)
        definitions += library.definitions
        marks |= library.marks
        pending += [(posixpath.dirname(path), each) for each in library.inclusions]
    return replace(program, definitions=definitions, marks=marks, included=tuple(files.items()))


def _beside(program: Program, path: str, reference: FileReference) -> Source:
    file = Path(program.source.name).parent / path
    if not os.path.isfile(file):
        hint = "an included file is looked for beside the file that names it"
        raise ModelError(f"there is no file {file}", reference.span, hint)
    return read_source(file, ModelError)


def _library(source: Source, reference: FileReference) -> Program:
    library = parse(Source(source.name, source.text + _EMPTY_MODEL))
    header = library.data_relations, library.constants, library.declarations, library.data_files
    if library.appendix <= len(source.text) or any(header) or library.inits_files:
        raise ModelError(
            f"{source.name} holds more than definitions",
            reference.span,
            "an included file has only functions, distributions and other includes",
        )
    return library
