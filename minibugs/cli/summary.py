"""Summarises a fit that run --save-fit wrote, with new monitors or statements and no new run.

examples:
  minibugs summary clinics.npz --monitor "exp(mu)" --prob "effect[1] > effect[2]"
  minibugs summary clinics.npz --loo --check "max(recovered)" --sensitivity
  minibugs summary clinics.npz --hdi 0.9 --format latex
  minibugs summary clinics.npz --monitor effect --plot forest.pdf --reference 0
"""

from __future__ import annotations

import argparse

from minibugs.cli import options as shared
from minibugs.cli import outputs


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fit", metavar="FILE", help="a fit that --save-fit wrote")
    shared.add_questions(parser)
    outputs.add_outputs(parser, save_fit="save the fit, with these monitors")


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.resuming import load

    outputs.require_beside_fit(options)
    result = load(options.fit).summarise(
        options.monitor, prob=options.prob, **shared.criteria_options(options)
    )
    if options.save_fit is not None:
        result.save(options.save_fit)
    return outputs.finish(result, options, result.is_of_fixed_length)
