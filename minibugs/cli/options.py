"""The options that several commands share."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from minibugs.errors import UsageError

if TYPE_CHECKING:
    from minibugs.api.model import Model


def levels_of(text: str) -> tuple[str, list[str]]:
    name, _, labels = text.partition("=")
    if not name or not labels:
        raise argparse.ArgumentTypeError(f"write it as name=a,b,c, not {text!r}")
    return name.strip(), [label.strip() for label in labels.split(",")]


def add_model(parser: argparse.ArgumentParser, count: str | None = None) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        type=Path,
        nargs=count,
        help="a BUGS or JAGS model file" + (", or a saved fit" if count else ""),
    )
    group = parser.add_argument_group("data")
    group.add_argument(
        "--data",
        metavar="FILE",
        action="append",
        help="may be repeated; the format is read from the contents",
    )
    group.add_argument(
        "--levels",
        metavar="NAME=A,B,C",
        type=levels_of,
        action="append",
        help="the order in which a variable's labels are coded",
    )
    group.add_argument(
        "--dialect",
        choices=["bugs", "jags", "nimble"],
        help="settles what the dialects read differently",
    )
    group.add_argument(
        "--array-order", choices=["row", "column"], help="how the data files fill their arrays"
    )


def add_sampling(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("sampling")
    group.add_argument(
        "--inits", metavar="FILE", action="append", help="initial values, for the chains in turn"
    )
    group.add_argument("--chains", metavar="N", type=int, help="default: 4")
    group.add_argument(
        "--burnin", metavar="N", type=int, help="sweeps of each chain that adapt and are discarded"
    )
    group.add_argument(
        "--draws",
        metavar="N",
        type=int,
        help="sweeps of each chain after that "
        "(default: until R-hat is below 1.01 and the ESS is 1,000)",
    )
    group.add_argument("--thin", metavar="N", type=int, help="keep one sweep in N")
    group.add_argument(
        "--max-time",
        metavar="SECONDS",
        type=float,
        help="bounds the whole run (default: 600, or no limit with --draws)",
    )
    add_seed(group)
    return group


def add_plan(parser: argparse._ActionsContainer) -> None:
    plans = ["auto", "conjugate", "gradient", "guarded", "centred", "careful", "tempered"]
    parser.add_argument("--plan", choices=plans, help="overrides the choice of updates")


def add_seed(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--seed", metavar="N", type=int, help="the same seed gives the same output")


def add_monitor(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--monitor",
        metavar="NAME",
        action="append",
        help="a node, as in theta[1:3] or a[Cook], or an expression, as in exp(b); may be repeated",
    )


def add_questions(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("what to find")
    add_monitor(group)
    group.add_argument(
        "--prob", metavar="STATEMENT", action="append", help='its probability, as in "p[1] > p[2]"'
    )
    group.add_argument(
        "--dic", "--waic", "--loo", action="store_true", help="add LOO, WAIC and DIC"
    )
    add_unit(group, refits=0)
    return group


def add_unit(parser: argparse._ActionsContainer, refits: int) -> None:
    parser.add_argument(
        "--unit",
        choices=["auto", "group", "conditional"],
        help="what LOO and WAIC predict: by default an observation, or a small group that shares a "
        "latent state; a group of any size; or an observation given all latent states",
    )
    parser.add_argument(
        "--refits",
        metavar="N",
        type=int,
        help=f"make LOO exact by refitting, if N units or fewer need it (default: {refits})",
    )


def criteria_options(options: argparse.Namespace) -> dict[str, Any]:
    """To ask how the criteria are found is to ask for them."""
    chosen = given(options, "unit", "refits")
    return {**chosen, "dic": True} if chosen or options.dic else {}


def add_format(
    parser: argparse._ActionsContainer, forms: Sequence[str] = ("table", "json")
) -> None:
    parser.add_argument("--format", choices=forms, default=forms[0], help=f"default: {forms[0]}")


def add_plot(parser: argparse._ActionsContainer, what: str) -> None:
    parser.add_argument("--plot", metavar="FILE", help=f"draw {what}, as .png, .svg or .pdf")


def flag(name: str) -> str:
    """An option as the user writes it."""
    return f"--{name.replace('_', '-')}"


def given(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of the options that the user set."""
    return {name: value for name in names if (value := getattr(options, name)) is not None}


TABLE_FORMATS = ("table", "json", "csv", "markdown", "latex")
SAMPLING = ("inits", "chains", "burnin", "draws", "thin", "max_time", "seed")


def model_of(options: argparse.Namespace, path: Path | None = None) -> Model:
    from minibugs.api.model import Model

    if Path(path := path or options.model).suffix == ".npz":
        hint = "summary, predict and resume take those"
        raise UsageError(f"{path} is not a model but a saved fit", hint=hint)
    reading = given(options, "dialect", "array_order")
    return Model(path, options.data, levels=dict(options.levels or ()), **reading)


def models_or_fits(options: argparse.Namespace) -> list[Model | Path]:
    from minibugs.results.fit_file import is_fit_file

    if all(map(is_fit_file, options.model)):
        for name in given(options, "data", "levels", "dialect", "array_order"):
            raise UsageError(f"{flag(name)} is for models, and a saved fit keeps its own")
    return [path if is_fit_file(path) else model_of(options, path) for path in options.model]


def require_outputs(options: argparse.Namespace, model: Model, outputs: Sequence[Any] = ()) -> None:
    """Refuses, before the work, outputs or a plot that cannot be written or that are inputs."""
    from minibugs.results.files import require_writable

    if (plot := getattr(options, "plot", None)) is not None:
        from minibugs.results.plots.canvas import picture_format

        picture_format(plot)
    folder, program = Path(model.program.source.name).parent, model.program
    named = [folder / file.path for file in (*program.data_files, *program.inits_files)]
    inputs: list[Any] = [
        program.source.name,
        *(source.name for _, source in program.included),
        *named,
        *(options.data or ()),
        *(getattr(options, "inits", None) or ()),
    ]
    require_writable([output for output in (*outputs, plot) if output is not None], inputs)
