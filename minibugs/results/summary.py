"""One quantity's posterior, in numbers."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.diagnostics import Diagnostics
from minibugs.errors import did_you_mean
from minibugs.exact.marginals import MOST_STATES_SHOWN, Marginals

EXACT = "exact"
NUMBERS = ("mean", "sd", "q2.5", "q50", "q97.5", "mcse", "ess_bulk", "ess_tail", "rhat")
QUANTILES = (0.025, 0.5, 0.975)
"""The median and the 95% interval, as WinBUGS reports them."""
_MOST_WITH_STATES = 1000
"""Exact discrete rows that list the probability of each state, which is found row by row."""


class Record(Mapping[str, Any]):
    """Named values, as keys or as attributes: `row["q2.5"]` is `row.q2_5`."""

    def __init__(self, values: Mapping[str, Any] | None = None, **more: Any) -> None:
        self._values = {**(values or {}), **more}

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __getattr__(self, name: str) -> Any:
        values = self.__dict__.get("_values", {})
        for key in (name, name.replace("_", ".")):
            if key in values:
                return values[key]
        raise AttributeError(f"no field {name}; there are {', '.join(values)}")

    def __repr__(self) -> str:
        return f"Record({self._values})"


class Records(dict[str, Record]):
    """A record for each element, such as `theta` or `p[1,2]`, which its label finds too."""

    def key_of(self, name: str) -> str | None:
        """Spaces and quotes do not count."""
        if name in self:
            return name
        wanted = _compact(name)
        keys = (
            k for k, row in self.items() if wanted in (_compact(k), _compact(row.get("label", k)))
        )
        return next(keys, None)

    def __missing__(self, name: str) -> Record:
        if (key := self.key_of(name)) is not None:
            return self[key]
        elements = [key for key in self if key.startswith(f"{name}[")]
        hint = f"it is an array: ask for {elements[0]}" if elements else did_you_mean(name, self)
        raise KeyError(f"{name} is not among the results" + (f"; {hint}" if hint else ""))


def _compact(name: str) -> str:
    return name.replace(" ", "").replace('"', "").replace("'", "")


def finite(x: float | None) -> float | None:
    """JSON has no NaN or infinity."""
    return float(x) if x is not None and math.isfinite(x) else None


def finite_record(numbers: Mapping[str, Any]) -> Record:
    return Record({key: finite(x) for key, x in numbers.items()})


def _row(
    method: str,
    posterior: str | None,
    numbers: list[float],
    states: dict[int, float] | None,
    sampler: str | None = None,
) -> Record:
    values = {key: finite(x) for key, x in zip(NUMBERS, [*numbers, *[math.nan] * 4], strict=False)}
    extra = {} if states is None else {"states": {str(k): chance for k, chance in states.items()}}
    return Record({"method": method, "sampler": sampler, "posterior": posterior, **values, **extra})


def fixed_row(value: float) -> Record:
    return _row(EXACT, f"Constant({value:.6g})", [value, 0.0, value, value, value], None)


@np.errstate(all="ignore")
def exact_rows(marginals: Marginals) -> list[Record]:
    mean, variance = marginals.moments()
    table = np.column_stack([mean, np.sqrt(variance), *map(marginals.quantile, QUANTILES)])
    with_states = marginals.is_discrete and len(marginals) <= _MOST_WITH_STATES
    return [
        _row(EXACT, marginals.name(k), numbers, marginals.states(k) if with_states else None)
        for k, numbers in enumerate(table.tolist())
    ]


def sampled_rows(
    method: str, samplers: list[str], found: Diagnostics, counts: Mapping[int, Floats]
) -> list[Record]:
    """`counts` has the draws of the discrete unknowns, by their place."""
    return [
        _row(method, None, numbers, _frequencies(counts[k]) if k in counts else None, samplers[k])
        for k, numbers in enumerate(np.column_stack(found).tolist())
    ]


def _frequencies(draws: Floats) -> dict[int, float] | None:
    if not draws.size or not draws.max() - draws.min() < MOST_STATES_SHOWN:
        return None
    low = int(draws.min())
    counts = np.bincount((draws.ravel() - low).astype(int))
    return {low + k: count / draws.size for k, count in enumerate(counts.tolist())}
