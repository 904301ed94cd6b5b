"""Installs the R package minibugs, which calls this Python. It needs no compiler and no JAGS.

examples:
  minibugs install-r
  minibugs install-r --as-rjags --library ~/R/minibugs
"""

from __future__ import annotations

import argparse
import json
from itertools import takewhile
from pathlib import Path

from minibugs.cli.terminal import Status, tell


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--library", metavar="DIR", type=Path, help="default: where R installs packages"
    )
    parser.add_argument(
        "--as-rjags",
        action="store_true",
        help="also install a stand-in named rjags, so that what is built on rjags uses minibugs",
    )


def execute(options: argparse.Namespace) -> int:
    from minibugs.r.installing import has_real_rjags, install

    library, searched = install(options.library, options.as_rjags)
    quoted = json.dumps(library.as_posix(), ensure_ascii=False)  # R reads the same escapes
    print(f"Installed the R package minibugs in {library}")
    if options.as_rjags:
        print("Installed the stand-in for rjags there too. To remove it, in R:")
        print(f'  remove.packages("rjags", lib = {quoted})')
    earlier = takewhile(lambda each: each != library, searched)
    if library not in searched or (options.as_rjags and any(map(has_real_rjags, earlier))):
        tell("note", f"R looks elsewhere first, so begin with .libPaths(c({quoted}, .libPaths()))")
    return Status.DONE
