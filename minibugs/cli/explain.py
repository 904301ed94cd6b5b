"""Shows the working for what is exact, and why and how the rest is sampled.

examples:
  minibugs explain pin.bug --data pin.dat
  minibugs explain pin.bug --steps --plot steps.png
"""

from __future__ import annotations

import argparse

from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, showing


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    parser.add_argument(
        "--steps",
        action="store_true",
        help="the posterior mean, experience and MLE after each observation",
    )
    shared.add_plan(parser)
    shared.add_format(parser)
    shared.add_plot(parser, "prior, likelihood and posterior, or else the steps")


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.explaining import explain

    model = shared.model_of(options)
    shared.require_outputs(options, model)
    result = explain(model, **shared.given(options, "steps", "plan"))
    with showing(result, options.format):
        if options.plot is not None:
            result.plot(options.plot)
    return Status.DONE
