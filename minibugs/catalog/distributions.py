"""Every distribution, by name."""

from __future__ import annotations

import re

from minibugs.catalog.continuous import CONTINUOUS
from minibugs.catalog.discrete import DISCRETE
from minibugs.catalog.distribution import Distribution
from minibugs.catalog.index import Index
from minibugs.catalog.multivariate import MULTIVARIATE
from minibugs.catalog.spatial import SPATIAL


def _rarer() -> list[Distribution]:
    from minibugs.catalog.areas import AREAS
    from minibugs.catalog.autoregressions import AUTOREGRESSIONS
    from minibugs.catalog.circular import VON_MISES
    from minibugs.catalog.covariances import COVARIANCES
    from minibugs.catalog.diffusion import DIFFUSIONS
    from minibugs.catalog.geostatistics import GEOSTATISTICS
    from minibugs.catalog.hazards import HAZARD, WEIBULL_HAZARD
    from minibugs.catalog.pareto import PARETO_FAMILY
    from minibugs.catalog.partitions import RESTAURANT
    from minibugs.catalog.reliability import RELIABILITY
    from minibugs.catalog.scales import SCALES
    from minibugs.catalog.selections import SELECTIONS
    from minibugs.catalog.specialised import SPECIALISED
    from minibugs.catalog.stable import STABLE
    from minibugs.catalog.synonyms import SYNONYMS

    return [
        *SPECIALISED,
        *SCALES,
        *PARETO_FAMILY,
        *RELIABILITY,
        WEIBULL_HAZARD,
        HAZARD,
        STABLE,
        VON_MISES,
        *DIFFUSIONS,
        *SELECTIONS,
        RESTAURANT,
        *COVARIANCES,
        *AUTOREGRESSIONS,
        *GEOSTATISTICS,
        *AREAS,
        *SYNONYMS,
    ]


BY_NAME = Index([*DISCRETE, *CONTINUOUS, *MULTIVARIATE, *SPATIAL], _rarer)


def common_entry(name: str) -> Distribution | None:
    """For any name in a model's text, without loading the rarer entries."""
    return next(iter(BY_NAME.common.get(name, ())), None)


UNSUPPORTED = {
    "MultiBUGS's compiled models; use D() and ode": r"(log\.)?pk.*|diff\.(five|change).*|HPS_V2_FB",
    "reversible jump": r"co\.selection.*|(\w+\.spline|spline\.pred)\.[cd]|jump\..*",
    "distributions that are given by samples": r"d(like|prior)\.emp",
    "MultiBUGS's distributions for pedigrees": r"founder|mendelian|recessive",
    "this addition of MultiBUGS's": (
        r"dcat2|dflex\.wish|dSystem|dweib_dexp|re\.normal.*|cubic_spline|iter\.map"
    ),
}


def unsupported_family(name: str) -> str | None:
    """If other programs have this name but minibugs does not, the family that it belongs to."""
    return next((what for what, names in UNSUPPORTED.items() if re.fullmatch(names, name)), None)
