"""Gives marginal likelihoods and the Bayes factor: exact, or estimated with their errors.

examples:
  minibugs evidence pin.bug fair.bug --data pin.dat
  minibugs evidence full.npz null.npz --seed 1
"""

from __future__ import annotations

import argparse

from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, progress_bar, show, warn


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser, count="+")
    parser.add_argument(
        "--method",
        choices=["auto", "bridge", "tempering"],
        help="default: exact if it can be, or else by bridge sampling",
    )
    parser.add_argument("--max-time", metavar="SECONDS", type=float, help="for each model")
    shared.add_seed(parser)
    shared.add_format(parser, ("table", "json", "markdown", "latex"))


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.evidence import evidence

    chosen = shared.given(options, "method", "max_time", "seed")
    with progress_bar() as progress:
        found = evidence(*shared.models_or_fits(options), **chosen, progress=progress)
    show(found, options.format)
    warn(found.problems)
    return Status.NOT_TRUSTED if found.problems else Status.DONE
