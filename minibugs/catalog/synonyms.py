"""NIMBLE's other names for the common distributions."""

from __future__ import annotations

from minibugs.catalog.continuous import LAPLACE
from minibugs.catalog.derived import restated
from minibugs.catalog.distribution import Distribution
from minibugs.catalog.multivariate import MULTINOMIAL, MULTINORMAL, MULTIVARIATE_T, WISHART

ORIGINALS = {
    "dlaplace": LAPLACE,
    "dmultinom": MULTINOMIAL,
    "dmnormAD": MULTINORMAL,
    "dmvt": MULTIVARIATE_T,
    "dwishart": WISHART,
}


def synonym(name: str, entry: Distribution) -> Distribution:
    return restated(
        (name,),
        entry.parameters,
        entry.name,
        lambda *given: (entry, *given),
        space=entry.space,
        ragged=entry.ragged,
    )


SYNONYMS = [synonym(name, entry) for name, entry in ORIGINALS.items()]
