"""Finds maximum likelihood estimates, with standard errors and 95% confidence intervals.

examples:
  minibugs mle pin.bug --data pin.dat
  minibugs mle regression.bug --data regression.csv --map
"""

from __future__ import annotations

import argparse

from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, show, warn


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    parser.add_argument(
        "--map", action="store_true", help="include the priors, for the posterior mode"
    )
    parser.add_argument(
        "--parameter",
        metavar="NAME",
        action="append",
        help="estimate this array, though it looks latent",
    )
    parser.add_argument("--inits", metavar="FILE", action="append", help="a start for the search")
    shared.add_seed(parser)
    shared.add_format(parser, ("table", "json", "csv"))


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.estimation import mle

    result = mle(
        shared.model_of(options), **shared.given(options, "map", "parameter", "inits", "seed")
    )
    show(result, options.format)
    warn(result.problems)
    return Status.DONE if result.converged else Status.NOT_TRUSTED
