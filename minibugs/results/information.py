"""The information criteria DIC and WAIC, from pointwise log likelihoods."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.results.summary import Record, finite


@np.errstate(all="ignore")
def criteria_of(batches: Iterable[Floats]) -> Record:
    """For arrays of shape (draw, observation).

    DIC takes pD as half the variance of the deviance, which no parameterisation changes.
    """
    totals, origin = [], None
    log_sum, first, second = np.array(-np.inf), np.array(0.0), np.array(0.0)
    for batch in batches:
        origin, top = batch[0] if origin is None else origin, batch.max(axis=0)
        log_sum = np.logaddexp(log_sum, top + np.log(np.exp(batch - top).sum(axis=0)))
        first = first + (batch - origin).sum(axis=0)
        second = second + ((batch - origin) ** 2).sum(axis=0)
        totals.append(-2 * batch.sum(axis=1))
    deviance = np.concatenate(totals)
    count = len(deviance)
    penalty = (second - first**2 / count) / max(count - 1, 1)
    each = -2 * (log_sum - np.log(count) - penalty)
    p_d = deviance.var(ddof=count > 1) / 2
    numbers = {
        "mean_deviance": deviance.mean(),
        "pD": p_d,
        "DIC": deviance.mean() + p_d,
        "p_WAIC": np.sum(penalty),
        "WAIC": each.sum(),
        "WAIC_se": np.sqrt(len(each) * each.var()) if len(each) else None,
    }
    return Record({key: finite(x) for key, x in numbers.items()}, pD_method="var(deviance) / 2")
