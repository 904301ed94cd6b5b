"""Summarises the posterior: exact where that is proven, and sampled elsewhere.

examples:
  minibugs run pin.bug --data pin.dat
  minibugs run pin.bug --prob "0.3 < theta < 0.4"
  minibugs run schools.bug --data schools.csv --monitor mu --seed 1 --coda out/
"""

from __future__ import annotations

import argparse

from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, progress_bar, show, tell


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
    from minibugs.results.coda import coda_paths
    from minibugs.results.result import state_paths

    chosen = shared.given(
        options, *shared.SAMPLING, "monitor", "prob", "prior", "dic", "method", "plan"
    )
    chains = settings_of(chosen).chains  # type: ignore[arg-type]
    model = shared.model_of(options)
    outputs = [
        *(coda_paths(options.coda, chains) if options.coda is not None else ()),
        *(state_paths(options.save_state, chains) if options.save_state is not None else ()),
    ]
    shared.require_outputs(options, model, outputs)
    with progress_bar() as progress:
        result = model.run(**chosen, log_likelihood=False, progress=progress)
    show(result, options.format)
    if result.has_draws:
        if options.coda is not None:
            result.write_coda(options.coda)
        if options.save_state is not None:
            result.save_state(options.save_state)
    for problem in result.problems:
        tell("warning", problem)
    if result.interrupted:
        tell("note", "interrupted; the results are from the draws so far")
        return Status.INTERRUPTED
    return Status.NOT_TRUSTED if result.problems and options.draws is None else Status.DONE
