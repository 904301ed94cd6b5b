"""Draws data sets from a model, fits each, and tests that the true values' ranks are uniform.

examples:
  minibugs calibrate clinics.bug --data clinics.csv
  minibugs calibrate clinics.bug --data clinics.csv --count 5000 --scheduler tcp://head:8786
"""

from __future__ import annotations

import argparse
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from minibugs.cli import options as shared
from minibugs.cli.terminal import Status, show
from minibugs.errors import UsageError
from minibugs.extras import require_extra


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    parser.add_argument(
        "--count", metavar="N", type=int, help="the number of data sets (default: 200)"
    )
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="a Dask scheduler (default: this machine's cores)"
    )
    parser.add_argument("--method", choices=["gibbs", "slice"], help="default: gibbs")
    shared.add_monitor(parser)
    shared.add_plan(shared.add_sampling(parser))
    shared.add_format(parser)


def _cluster(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    require_extra("dask", "--scheduler")
    from distributed import Client

    try:
        client: AbstractContextManager[Any] = Client(address, timeout=10)
    except (OSError, ValueError) as cause:
        raise UsageError(f"cannot reach a Dask scheduler at {address}: {cause}") from None
    return client


def execute(options: argparse.Namespace) -> int:
    from minibugs.api.calibrating import calibrate

    model = shared.model_of(options)
    chosen = shared.given(options, *shared.SAMPLING, "count", "method", "monitor", "plan")
    with _cluster(options.scheduler) as client:
        result = calibrate(model, executor=client, **chosen)
    show(result, options.format)
    return Status.DONE if result.is_calibrated else Status.NOT_TRUSTED
