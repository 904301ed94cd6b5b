"""What `run` and `resume` do with a result: show it, write its files, and give a status."""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, showing, tell, warn
from minibugs.errors import MinibugsError, UsageError
from minibugs.extras import require_extra

if TYPE_CHECKING:
    from minibugs.api.estimates import Estimates
    from minibugs.api.result import Result
    from minibugs.results.posterior import Posterior


_PLOT_KINDS = ["trace", "density", "rank", "forest", "pairs", "ribbon"]
_PLOT_OPTIONS = ("plot_kind", "against", "observed", "reference")


def add_table_and_plot(
    parser: argparse.ArgumentParser, kinds: list[str], default: str
) -> argparse._ArgumentGroup:
    """`kinds` are those of plots that only this command has."""
    output = parser.add_argument_group("output")
    shared.add_format(output, shared.TABLE_FORMATS)
    output.add_argument("--quantiles", metavar="P,P", type=_numbers, help="default: 0.025,0.975")
    output.add_argument(
        "--hdi", metavar="P", type=float, help="the narrowest interval of this probability"
    )
    shared.add_plot(output, "the monitored quantities")
    output.add_argument("--plot-kind", choices=[*kinds, *_PLOT_KINDS], help=f"default: {default}")
    output.add_argument("--against", metavar="COLUMN", help="the data on the axis of a ribbon")
    output.add_argument("--observed", metavar="DATA", help='the points on a ribbon, as in "r / n"')
    output.add_argument("--reference", metavar="X", type=float, help="a line across a forest")
    output.add_argument("--output", metavar="FILE", help="write the draws, as .nc (NetCDF) or .csv")
    return output


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"write it as 0.05,0.5,0.95, not {text!r}") from None


def add_outputs(parser: argparse.ArgumentParser, save_fit: str) -> None:
    """`save_fit` is the help for that option."""
    checks = parser.add_argument_group("checks")
    checks.add_argument(
        "--check",
        metavar="STATISTIC",
        nargs="?",
        const="",
        action="append",
        help='the predictive p-value of a statistic such as "max(y)", or of the usual ones',
    )
    checks.add_argument("--sensitivity", action="store_true", help="name what leans on the priors")
    output = add_table_and_plot(
        parser, ["posterior", "check"], "posterior, with its prior and likelihood"
    )
    output.add_argument(
        "--report", metavar="FILE", help="write an HTML page of the results, plots and model"
    )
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


def keeps_unknowns(options: argparse.Namespace) -> bool | None:
    """Whether the outputs need all of them. None asks for them if they are few."""
    if (
        options.log_likelihood
        or options.check
        or options.sensitivity
        or options.plot_kind == "check"
    ):
        return True
    return None if options.save_fit or options.report else False


def require_table_and_plot(options: argparse.Namespace) -> None:
    """Refuses, before the work, what could not be shown or written after it."""
    from minibugs.results.intervals import Intervals

    Intervals.of(options.quantiles, options.hdi)
    for name in shared.given(options, *_PLOT_OPTIONS) if options.plot is None else ():
        raise UsageError(f"{shared.flag(name)} needs --plot, to name the file")
    if options.plot is not None:
        from minibugs.results.plots.canvas import picture_format
        from minibugs.results.plots.figures import kind_for

        picture_format(options.plot)
        kind_for(options.plot_kind, options.against or options.observed, options.reference)
    if options.output is not None:
        from minibugs.results.exports import draws_format

        draws_format(options.output)


def paths(options: argparse.Namespace, chains: int) -> list[Any]:
    """The files to write besides the plot, once it is known that their writers are at hand."""
    from minibugs.results.coda import coda_paths
    from minibugs.results.state import state_paths

    require_table_and_plot(options)
    if options.log_likelihood and options.output is None:
        raise UsageError("--log-likelihood needs --output, to name the file")
    if options.report is not None:
        require_extra("plot", "the report")
    return [
        *shared.given(options, "output", "report", "save_fit").values(),
        *(coda_paths(options.coda, chains) if options.coda is not None else ()),
        *(state_paths(options.save_state, chains) if options.save_state is not None else ()),
    ]


def require_beside_fit(options: argparse.Namespace) -> None:
    """For a command that reads a saved fit, which only --save-fit may replace."""
    from minibugs.results.files import require_writable

    outputs = [*paths(options, chains=1), *shared.given(options, "plot").values()]
    require_writable(outputs)
    require_writable([path for path in outputs if path != options.save_fit], [options.fit])


def finish(result: Result, options: argparse.Namespace, is_fixed: bool) -> int:
    """A run of fixed length ends well whether or not it has converged."""
    shown, failure = result.table(options.quantiles, options.hdi), None
    try:
        shown = _with_checks(result, shown, options) if result.has_draws else shown
    except MinibugsError as error:  # the fit is worth showing all the same
        failure = error
    with showing(shown, options.format):
        warn(shown.warnings)
        if result.has_draws:
            _write(result, shown, options)
    if failure:
        raise failure
    if result.interrupted:
        so_far = "; the results are from the draws so far" if result.has_draws else ""
        tell("note", f"interrupted{so_far}")
        return Status.INTERRUPTED
    is_unfinished = not is_fixed or result.ran_out_of_time
    return Status.NOT_TRUSTED if result.problems and is_unfinished else Status.DONE


def _with_checks(result: Result, shown: Posterior, options: argparse.Namespace) -> Posterior:
    if options.check or options.plot_kind == "check":
        statistics = [text for text in options.check or () if text]
        shown = replace(shown, checks=result.predictive_check(statistics))
    return replace(shown, sensitivity=result.prior_sensitivity()) if options.sensitivity else shown


def _write(result: Result, shown: Posterior, options: argparse.Namespace) -> None:
    """The draws go first, since they are what a second Ctrl-C would cost most to lose."""
    if options.save_state is not None:
        result.save_state(options.save_state)
    if options.output is not None:
        result.write_draws(options.output, log_likelihood=options.log_likelihood)
    if options.coda is not None:
        result.write_coda(options.coda)
    if options.plot_kind != "check":
        write_plot(result, options)
    elif shown.checks:
        shown.checks.plot(options.plot)
    if options.report is not None:
        result.write_report(options.report, shown)


def write_plot(estimates: Estimates, options: argparse.Namespace) -> None:
    if options.plot is not None:
        estimates.plot(
            options.plot, kind=options.plot_kind, **shared.given(options, *_PLOT_OPTIONS[1:])
        )
