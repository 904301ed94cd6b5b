"""Learns the tables of a Bayes net from cases, with their uncertainty.

examples:
  minibugs learn burglary.bif --data burglary.tsv
  minibugs learn "[Rain][Wet|Rain]" --data days.csv --output learned.bif
  minibugs learn learned.bif --data more.csv --format json
"""

from __future__ import annotations

import argparse

from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, progress_bar, show, tell, warn


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "network", metavar="NETWORK", help='a BIF file, or a structure such as "[A][B][C|A:B]"'
    )
    cases = parser.add_argument_group("cases")
    cases.add_argument(
        "--data",
        metavar="CASES",
        action="append",
        required=True,
        help="a table with a column for each variable; may be repeated",
    )
    cases.add_argument("--count", metavar="COLUMN", help="says how many cases each row stands for")
    cases.add_argument(
        "--levels",
        metavar="NAME=A,B,C",
        type=shared.levels_of,
        action="append",
        help="the states of a variable in a structure (default: those in the cases)",
    )
    prior = parser.add_argument_group(
        "prior", "By default the network's stored experience, or else 1 for each state."
    ).add_mutually_exclusive_group()
    prior.add_argument(
        "--experience",
        metavar="N",
        type=float,
        help="spread N cases over the probabilities of each row",
    )
    prior.add_argument("--bdeu", metavar="N", type=float, help="spread N evenly over each table")
    sampling = parser.add_argument_group("sampling, if the cases have gaps")
    for option in ("--chains", "--burnin", "--draws", "--thin"):
        sampling.add_argument(option, metavar="N", type=int, help="as for run")
    sampling.add_argument("--max-time", metavar="SECONDS", type=float, help="as for run")
    shared.add_plan(sampling)
    shared.add_seed(sampling)
    output = parser.add_argument_group("output")
    shared.add_format(output, ("table", "json", "csv"))
    output.add_argument("--output", metavar="FILE", help="write the learned network as BIF")
    output.add_argument("--emit-bug", metavar="FILE", help="write the equivalent BUGS model")
    output.add_argument(
        "--truth", metavar="NETWORK", help="report the Kullback-Leibler divergence from it"
    )


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.networks import learn
    from minibugs.results.files import require_writable

    outputs = [path for path in (options.output, options.emit_bug) if path is not None]
    require_writable(outputs, [options.network, *options.data, options.truth or options.network])
    sampling = ("chains", "burnin", "draws", "thin", "max_time", "plan", "seed")
    chosen = shared.given(options, "experience", "bdeu", "count", "truth", *sampling)
    chosen["levels"] = dict(options.levels or ())
    with progress_bar() as progress:
        learned = learn(options.network, options.data, **chosen, progress=progress)
    show(learned, options.format)
    for path, write in ((options.output, learned.save), (options.emit_bug, learned.save_model)):
        for note in [] if path is None else write(path):
            tell("note", note)
    warn(learned.problems)
    if learned.run and learned.run.interrupted:
        tell("note", "interrupted; the results are from the draws so far")
        return Status.INTERRUPTED
    doubted = learned.swappable or (learned.problems and options.draws is None)
    return Status.NOT_TRUSTED if doubted else Status.DONE
