"""Summarises the posterior: exact where that is proven, and sampled elsewhere.

examples:
  minibugs run pin.bug --data pin.dat
  minibugs run pin.bug --prob "0.3 < theta < 0.4"
  minibugs run pin.bug --plot pin.png
  minibugs run clinics.bug --data clinics.csv --monitor mu --seed 1 --coda out
  minibugs run clinics.bug --data clinics.csv --report clinics.html
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, progress_bar, showing, tell
from minibugs.errors import UsageError
from minibugs.extras import require_extra

if TYPE_CHECKING:
    from minibugs.results.result import Result


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    question = parser.add_argument_group("what to find")
    shared.add_monitor(question)
    question.add_argument(
        "--prob", metavar="STATEMENT", action="append", help='its probability, as in "p[1] > p[2]"'
    )
    question.add_argument("--prior", action="store_true", help="ignore the observations")
    question.add_argument("--dic", "--waic", action="store_true", help="add DIC and WAIC")
    question.add_argument(
        "--method", choices=["auto", "exact", "gibbs", "slice"], help="default: auto"
    )
    sampling = shared.add_sampling(parser)
    shared.add_plan(sampling)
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


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.fitting import settings_of

    chosen = shared.given(
        options, *shared.SAMPLING, "monitor", "prob", "prior", "dic", "method", "plan"
    )
    outputs = _outputs(options, settings_of(chosen).chains)  # type: ignore[arg-type]
    model = shared.model_of(options)
    shared.require_outputs(options, model, outputs)
    with progress_bar() as progress:
        result = model.run(**chosen, log_likelihood=options.log_likelihood, progress=progress)
        if outputs or options.plot:
            result.draws_of(result.cells[:0])  # an exact run has made none yet
    with showing(result, options.format):
        for problem in result.problems:
            tell("warning", problem)
        if result.has_draws:
            _write(result, options)
    if result.interrupted:
        tell("note", "interrupted" + "; the results are from the draws so far" * result.has_draws)
        return Status.INTERRUPTED
    return Status.NOT_TRUSTED if result.problems and options.draws is None else Status.DONE


def _outputs(options: argparse.Namespace, chains: int) -> list[object]:
    """The files to write besides the plot, once it is known that their writers are at hand."""
    from minibugs.results.coda import coda_paths
    from minibugs.results.result import state_paths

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
        *shared.given(options, "output", "report").values(),
        *(coda_paths(options.coda, chains) if options.coda is not None else ()),
        *(state_paths(options.save_state, chains) if options.save_state is not None else ()),
    ]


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
