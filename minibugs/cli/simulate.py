"""Draws data sets from a model or a network, in a form that --data reads.

examples:
  minibugs simulate pin.bug --set theta=0.3 --seed 1
  minibugs simulate regression.bug --data regression.csv --count 10 --output set.R
  minibugs simulate burglary.bif --cases 1000 --missing 0.2 --output cases.csv
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, tell
from minibugs.errors import UsageError

_FORMATS = {".json": "json", ".csv": "csv"}


def _setting(text: str) -> tuple[str, list[float]]:
    name, _, numbers = text.partition("=")
    try:
        return name.strip(), [float(number) for number in numbers.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"write it as theta=0.3 or p=0.2,0.8, not {text!r}"
        ) from None


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    model = parser.add_argument_group("for a model")
    model.add_argument(
        "--set",
        metavar="NAME=VALUE",
        type=_setting,
        action="append",
        help="a parameter's value; others come from their priors",
    )
    model.add_argument(
        "--values",
        "--inits",
        metavar="FILE",
        action="append",
        help="parameters' values, in any format of data",
    )
    model.add_argument(
        "--monitor",
        metavar="NAME",
        action="append",
        help="an array to write (default: the observable ones)",
    )
    model.add_argument(
        "--count", metavar="N", type=int, help="write N data sets, to numbered files"
    )
    network = parser.add_argument_group("for a network")
    network.add_argument("--cases", metavar="N", type=int, help="default: 1000")
    network.add_argument(
        "--missing", metavar="FRACTION", type=float, help="leave so many of the cells empty"
    )
    shared.add_seed(parser)
    parser.add_argument(
        "--format",
        choices=["r", "list", "json", "csv"],
        help="default: by the output's ending, or else an R dump",
    )
    parser.add_argument("--output", metavar="FILE", type=Path, help="default: standard output")


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.networks import is_network
    from minibugs.api.problem import require_count
    from minibugs.results.files import replacing, write_pieces

    require_count("--count", options.count, 1, 100_000)
    outputs = [options.output] if options.output else []
    if options.count is not None:
        if not options.output:
            raise UsageError("--count needs --output, to name the files")
        folder, stem, ending = options.output.parent, options.output.stem, options.output.suffix
        outputs = [folder / f"{stem}{k + 1}{ending}" for k in range(options.count)]
    texts = (
        _of_network(options, outputs) if is_network(options.model) else _of_model(options, outputs)
    )
    if not outputs:
        sys.stdout.writelines(texts)
        return Status.DONE
    with replacing(outputs) as paths:
        for path, text in zip(paths, texts, strict=True):
            write_pieces(path, text)
    return Status.DONE


def _refuse(options: argparse.Namespace, what: str, *names: str) -> None:
    for name in shared.given(options, *names):
        raise UsageError(f"{shared.flag(name)} is for {what}, which {options.model} is not")


def _format_of(options: argparse.Namespace) -> str:
    ending = options.output.suffix.lower() if options.output else ""
    return options.format or _FORMATS.get(ending, "r")


def _of_network(options: argparse.Namespace, outputs: list[Path]) -> Iterable[str]:
    from minibugs.api.networks import simulate_cases
    from minibugs.results.files import require_writable

    _refuse(options, "a model", "set", "values", "monitor", "count", "data")
    _refuse(options, "a model", "levels", "dialect", "array_order")
    if options.format in ("r", "list"):
        raise UsageError("the cases of a network are written as csv or json")
    require_writable(outputs, [options.model])
    count = 1000 if options.cases is None else options.cases
    cases = simulate_cases(options.model, count, **shared.given(options, "missing", "seed"))
    return [cases.to_json() if _format_of(options) == "json" else cases.to_csv()]


def _of_model(options: argparse.Namespace, outputs: list[Path]) -> Iterable[str]:
    from minibugs.api.problem import seed_or_random
    from minibugs.api.simulating import simulator

    _refuse(options, "a network", "cases", "missing")
    model, seed = shared.model_of(options), seed_or_random(options.seed)
    options.inits = options.values
    shared.require_outputs(options, model, outputs)
    values = [*(options.values or ()), *([dict(options.set)] if options.set else ())]
    source = simulator(model, None, values, options.monitor, seed)
    for note in source.notes:
        tell("note", note)
    form = _format_of(options)
    return (each.to_text(form) for each in source.draws(options.count or 1, seed))  # type: ignore[arg-type]
