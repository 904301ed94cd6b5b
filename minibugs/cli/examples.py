"""Copies the example models and their data into a folder. No file is replaced.

examples:
  minibugs examples
  minibugs examples course/week1
"""

from __future__ import annotations

import argparse

from minibugs.cli.terminal import Status, show


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", nargs="?", default=".", help="default: the current folder"
    )


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.examples import copy_examples

    show(copy_examples(options.folder), "table")
    return Status.DONE
