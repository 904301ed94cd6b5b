"""Sets the exact, Gibbs and slice posteriors side by side, and says if they agree.

examples:
  minibugs compare pin.bug --data pin.dat
  minibugs compare pin.bug --plot pin.png
"""

from __future__ import annotations

import argparse

from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, progress_bar, showing, tell


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_monitor(parser)
    shared.add_sampling(parser)
    shared.add_format(parser, ("table", "json", "csv"))
    shared.add_plot(parser, "both samplers' draws over any exact curve")


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.comparing import compare

    model = shared.model_of(options)
    shared.require_outputs(options, model)
    with progress_bar() as progress:
        result = compare(
            model, **shared.given(options, *shared.SAMPLING, "monitor"), progress=progress
        )
    with showing(result, options.format):
        for problem in result.problems:
            tell("warning", problem)
        if options.plot is not None:
            result.plot(options.plot)
    unconverged = result.problems and options.draws is None
    return Status.NOT_TRUSTED if unconverged or not result.agrees else Status.DONE
