"""Goes on with a fit that run --save-fit wrote, until it converges or for so many more draws.

examples:
  minibugs resume clinics.npz
  minibugs resume clinics.npz --draws 5000 --coda out
"""

from __future__ import annotations

import argparse

from minibugs.cli import options as shared
from minibugs.cli import outputs
from minibugs.cli.terminal import progress_bar


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fit", metavar="FILE", help="a fit that --save-fit wrote")
    parser.add_argument("--draws", metavar="N", type=int, help="more sweeps of each chain")
    parser.add_argument("--max-time", metavar="SECONDS", type=float, help="as for run")
    outputs.add_outputs(parser, save_fit="save it here, and not in FILE")


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.resuming import resume

    outputs.require_beside_fit(options)
    with progress_bar() as progress:
        chosen = shared.given(options, "draws", "max_time", "save_fit")
        result = resume(options.fit, **chosen, progress=progress)
    return outputs.finish(result, options, is_fixed=options.draws is not None)
