"""Text labels: which spellings are the same label, and the numbers that stand for them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Literal
from unicodedata import normalize

import numpy as np

from minibugs.data.column import Column
from minibugs.data.dataset import DataVariable, Floats, label_order, recode
from minibugs.errors import DataError, did_you_mean

Role = Literal["bernoulli", "category", "number"]

_PAIRS = [("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t"), ("tails", "heads"), ("t", "h")]
_TYPOGRAPHY = {0x2212: "-", 0x2013: "-", 0x2019: "'", 0x200B: None, 0xFEFF: None}
_TYPOGRAPHY |= {0xFEE0 + code: chr(code) for code in range(0x21, 0x7F)}  # full-width forms
_QUOTES = "\"'\u2018\u201c\u201d\u201e"
_CLASS = re.compile(
    r"(?P<sign>[<>]=?|[\u2264\u2265])? ?(?P<first>[0-9]{1,9})"
    r"(?: ?\+| ?- ?(?P<last>[0-9]{1,9})| or more)?"
)
_MOST_CLASSES = 100
"""More are measurements, among which one was mistyped or past a limit of detection."""


def clean(text: str) -> str:
    """A text without the quotes, spacing and typography that carry no meaning."""
    if not text.isascii():
        text = normalize("NFC", text).translate(_TYPOGRAPHY)
    text = text.strip()
    if len(text) > 1 and text[0] in _QUOTES and text[-1] in _QUOTES:
        text = text[1:-1]
    return " ".join(text.split())


def fold(label: str) -> str:
    """What the spellings of one word have in common."""
    return clean(label).casefold().removesuffix(".")


def pairs_with(labels: Iterable[str]) -> list[tuple[str, str]]:
    """The pairs of words for 0 and 1 that hold all these labels."""
    words = set(map(fold, labels))
    return [pair for pair in _PAIRS if words <= set(pair)]


def number_labels(column: Column, texts: Sequence[str | None]) -> tuple[Floats, tuple[str, ...]]:
    """The sorted labels of a column, and a code for each of its texts (None is a gap)."""
    uses: Counter[str] = Counter()
    for text, rows in zip(texts, np.bincount(column.codes, minlength=len(texts)), strict=True):
        if text is not None:
            uses[text] += rows
    usual = _usual_spellings(uses)
    label_of = [None if text is None else usual[text] for text in texts]
    labels = sorted({label for label in label_of if label is not None}, key=label_order)
    code_of: dict[str | None, int] = {label: code for code, label in enumerate(labels, 1)}
    return np.array([code_of.get(label, np.nan) for label in label_of], float), tuple(labels)


def ordered_classes(texts: Collection[str]) -> tuple[str, ...]:
    """Whole numbers and ranges of them, such as 0, 1, 2-4 and 5+, in rising order. Empty if the
    texts are anything else, or overlap."""
    ranges: list[tuple[float, float, str]] = []
    for text in texts:
        if len(texts) > _MOST_CLASSES or not (match := _CLASS.fullmatch(text)):
            return ()
        first, sign = int(match["first"]), match["sign"]
        if sign in ("<", "<=", "\u2264"):
            ranges.append((-np.inf, first - 1 if sign == "<" else first, text))
        elif sign or not text[-1].isdigit():
            ranges.append((first + 1 if sign == ">" else first, np.inf, text))
        else:
            ranges.append((first, max(first, int(match["last"] or first)), text))
    ranges.sort()
    is_apart = all(lower[1] < upper[0] for lower, upper in pairwise(ranges))
    return tuple(text for _, _, text in ranges) if is_apart else ()


def _usual_spellings(uses: Counter[str]) -> dict[str, str]:
    """For each text, the commonest of those that differ from it only in style."""
    groups: dict[str, list[str]] = {}
    for text in uses:
        groups.setdefault(fold(text), []).append(text)
    usual, binary = {text: text for text in uses}, pairs_with(groups)
    for group in groups.values():
        if len(group) > 1 and (binary or all(map(_is_plain_word, group))):
            usual |= dict.fromkeys(group, max(group, key=uses.__getitem__))
    return usual


def with_shared_labels(variables: Mapping[str, DataVariable]) -> dict[str, DataVariable]:
    """The variables over one list of all their labels, in any order that was declared."""
    if len(variables) == 1:
        return dict(variables)
    own = {name: variable.labels or () for name, variable in variables.items()}
    usual = _usual_spellings(Counter(label for labels in own.values() for label in labels))
    labels = sorted(set(usual.values()), key=label_order)
    declared = {n: [usual[x] for x in own[n]] for n, each in variables.items() if each.is_ordered}
    for order in (max(declared.values(), key=len, default=[]), labels):
        code = {label: k for k, label in enumerate(order, 1)}
        if sorted(order, key=label_order) == labels and all(
            each == sorted(each, key=code.__getitem__) for each in declared.values()
        ):
            break
    else:
        raise DataError(
            f"{' and '.join(variables)} stand for the same things in the model, "
            "but their levels do not make one order",
            hint=f"give it: --levels {next(iter(variables))}={_listed(labels)}",
        )
    is_factor = any(variable.is_factor for variable in variables.values())
    return {
        name: replace(
            variable,
            values=recode(variable.values, [code[usual[label]] for label in own[name]]),
            labels=tuple(order),
            is_factor=is_factor,
        )
        for name, variable in variables.items()
    }


def _is_plain_word(text: str) -> bool:
    """Whether letter case is mere style here, as it is not in the genotypes Aa and AaBb."""
    return len(text) > 2 and text in (text.lower(), text.upper(), text.title(), text.capitalize())


def code_labels(
    name: str, variable: DataVariable, *, role: Role, levels: Sequence[str] | None = None
) -> tuple[Floats, dict[str, int]]:
    """The values that the model gets, and the coding to show (empty for numbers)."""
    labels = variable.labels
    if not labels:
        return variable.values, {}
    if levels is None and variable.unless_labels and role != "category":
        raise variable.unless_labels
    if levels is None and variable.is_factor and role != "bernoulli":
        return variable.values, {label: code for code, label in enumerate(labels, 1)}
    if levels is None:
        coding = _default_coding(name, labels, role)
        return recode(variable.values, list(coding.values())), _by_code(coding)
    levels = list(map(clean, levels))
    if len(set(levels)) < len(levels):
        raise DataError(f"the levels of {name} hold a label twice: {_listed(levels)}")
    if role == "bernoulli" and len(levels) != 2:
        raise DataError(f"{name} is 0 or 1, so it needs two levels, not {_listed(levels)}")
    binary = role == "bernoulli" or (role == "number" and len(levels) == 2 and pairs_with(levels))
    coding = {level: code for code, level in enumerate(levels, 0 if binary else 1)}
    folded = [fold(level) for level in levels]
    loosely = {word: coding[level] for word, level in zip(folded, levels, strict=True)}
    loosely = {word: code for word, code in loosely.items() if folded.count(word) == 1}
    codes = [coding.get(clean(label), loosely.get(fold(label), np.nan)) for label in labels]
    values = recode(variable.values, codes)
    if (unlisted := np.isnan(values) & ~np.isnan(variable.values)).any():
        place = np.argwhere(np.atleast_1d(unlisted))[0]
        label = labels[int(variable.values[unlisted][0]) - 1]
        raise DataError(
            f"{variable.origin}: {name}[{','.join(map(str, place + 1))}], in row {place[0] + 1}, "
            f"is {label!r}, which is not among its levels {_listed(levels)}",
            hint=did_you_mean(label, levels) or f"add it to --levels {name}=...",
        )
    return values, coding


def _default_coding(name: str, labels: Sequence[str], role: Role) -> dict[str, int]:
    """The number for each label, in the order of `labels`."""
    cure = f"--levels {name}={_listed(labels)}"
    words, pairs = list(map(fold, labels)), pairs_with(labels)
    if pairs and role != "category":
        if len(pairs) > 1:
            raise DataError(
                f"{name} holds only {labels[0]!r}, which could be true (1) or tails (0)",
                hint=f"give --levels {name}=f,t or --levels {name}=t,h",
            )
        return {label: pairs[0].index(fold(label)) for label in labels}
    if pairs and len(labels) == 1:
        return {labels[0]: sorted(pairs[0]).index(words[0]) + 1}
    if role != "category" and all(re.fullmatch(r"-?\d{1,15}", word) for word in words):
        return {label: int(fold(label)) for label in labels}  # categories made from numbers
    if role == "bernoulli":
        raise DataError(
            f"{name} must be 0 or 1, but holds the labels {_listed(labels)}",
            hint=f"name the label for 0 and then the one for 1: --levels {name}=first,second",
        )
    if len(set(words)) < len(words):
        raise DataError(
            f"{name} holds labels that differ only in letter case: {_listed(labels)}",
            hint=f"give {cure} to keep them apart, or list one spelling of each to join them",
        )
    if role == "number" and (odd := [text for text in labels if re.match(r"\W{0,3}\d", text)]):
        raise DataError(
            f"{name} is used as a number, but holds text such as {odd[0]!r}",
            hint=f"write numbers without units or symbols, or give {cure} for codes 1, 2, ...",
        )
    return {label: code for code, label in enumerate(labels, 1)}


def _by_code(coding: dict[str, int]) -> dict[str, int]:
    return dict(sorted(coding.items(), key=lambda item: item[1]))


def _listed(labels: Sequence[str]) -> str:
    return ",".join(labels[:8]) + (",..." if len(labels) > 8 else "")
