"""The errors that users see, and how they point into a file."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_EXCERPT_WIDTH = 72
"""With its line number, an excerpt then fits in 80 columns."""


@dataclass(frozen=True)
class Source:
    """A file's name and text, with every line ending in a bare line feed."""

    name: str
    text: str


@dataclass(frozen=True)
class Span:
    """The characters `start` to `end` of a source."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        """The spanned text on one line."""
        return " ".join(self.source.text[self.start : self.end].split())

    def first(self, characters: int) -> Span:
        return Span(self.source, self.start, self.start + characters)

    def __repr__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The first line of the span, with carets under it."""
        offset = self.column - 1
        line = self.source.text[self.start - offset :].partition("\n")[0]
        cut = offset - _EXCERPT_WIDTH // 2 if offset > _EXCERPT_WIDTH - 12 else 0
        shown = "".join(c if c.isprintable() else " " for c in line[cut : cut + _EXCERPT_WIDTH])
        width = max(1, min(self.end - self.start, len(shown.rstrip()) - offset + cut))
        number = str(self.line)
        return (
            f"  {number} | {shown.rstrip()}\n"
            f"  {' ' * len(number)} | {' ' * (offset - cut)}{'^' * width}"
        )


class MinibugsError(Exception):
    """A fault in the user's input: what is wrong, where it is, and what to do."""

    def __init__(self, message: str, span: Span | None = None, hint: str = "") -> None:
        super().__init__(message, span, hint)
        self.message, self.span, self.hint = message, span, hint

    def __str__(self) -> str:
        lines = [self.message]
        if self.span:
            lines = [f"{self.span}: {self.message}", self.span.excerpt()]
        return "\n".join([*lines, f"  hint: {self.hint}"] if self.hint else lines)


class ModelError(MinibugsError):
    """The model is faulty, by itself or together with its data."""


class NoLikelihood(ModelError):
    """Some observations have no likelihood of their own, so that no criterion would be right."""


class DataError(MinibugsError):
    """Data, initial values, a network or a script cannot be read."""


class UsageError(MinibugsError):
    """The call is wrong: an option, an argument or an output path."""


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known word that this may be a misspelling of."""
    from difflib import get_close_matches

    by_lower_case = {candidate.lower(): candidate for candidate in known}
    close = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.7)
    close = close or [each for each in by_lower_case if sorted(each) == sorted(word.lower())]
    return by_lower_case[close[0]] if close else None


def first_few(items: Sequence[str], most: int) -> str:
    """Such as "a, b and 3 more"."""
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if items[most:] else "")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or nothing."""
    return f"did you mean {nearest}?" if (nearest := closest(word, known)) else ""
