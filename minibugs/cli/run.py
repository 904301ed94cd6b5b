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

from minibugs.cli import options as shared
from minibugs.cli import outputs
from minibugs.cli.terminal import progress_bar


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    question = shared.add_questions(parser)
    question.add_argument("--prior", action="store_true", help="ignore the observations")
    question.add_argument(
        "--method", choices=["auto", "exact", "gibbs", "slice"], help="default: auto"
    )
    sampling = shared.add_sampling(parser)
    shared.add_plan(sampling)
    outputs.add_outputs(parser, save_fit="keep the model, data, draws and chains, for resume")


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.options import checked

    names = "monitor", "prob", "prior", "method", "plan", "save_fit"
    chosen = shared.given(options, *shared.SAMPLING, *names) | shared.criteria_options(options)
    paths = outputs.paths(options, checked(chosen).settings.chains)  # type: ignore[arg-type]
    model = shared.model_of(options)
    shared.require_outputs(options, model, paths)
    keeps_unknowns = outputs.keeps_unknowns(options)
    with progress_bar() as progress:
        result = model.run(**chosen, log_likelihood=keeps_unknowns, progress=progress)
        if set(paths) - {options.save_fit} or options.plot:
            result.with_draws()  # an exact run has made none yet
    return outputs.finish(result, options, is_fixed=options.draws is not None)
