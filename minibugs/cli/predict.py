"""Predicts the outcomes of new rows of data or, with none, replicates the observations.

examples:
  minibugs predict regression.npz --data new.csv
  minibugs predict regression.npz --data new.csv --plot line.png --against load
  minibugs predict regression.npz --prior --output replicates.csv
"""

from __future__ import annotations

import argparse

from minibugs.cli import options as shared
from minibugs.cli import outputs
from minibugs.cli.terminal import Status, showing, warn


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fit", metavar="FILE", help="a fit that --save-fit wrote")
    parser.add_argument(
        "--data",
        metavar="FILE",
        action="append",
        help="the new rows, under the names of the fitted ones",
    )
    parser.add_argument(
        "--monitor",
        metavar="NAME",
        action="append",
        help="an array to predict (default: the outcomes)",
    )
    parser.add_argument("--prior", action="store_true", help="from the prior, not the posterior")
    parser.add_argument(
        "--draws", metavar="N", type=int, help="use about so many of the fit's, at most"
    )
    shared.add_seed(parser)
    outputs.add_table_and_plot(parser, [], "ribbon")


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.resuming import load
    from minibugs.results.files import require_writable

    outputs.require_table_and_plot(options)
    require_writable(
        shared.given(options, "plot", "output").values(), [options.fit, *(options.data or ())]
    )
    result = load(options.fit)
    prediction = result.predict(
        **shared.given(options, "data", "monitor", "prior", "draws", "seed")
    )
    with showing(prediction.table(options.quantiles, options.hdi), options.format):
        warn(prediction.problems)
        if options.output is not None:
            prediction.write_draws(options.output)
        outputs.write_plot(prediction, options)
    return (
        Status.NOT_TRUSTED if prediction.problems and not result.is_of_fixed_length else Status.DONE
    )
