"""Gives marginal likelihoods and the Bayes factor, where they are exact.

examples:
  minibugs evidence pin.bug fair.bug --data pin.dat
"""

from __future__ import annotations

import argparse

from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, show


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser, count="+")
    shared.add_format(parser)


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.evidence import evidence

    show(evidence(*(shared.model_of(options, path) for path in options.model)), options.format)
    return Status.DONE
