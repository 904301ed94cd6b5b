"""The options of a run, which are checked here and nowhere else."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal, TypedDict

from minibugs.api.problem import (
    DataSource,
    as_texts,
    require_choice,
    require_count,
    require_function,
    require_known,
    seed_or_random,
)
from minibugs.errors import UsageError
from minibugs.limits import MAX_CHAINS
from minibugs.mcmc.options import Progress, Settings, Strategy
from minibugs.results.criteria import UNITS, Unit
from minibugs.results.files import PathLike, require_writable

METHODS = ("auto", "exact", "gibbs", "slice")
PLANS = ("auto", *(str(strategy) for strategy in Strategy if strategy is not Strategy.SLICE))


class ChainOptions(TypedDict, total=False):
    plan: str
    chains: int
    burnin: int | None
    seed: int | None
    progress: Callable[[Progress], None] | None


class SamplingOptions(ChainOptions, total=False):
    draws: int | None
    thin: int
    max_time: float | None


class CriteriaOptions(TypedDict, total=False):
    dic: bool
    unit: Unit
    refits: int


class RunOptions(SamplingOptions, CriteriaOptions, total=False):
    """The keyword arguments of `run`. Each is the command-line option of the same name."""

    inits: DataSource
    monitor: str | Sequence[str] | None
    method: Literal["auto", "exact", "gibbs", "slice"]
    prob: str | Sequence[str] | None
    prior: bool
    log_likelihood: bool | None
    """Whether to keep every unknown that the likelihood needs. By default, if they are few."""
    save_fit: PathLike | None


@dataclass(frozen=True)
class Request:
    """A run's options, once they are known to be valid."""

    settings: Settings
    seed: int
    method: str = "auto"
    monitor: tuple[str, ...] = ()
    prob: tuple[str, ...] = ()
    inits: DataSource = None
    prior: bool = False
    dic: bool = False
    log_likelihood: bool | None = None
    save_fit: PathLike | None = None
    unit: Unit = "auto"
    refits: int = 0

    @property
    def allows_exact(self) -> bool:
        return self.method in ("auto", "exact")


def checked(options: RunOptions, one_of_many: bool = False) -> Request:
    require_known(options, RunOptions.__annotations__)
    method, plan = options.get("method", "auto"), options.get("plan", "auto")
    require_choice("the method", method, METHODS)
    require_choice("the plan", plan, PLANS)
    if plan != "auto" and method in ("exact", "slice"):
        raise UsageError(f"the method {method} has no plan to choose", hint="leave out one of them")
    for flag in ("prior", "dic", "log_likelihood"):
        require_choice(flag, options.get(flag), (None, True, False))
    draws, max_time = options.get("draws"), options.get("max_time")
    require_count("the number of chains", options.get("chains"), 1, MAX_CHAINS)
    require_count("the burn-in", options.get("burnin"), 0)
    require_count("the number of draws", draws, 1)
    require_count("the thinning", options.get("thin"), 1, draws or 1e9)
    require_choice("the unit", options.get("unit", "auto"), UNITS)
    require_count("the number of refits", options.get("refits"), 0)
    require_function("progress", options.get("progress"))
    if max_time is not None and not (isinstance(max_time, Real) and max_time > 0):
        raise UsageError(f"the time limit must be above 0 seconds, not {max_time!r}")
    if (save_fit := options.get("save_fit")) is not None:
        require_writable([save_fit])
    settings = Settings(
        options.get("chains") or 4,
        options.get("burnin"),
        draws,
        options.get("thin") or 1,
        max_time,
        Strategy.SLICE if method == "slice" else None if plan == "auto" else Strategy(plan),
        one_of_many,
        options.get("progress"),
    )
    return Request(
        settings,
        seed_or_random(options.get("seed")),
        method,
        as_texts("monitor", options.get("monitor")),
        as_texts("prob", options.get("prob")),
        options.get("inits"),
        bool(options.get("prior")),
        bool(options.get("dic")),
        options.get("log_likelihood"),
        save_fit,
        options.get("unit", "auto"),
        options.get("refits") or 0,
    )
