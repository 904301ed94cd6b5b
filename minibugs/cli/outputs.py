"""What `run` and `resume` do with a result: show it, write its files, and give a status."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, showing, tell
from minibugs.errors import UsageError
from minibugs.extras import require_extra

if TYPE_CHECKING:
    from minibugs.api.result import Result


def add_outputs(parser: argparse.ArgumentParser, save_fit: str) -> None:
    """`save_fit` is the help for that option."""
    output = parser.add_argument_group("output")
    shared.add_format(output, ("table", "json", "csv"))
    shared.add_plot(output, "the monitored quantities")
    output.add_argument(
        "--plot-kind",
        choices=["posterior", "trace", "density", "rank", "forest"],
        help="default: posterior, with its prior and likelihood",
    )
    output.add_argument(
        "--report", metavar="FILE", help="write an HTML page of the results, plots and model"
    )
    output.add_argument("--output", metavar="FILE", help="write the draws, as .nc (NetCDF) or .csv")
    output.add_argument(
        "--log-likelihood", action="store_true", help="add each observation's to --output"
    )
    output.add_argument(
        "--coda", metavar="STEM", help="write STEMindex.txt, STEMchain1.txt and so on"
    )
    output.add_argument(
        "--save-state",
        metavar="STEM",
        help="write each chain's last values to STEM1.R and so on, for --inits",
    )
    output.add_argument("--save-fit", metavar="FILE", help=save_fit)


def paths(options: argparse.Namespace, chains: int) -> list[Any]:
    """The files to write besides the plot, once it is known that their writers are at hand."""
    from minibugs.results.coda import coda_paths
    from minibugs.results.state import state_paths

    if options.plot_kind and options.plot is None:
        raise UsageError("--plot-kind needs --plot, to name the file")
    if options.log_likelihood and options.output is None:
        raise UsageError("--log-likelihood needs --output, to name the file")
    if options.report is not None:
        require_extra("plot", "the report")
    if options.output is not None:
        from minibugs.results.exports import draws_format

        draws_format(options.output)
    return [
        *shared.given(options, "output", "report", "save_fit").values(),
        *(coda_paths(options.coda, chains) if options.coda is not None else ()),
        *(state_paths(options.save_state, chains) if options.save_state is not None else ()),
    ]


def finish(result: Result, options: argparse.Namespace) -> int:
    with showing(result, options.format):
        for problem in result.data.warnings:
            tell("warning", problem)
        if result.has_draws:
            _write(result, options)
    if result.interrupted:
        so_far = "; the results are from the draws so far" if result.has_draws else ""
        tell("note", f"interrupted{so_far}")
        return Status.INTERRUPTED
    is_unfinished = options.draws is None or result.ran_out_of_time
    return Status.NOT_TRUSTED if result.problems and is_unfinished else Status.DONE


def _write(result: Result, options: argparse.Namespace) -> None:
    """The draws go first, since they are what a second Ctrl-C would cost most to lose."""
    if options.save_state is not None:
        result.save_state(options.save_state)
    if options.output is not None:
        result.write_draws(options.output, log_likelihood=options.log_likelihood)
    if options.coda is not None:
        result.write_coda(options.coda)
    if options.plot is not None:
        result.plot(options.plot, kind=options.plot_kind or "posterior")
    if options.report is not None:
        result.write_report(options.report)
