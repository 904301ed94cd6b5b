"""Finds probabilities in a Bayes net, with credible intervals if its tables were learned.

examples:
  minibugs query burglary.bif --target Burglary --given Call=Yes
  minibugs query learned.bif --given Call=Yes --given Radio=No --format json
"""

from __future__ import annotations

import argparse

from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, show
from minibugs.errors import UsageError


def _finding(text: str) -> tuple[str, str]:
    name, _, state = map(str.strip, text.partition("="))
    if not name or not state:
        raise argparse.ArgumentTypeError(f"write it as NAME=STATE, not {text!r}")
    return name, state


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", metavar="NETWORK", help="a BIF file")
    parser.add_argument(
        "--target",
        metavar="NAME",
        action="append",
        help="may be repeated (default: every variable that is not given)",
    )
    parser.add_argument(
        "--given",
        metavar="NAME=STATE",
        type=_finding,
        action="append",
        default=[],
        help="what is known; may be repeated",
    )
    shared.add_seed(parser)
    shared.add_format(parser, ("table", "json", "csv"))


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.networks import query

    given: dict[str, str] = {}
    for name, state in options.given:
        if given.setdefault(name, state) != state:
            raise UsageError(f"{name} is given as both {given[name]} and {state}")
    show(query(options.network, options.target, given, seed=options.seed), options.format)
    return Status.DONE
