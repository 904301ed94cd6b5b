"""Sets the exact, Gibbs and slice posteriors side by side, and says whether they agree.

examples:
  minibugs compare pin.bug --data pin.dat
"""

from __future__ import annotations

import argparse

from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, progress_bar, show, tell


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_monitor(parser)
    shared.add_sampling(parser)
    shared.add_format(parser, ("table", "json", "csv"))


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.comparing import compare

    model = shared.model_of(options)
    with progress_bar() as progress:
        result = compare(
            model, **shared.given(options, *shared.SAMPLING, "monitor"), progress=progress
        )
    show(result, options.format)
    for problem in result.problems:
        tell("warning", problem)
    unconverged = result.problems and options.draws is None
    return Status.NOT_TRUSTED if unconverged or not result.agrees else Status.DONE
