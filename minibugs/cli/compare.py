"""Ranks several models by LOO, WAIC and DIC. Given one, checks that its samplers agree.

examples:
  minibugs compare full.bug null.bug --data sites.csv
  minibugs compare full.npz null.npz
  minibugs compare pin.bug --data pin.dat
  minibugs compare pin.bug --plot pin.png
"""

from __future__ import annotations

import argparse

from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, progress_bar, show, showing, warn
from minibugs.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser, count="+")
    shared.add_unit(parser, refits=10)
    shared.add_monitor(parser)
    shared.add_sampling(parser)
    shared.add_format(parser, shared.TABLE_FORMATS)
    shared.add_plot(parser, "both samplers' draws over any exact curve")


def execute(options: argparse.Namespace) -> int:
    is_one = len(options.model) == 1
    for name in shared.given(options, *(("unit", "refits") if is_one else ("plot", "inits"))):
        raise UsageError(f"--{name} is for {'several models' if is_one else 'one model'}")
    return _samplers(options) if is_one else _models(options)


def _models(options: argparse.Namespace) -> int:
    from minibugs.api.ranking import compare_models

    chosen = shared.given(options, *shared.SAMPLING, "monitor", "unit", "refits")
    with progress_bar() as progress:
        result = compare_models(*shared.models_or_fits(options), **chosen, progress=progress)
    show(result, options.format)
    warn((*result.problems, *result.warnings))
    return Status.NOT_TRUSTED if result.problems and options.draws is None else Status.DONE


def _samplers(options: argparse.Namespace) -> int:
    from minibugs.api.comparing import compare
    from minibugs.api.model import Model

    if options.format in ("markdown", "latex"):
        raise UsageError(f"--format {options.format} is for several models")
    (model,) = shared.models_or_fits(options)
    if not isinstance(model, Model):
        hint = f"for its criteria, write: minibugs summary {options.model[0]} --loo"
        raise UsageError("a saved fit needs another to be compared with", hint=hint)
    shared.require_outputs(options, model)
    with progress_bar() as progress:
        result = compare(
            model, **shared.given(options, *shared.SAMPLING, "monitor"), progress=progress
        )
    with showing(result, options.format):
        warn(result.problems)
        if options.plot is not None:
            result.plot(options.plot)
    unconverged = result.problems and options.draws is None
    return Status.NOT_TRUSTED if unconverged or not result.agrees else Status.DONE
