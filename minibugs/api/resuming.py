"""Opens a saved fit, and goes on with it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from minibugs.api.fit_state import NO_DRAWS
from minibugs.api.fitting import revive, summarise
from minibugs.api.options import checked
from minibugs.api.result import Result
from minibugs.api.saved_fit import open_fit
from minibugs.mcmc.options import Progress
from minibugs.results.files import PathLike


def load(path: PathLike) -> Result:
    """The result that `save_fit=` or `result.save` wrote. Opening it runs no code from the file."""
    fitting, draws, is_judged = open_fit(path)
    if draws is None or is_judged:
        return Result(fitting, fitting.posterior(draws))
    if not len(draws):
        return Result(fitting, fitting.posterior(replace(draws, problems=[NO_DRAWS])))
    revive(fitting, draws)
    return Result(fitting, summarise(fitting))


def resume(
    path: PathLike,
    *,
    draws: int | None = None,
    max_time: float | None = None,
    save_fit: PathLike | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Result:
    """Goes on until the chains converge, or for so many more sweeps, and saves the fit again.

    It is saved in the same file, unless `save_fit` names another.
    """
    save_fit = path if save_fit is None else save_fit
    asked = checked(
        {"draws": draws, "max_time": max_time, "save_fit": save_fit, "progress": progress}
    )
    fitting, earlier, _ = open_fit(path)
    settings = replace(
        fitting.request.settings, max_time=asked.settings.max_time, progress=progress
    )
    fitting.request = replace(fitting.request, settings=settings, save_fit=save_fit)
    return Result(fitting, fitting.posterior(earlier)).extend(draws)
