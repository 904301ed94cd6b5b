"""Shows the working for what is exact, and why and how the rest is sampled.

examples:
  minibugs explain pin.bug --data pin.dat
  minibugs explain pin.bug --steps
"""

from __future__ import annotations

import argparse

from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, show


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    parser.add_argument(
        "--steps",
        action="store_true",
        help="the posterior mean, experience and MLE after each observation",
    )
    shared.add_plan(parser)
    shared.add_format(parser)


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.explaining import explain

    model = shared.model_of(options)
    show(explain(model, **shared.given(options, "steps", "plan")), options.format)
    return Status.DONE
