"""Rewrites the tables of docs/language.md from the catalog: python docs/generate.py."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from minibugs import limits
from minibugs.catalog.conjugacy import FAMILIES, Form
from minibugs.catalog.distribution import Distribution
from minibugs.catalog.distributions import BY_NAME
from minibugs.catalog.functions import FUNCTIONS, SPECIAL_FORMS

PAGE = Path(__file__).with_name("language.md")
_FORMS = {
    Form.SWITCHED: "`theta` or `1 - theta`, perhaps times a 0/1 node",
    Form.SCALED: "`theta` times a weight",
    Form.LINEAR: "`a + b * theta`",
    Form.WHOLE: "the whole array",
}
_LIMITS = {
    "Brackets, calls, operators and loops inside one another": limits.MAX_DEPTH,
    "Subscripts of one array": limits.MAX_RANK,
    "Rounds of one loop nest, or elements of one array that is not data": limits.MAX_ROUNDS,
    "Terms of one `rep`, `c` or `%*%`": limits.MAX_ROUNDS,
    "Elements of one array of data, or of a whole model": limits.MAX_ELEMENTS,
    "Values summed over for one `dhyper`, or one bounded `dbetabin`": limits.MAX_TABLE_ENTRIES,
}


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (f"| {' | '.join(row)} |\n" for row in rows)
    return "".join([f"| {' | '.join(header)} |\n", "|---" * len(header) + "|\n", *lines])


def _code(items: Iterable[str]) -> str:
    return ", ".join(f"`{item}`" for item in items)


def _call(names: Sequence[str], arguments: Sequence[str]) -> str:
    return _code([f"{names[0]}({', '.join(arguments)})", *names[1:]])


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
    rows = ([_call(e.names, e.signature), e.about, _conditions(e)] for e in entries)
    return _table(["Distribution, and other names", "Meaning", "Conditions"], rows)


def _functions() -> str:
    entries = FUNCTIONS.entries
    named = [entry for entry in entries if entry.names[0][0].isalpha()]
    rows = [[_call(entry.names, entry.signature), entry.about] for entry in named if entry.about]
    circular = [name for entry in named if not entry.about for name in entry.names]
    rows.append([_code(circular), "trigonometric and hyperbolic functions of one argument"])
    return _table(["Function, and other names", "Meaning"], rows)


def _conjugate_pairs() -> str:
    rows = []
    for family in FAMILIES:
        children = (
            f"`{pair.child.name}` ({pair.child.parameters[pair.position].name})"
            for pair in family.pairs
        )
        priors = _code(prior.name for prior in family.priors)
        rows.append([family.title, priors, ", ".join(children), _FORMS[family.form]])
    return _table(["Posterior", "Prior", "Child (argument)", "That argument may be"], rows)


def tables() -> dict[str, str]:
    scalars = [entry for entry in BY_NAME.entries if not entry.space.rank and not entry.function]
    return {
        "discrete": _distributions(entry for entry in scalars if entry.space.discrete),
        "continuous": _distributions(entry for entry in scalars if not entry.space.discrete),
        "arrays": _distributions(entry for entry in BY_NAME.entries if entry.space.rank),
        "observable": _distributions(entry for entry in BY_NAME.entries if entry.function),
        "functions": _functions(),
        "special forms": _table(
            ["Form", "Meaning"], ([f"`{k}`", v] for k, v in SPECIAL_FORMS.items())
        ),
        "conjugate pairs": _conjugate_pairs(),
        "limits": _table(["What", "At most"], ([k, f"{v:,}"] for k, v in _LIMITS.items())),
    }


def refreshed(page: str) -> str:
    """The page with a fresh table after each marker."""
    for name, table in tables().items():
        before, marker, after = page.partition(f"<!-- generated: {name} -->\n")
        assert marker, f"the page has no place for the table of {name}"
        page = before + marker + table + re.sub(r"\A(\|.*\n)*", "", after)
    return page


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
