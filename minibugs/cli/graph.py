"""Draws a model's directed graph with its plates, and shades any observed nodes.

examples:
  minibugs graph pin.bug --format mermaid
  minibugs graph clinics.bug --data clinics.csv --output clinics.svg
"""

from __future__ import annotations

import argparse

from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, show, tell_notes


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    parser.add_argument(
        "--format",
        choices=["dot", "mermaid", "svg"],
        help="default: by the output's ending, or else dot",
    )
    parser.add_argument(
        "--output", metavar="FILE", help=".dot, .mmd or, with Graphviz, .svg, .png or .pdf"
    )


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.diagrams import diagram

    model = shared.model_of(options)
    shared.require_outputs(options, model, [options.output])
    result = diagram(model)
    if options.output is None:
        show(result, options.format or "dot")
    else:
        tell_notes(result)
        result.save(options.output, options.format)
    return Status.DONE
