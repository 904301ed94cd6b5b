"""Puts named arguments in order, as R does: names first, and then positions for the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeVar

from minibugs.catalog.distribution import Distribution
from minibugs.catalog.function import Function
from minibugs.errors import ModelError, did_you_mean
from minibugs.syntax.tree import Call, Expression

Entry = TypeVar("Entry")


def by_name(
    call: Call, formals: Sequence[str], synonyms: Mapping[str, str] | None = None
) -> dict[str, Expression]:
    """The argument for each formal one that is given. A name may be cut short."""
    keywords = call.keywords or (None,) * len(call.arguments)
    given: dict[str, Expression] = {}
    for keyword, argument in zip(keywords, call.arguments, strict=True):
        if keyword is not None:
            formal = _meant(keyword, formals, synonyms or {}, call, argument)
            if formal in given:
                raise ModelError(f"{call.name} is given {formal} twice", argument.span)
            given[formal] = argument
    free = [formal for formal in formals if formal not in given]
    unnamed = [x for keyword, x in zip(keywords, call.arguments, strict=True) if keyword is None]
    if len(unnamed) > len(free):
        hint = f"its arguments are {', '.join(formals)}" if formals else "it takes none"
        raise ModelError(f"{call.name} has too many arguments", call.span, hint)
    return given | dict(zip(free, unnamed, strict=False))


def _meant(
    keyword: str, formals: Sequence[str], synonyms: Mapping[str, str], call: Call, at: Expression
) -> str:
    if keyword in formals:
        return keyword
    meant = [name for name in formals if name.startswith(keyword) or synonyms.get(keyword) == name]
    if len(meant) == 1:
        return meant[0]
    if meant:
        words = f"in {call.name}, {keyword} could mean {' or '.join(meant)}"
        raise ModelError(words, at.span, "write the one that you mean")
    hint = did_you_mean(keyword, formals) or f"it has {', '.join(formals) or 'none'}"
    raise ModelError(f"{call.name} has no argument {keyword}", at.span, hint)


def formals_of(signatures: Mapping[Entry, Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(name for names in signatures.values() for name in names))


def fitting(
    call: Call, given: Mapping[str, Expression], signatures: Mapping[Entry, Sequence[str]]
) -> tuple[Entry, Call]:
    """The entry that has just these arguments, and the call with them in its order."""
    for entry, names in signatures.items():
        if set(names) == set(given):
            return entry, call._replace(arguments=tuple(map(given.__getitem__, names)), keywords=())
    forms = dict.fromkeys(f"({', '.join(names)})" for names in signatures.values())
    raise ModelError(
        f"{call.name} cannot be given by ({', '.join(given)})",
        call.span,
        f"give it {' or '.join(forms)}",
    )


def parameterisations(entries: Sequence[Distribution]) -> dict[Distribution, list[str]]:
    """The ways to give a distribution of these entries, each with the names of its parameters."""
    from minibugs.catalog.parameterisations import NAMED
    from minibugs.catalog.synonyms import ORIGINALS

    first = entries[0]
    if not first.is_users_own:
        entries = NAMED.get(ORIGINALS.get(first.name, first).name, entries)
    return {entry: [parameter.name for parameter in entry.written] for entry in entries}


def named_distribution(call: Call, entries: Sequence[Distribution]) -> tuple[Distribution, Call]:
    """The names in our own reference count too."""
    signatures = parameterisations(entries)
    formals = formals_of(signatures)
    own = {p.name: formal for p, formal in zip(entries[0].written, formals, strict=False)}
    return fitting(call, by_name(call, formals, own), signatures)


def named_function(call: Call, entries: Sequence[Function]) -> tuple[Function, Call]:
    signatures = {
        entry: [name.partition("[")[0] for name in entry.arguments]
        for entry in entries
        if entry.takes(len(call.arguments))
    }
    faults = []
    for entry, names in signatures.items():
        if "..." in entry.arguments[-1]:
            raise ModelError(f"the arguments of {call.name} have no names", call.span)
        try:
            return fitting(call, by_name(call, names), {entry: names})
        except ModelError as fault:
            faults.append(fault)
    raise faults[-1]
