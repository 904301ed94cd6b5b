"""Every distribution, by name."""

from __future__ import annotations

import re

from minibugs.catalog.continuous import CONTINUOUS
from minibugs.catalog.discrete import DISCRETE
from minibugs.catalog.distribution import Distribution
from minibugs.catalog.multivariate import MULTIVARIATE
from minibugs.catalog.spatial import SPATIAL
from minibugs.catalog.specialised import SPECIALISED

ALL = list(dict.fromkeys([*DISCRETE, *CONTINUOUS, *SPECIALISED, *MULTIVARIATE, *SPATIAL]))

BY_NAME: dict[str, list[Distribution]] = {}
"""Most names have one entry. Others differ by arity or, for dhyper, by dialect."""
for _entry in ALL:
    for _name in _entry.names:
        BY_NAME.setdefault(_name, []).append(_entry)

UNSUPPORTED = {
    "differential equation solvers": r"ode(\..*)?|pk.*",
    "numerical integration and root finding": r"integral|solution",
    "geostatistical and multivariate spatial distributions": r"spatial\..*|mv\.car|dpois\.conv",
    "the reliability distributions": (
        r"d(bs|burrX|burrXII|exp\.(power|weib|ext)|ext\.(exp|weib)|flex\.weib|gen\.exp|gp\.weib"
        r"|gpz|gumbel|inv\.(gauss|weib)|lin\.fr|logistic\.exp|log\.(logis|weib)|weib\.modified)"
    ),
    "multi-state, stable and sampling distributions": r"dmstate|dsample|dstable",
}


def unsupported_family(name: str) -> str | None:
    """If other programs have this name but minibugs does not, the family that it belongs to."""
    return next((what for what, names in UNSUPPORTED.items() if re.fullmatch(names, name)), None)
