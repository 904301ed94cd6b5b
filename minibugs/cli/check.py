"""Validates a model with its data, and searches for a start, without sampling.

examples:
  minibugs check pin.bug --data pin.dat
"""

from __future__ import annotations

import argparse

from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, show


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    parser.add_argument(
        "--inits", metavar="FILE", action="append", help="initial values to check too"
    )
    shared.add_format(parser)


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.checking import check

    show(check(shared.model_of(options), inits=options.inits), options.format)
    return Status.DONE
