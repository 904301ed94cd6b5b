"""Draws the pictures of the docs, by the commands of the gallery: python docs/draw_pictures.py."""

from __future__ import annotations

import re
import shlex
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from minibugs import copy_examples
from minibugs.cli import main

DOCS = Path(__file__).resolve().parent
WIDTH, COLOURS = 700, 48
"""Enough for a page, in files of about 10 kB."""


def draw(command: str) -> None:
    arguments = shlex.split(command)
    if main(arguments):
        raise SystemExit(f"minibugs {command} failed")
    name = arguments[arguments.index("--plot") + 1]
    with Image.open(name) as picture:
        picture.thumbnail((WIDTH, 2 * WIDTH), Image.Resampling.LANCZOS)
        small = picture.convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE)
        small.save(DOCS / "pictures" / name, optimize=True)


if __name__ == "__main__":
    commands = re.findall(r"(?m)^\$ minibugs (.*)", (DOCS / "gallery.md").read_text("utf-8"))
    with TemporaryDirectory() as folder, chdir(copy_examples(folder).folder):
        for command in ["run pin.bug --draws 20000 --seed 1 --plot pin.png", *commands]:
            draw(command)
