"""Rewrites the tables of the language pages from the catalog: python docs/generate.py."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from minibugs import limits
from minibugs.catalog.areas import AREAS
from minibugs.catalog.conjugacy import FAMILIES
from minibugs.catalog.distribution import Distribution
from minibugs.catalog.distributions import BY_NAME
from minibugs.catalog.function import Function
from minibugs.catalog.functions import FUNCTIONS, SPECIAL_FORMS
from minibugs.catalog.geostatistics import GEOSTATISTICS
from minibugs.catalog.parameterisations import NAMED
from minibugs.catalog.pareto import PARETO_FAMILY
from minibugs.catalog.rarer_functions import RARER
from minibugs.catalog.reliability import RELIABILITY
from minibugs.catalog.synonyms import SYNONYMS

PAGES = [
    Path(__file__).with_name(f"{name}.md") for name in ("language", "rarer", "spatial", "nimble")
]
_FORMS = {
    "Beta": "`theta` or `1 - theta`, perhaps times a 0/1 node",
    "Gamma": "`theta` times a weight",
    "Normal": "`a + b * theta`",
}
_LIMITS = {
    "Brackets, calls, operators and loops inside one another": limits.MAX_DEPTH,
    "Subscripts of one array": limits.MAX_RANK,
    "Rounds of one loop nest, or elements of one array that is not data": limits.MAX_ROUNDS,
    "Terms of one `rep`, `c` or `%*%`": limits.MAX_ROUNDS,
    "Elements of one array of data, or of a whole model": limits.MAX_ELEMENTS,
    "Values summed over for one `dhyper`, or one bounded `dbetabin`": limits.MAX_TABLE_ENTRIES,
    "Differential equations in one system": limits.MAX_EQUATIONS,
    "Operations in the formulas of one `ode`, `integral` or `solution`": limits.MAX_FORMULA_TERMS,
    "Smooth pieces of those formulas, in all the rounds of a loop": limits.MAX_PIECES,
    "Steps of one solve, besides 1 for each time and 50 for each piece": limits.MAX_STEPS,
}


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (f"| {' | '.join(row)} |\n" for row in rows)
    return "".join([f"| {' | '.join(header)} |\n", "|---" * len(header) + "|\n", *lines])


def _code(items: Iterable[str]) -> str:
    return ", ".join(f"`{item}`" for item in items)


def _call(names: Sequence[str], arguments: Sequence[str]) -> str:
    name, dollar, part = names[0].partition("$")
    return _code([f"{name}({', '.join(arguments)}){dollar}{part}", *names[1:]])


def _conditions(entry: Distribution) -> str:
    by_rule: dict[str, list[str]] = {}
    for parameter in entry.written:
        if "finite number" not in parameter.rule.wording:
            by_rule.setdefault(parameter.rule.wording, []).append(parameter.name)
    rules = [f"{_code(names)} {wording}" for wording, names in by_rule.items()]
    if entry.joint_rule:
        rules.append(entry.joint_rule.wording.removeprefix("such that "))
    return "; ".join(rules)


def _distributions(entries: Iterable[Distribution]) -> str:
    rows = (
        [_call(e.names, e.signature).replace(")[]", ")"), e.about, _conditions(e)] for e in entries
    )
    return _table(["Distribution, and other names", "Meaning", "Conditions"], rows)


def _functions(entries: Iterable[Function]) -> str:
    named = [entry for entry in entries if entry.names[0][0].isalpha()]
    rows = [[_call(entry.names, entry.signature), entry.about] for entry in named if entry.about]
    if circular := [name for entry in named if not entry.about for name in entry.names]:
        rows.append([_code(circular), "trigonometric and hyperbolic functions of one argument"])
    return _table(["Function, and other names", "Meaning"], rows)


def _named_parameters() -> str:
    rows = (
        [f"`{name}`", "; ".join(_code(p.name for p in entry.parameters) for entry in entries)]
        for name, entries in NAMED.items()
        if name != "dcar_normal"
    )
    return _table(["Distribution", "Its parameters; other sets of them"], rows)


def _conjugate_pairs() -> str:
    rows = []
    for family in FAMILIES:
        children = (
            f"`{pair.child.name}` ({pair.child.parameters[pair.position].name})"
            for pair in family.pairs
        )
        priors = _code(prior.name for prior in family.priors)
        form = _FORMS.get(family.title, "the whole array")
        rows.append([family.title, priors, ", ".join(dict.fromkeys(children)), form])
    return _table(["Posterior", "Prior", "Child (argument)", "That argument may be"], rows)


def tables() -> dict[str, str]:
    common = [entry for entry in BY_NAME.entries if entry in BY_NAME.common.get(entry.name, ())]
    scalars = [entry for entry in common if not entry.space.rank and not entry.function]
    apart = {*common, *RELIABILITY, *PARETO_FAMILY, *GEOSTATISTICS, *AREAS, *SYNONYMS}
    rarer = [entry for entry in BY_NAME.entries if entry not in apart]
    return {
        "discrete": _distributions(entry for entry in scalars if entry.space.discrete),
        "continuous": _distributions(entry for entry in scalars if not entry.space.discrete),
        "arrays": _distributions(entry for entry in common if entry.space.rank),
        "observable": _distributions(entry for entry in common if entry.function),
        "functions": _functions(entry for entry in FUNCTIONS.entries if entry not in RARER),
        "lifetimes": _distributions(RELIABILITY),
        "pareto": _distributions(PARETO_FAMILY),
        "fields": _distributions(GEOSTATISTICS),
        "areas": _distributions(AREAS),
        "rarer scalars": _distributions(entry for entry in rarer if not entry.space.rank),
        "rarer arrays": _distributions(entry for entry in rarer if entry.space.rank),
        "rarer functions": _functions(RARER),
        "named parameters": _named_parameters(),
        "special forms": _table(
            ["Form", "Meaning"], ([f"`{k}`", v] for k, v in SPECIAL_FORMS.items())
        ),
        "conjugate pairs": _conjugate_pairs(),
        "limits": _table(["What", "At most"], ([k, f"{v:,}"] for k, v in _LIMITS.items())),
    }


def refreshed(page: str) -> str:
    """The page with a fresh table after each marker."""
    fresh = tables()
    pattern = r"(<!-- generated: (.*) -->\n)(\|.*\n)*"
    return re.sub(pattern, lambda found: found[1] + fresh[found[2]], page)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8")
