"""A parser for the literals of R and S that data files use. It evaluates nothing else.

It is not a lark grammar because the inside of a long `c(...)` must go to NumPy in one piece.
"""

from __future__ import annotations

import math
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minibugs.data.dataset import check_size
from minibugs.data.lines import blocks
from minibugs.data.objects import texts_of
from minibugs.errors import DataError, Source, Span
from minibugs.limits import MAX_NESTING

_TOKEN = re.compile(
    r"""(?:\s|\#.*|```.*)*+(?:
      (?P<number>[-+\u2212\u2013]?\ *+(?:0x[\da-f.]+(?:p[-+]?\d+)?|(?:\d++\.?\d*+|\.\d++)
                 (?:[eE][-+]?\d++)?|Inf)L?(?![\w.]))
    | (?P<name>\.\s+(?:Dim|Data)\b|[\w.]+)
    | (?P<text>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*`
               |[\u201c\u201e\u2018][^\n\u201c\u201d\u2018\u2019]*[\u201c\u201d\u2019])
    | (?P<mark><[ \t]*-|\S|\Z))""",
    re.VERBOSE,
)
_OPENING = re.compile(r"\s*\(")
_FLAT_ARGUMENTS = re.compile(r"""((?:[^()#"']++|#.*+)*+)\)""")
_ESCAPE = re.compile(
    r"""\\[uU]\{([0-9a-fA-F]{1,8})\} | \\u([0-9a-fA-F]{1,4}) | \\U([0-9a-fA-F]{1,8})
    | ((?:\\x[0-9a-fA-F]{2} | \\[0-3][0-7]{2})+) | \\(.)""",
    re.VERBOSE,
)
_PLAIN_TEXTS = re.compile(r"""((?:\s*+(?:"[^"\\]*+"|NA)\s*+,?)++)\)""")
_CONSTANTS = {
    **dict.fromkeys(["NA_real_", "NA_integer_", "NA_character_", "NaN", "NA"], math.nan),
    **dict.fromkeys(["TRUE", "T"], 1.0),
    **dict.fromkeys(["FALSE", "F"], 0.0),
}
_EMPTY_VECTORS = ("numeric", "double", "integer", "logical", "character")
_CONVERSIONS = ("as.integer", "as.numeric", "as.double")
_ATTRIBUTES = {".Dim": "dim", ".Names": "names", ".Label": "levels"}


@dataclass
class RValue:
    """A vector of numbers or of texts, or else a list of `items`."""

    span: Span
    data: NDArray[Any] = field(default_factory=lambda: np.empty(0))
    items: list[tuple[str, RValue]] | None = None
    attributes: dict[str, RValue] = field(default_factory=dict)
    has_data_tag: bool = False
    is_frame: bool = False

    def texts(self, attribute: str) -> list[str]:
        found = self.attributes.get(attribute)
        return texts_of(found.data.ravel().tolist()) if found else []


class Parser:
    """Reads assignments and lists, and notes whether they use spellings that only R has."""

    def __init__(self, source: Source, start: int) -> None:
        self.source, self.end = source, start
        self.has_r_marks = self.has_data_tag = False
        self._generated = 0.0
        self._advance()

    def statements(self) -> list[tuple[str, RValue]]:
        """Each top-level value, with the name that it is assigned to or an empty one."""
        statements = []
        while self.token:
            if not self._accept(";") and not self._accept("END"):
                statements.append((self._name_before("<-", "="), self._value(0)))
        return statements

    def _advance(self) -> None:
        match = _TOKEN.match(self.source.text, self.end)
        assert match
        assert match.lastgroup
        self.kind, self.token = match.lastgroup, match[match.lastgroup]
        self.start, self.end = match.span(self.kind)
        if self.token.startswith("<") and self.token.endswith("-"):  # data hold no comparisons
            self.token = "<-"

    def _accept(self, token: str) -> bool:
        if found := self.token == token:
            self._advance()
        return found

    def _unexpected(self, wanted: str, hint: str = "") -> DataError:
        found = repr(self.token[:40]) if self.token else "the end of the file"
        start = self.start if self.token else len(self.source.text.rstrip())
        span = Span(self.source, start, self.end)
        return DataError(f"expected {wanted}, but found {found}", span, hint)

    def _name_before(self, *arrows: str) -> str:
        """Take `name =`, if that comes next."""
        if self.kind not in ("name", "text"):
            return ""
        name = _unquote(self.token) if self.kind == "text" else "".join(self.token.split())
        start = self.start
        self._advance()
        if any(map(self._accept, arrows)):
            return name
        self.end = start
        self._advance()
        return ""

    def _value(self, depth: int) -> RValue:
        kind, token, span = self.kind, self.token, Span(self.source, self.start, self.end)
        if kind == "number":
            first = self._number()
            if self._accept(":"):
                return self._range(first, self._number(), span)
            return RValue(span, np.array(first))
        if kind == "name" and _OPENING.match(self.source.text, self.end):
            self._advance()
            if token == "c" and (vector := self._flat_vector()) is not None:
                return RValue(span, vector)
            return self._call(token, self._arguments(depth + 1, span), span)
        if kind != "text" and token not in _CONSTANTS and token != "NULL":
            hint = "a value is a number, NA, a text in quotes, c(...) or structure(...)"
            raise self._unexpected("a value", hint)
        self._advance()
        if kind == "text":
            return RValue(span, np.array(_unquote(token), object))
        return RValue(span) if token == "NULL" else RValue(span, np.array(_CONSTANTS[token]))

    def _number(self) -> float:
        text = re.sub("[\u2212\u2013]", "-", self.token).replace(" ", "")
        self.has_r_marks |= text.endswith("L")
        try:
            number = (float.fromhex if "x" in text else float)(text.removesuffix("L"))
        except (ValueError, OverflowError):
            raise self._unexpected("a number") from None
        self._advance()
        return number

    def _range(self, first: float, last: float, span: Span) -> RValue:
        self.has_r_marks = True
        length = abs(last - first) + 1 if math.isfinite(last - first) else math.inf
        self._generated += length
        check_size("this range, with those before it,", [self._generated], span)
        return RValue(span, first + math.copysign(1, last - first) * np.arange(int(length)))

    def _flat_vector(self) -> NDArray[Any] | None:
        """The rest of a `c(` that holds only plain numbers or plain texts, read in bulk."""
        text, vector = self.source.text, None
        if match := _FLAT_ARGUMENTS.match(text, self.end):
            start, end = match.span(1)
            if text.find("#", start, end) >= 0:
                text = re.sub("#.*", "", match[1])
                start, end = 0, len(text)
            with suppress(ValueError):  # the slow way will read it, or say where it is wrong
                vector = np.concatenate(list(map(self._numbers, blocks(text, start, end, ","))))
        elif match := _PLAIN_TEXTS.match(text, self.end):
            vector = np.array(re.findall('"([^"]*)"|NA', match[1]), object)
        if match and vector is not None:
            self.end = match.end()
            self._advance()
        return vector

    def _numbers(self, block: str) -> NDArray[np.float64]:
        line = block.replace("\n", " ").strip() + ","
        for word, number in _CONSTANTS.items():
            if word[0] in line:
                line = line.replace(f"{word},", f" {number},")
        if not (plain := line.replace("L,", ",")[:-1]):
            raise ValueError("no number")
        numbers = np.loadtxt([plain], delimiter=",", ndmin=1)
        self.has_r_marks |= "L," in line
        return numbers

    def _arguments(self, depth: int, call: Span) -> list[tuple[str, RValue]]:
        if depth > MAX_NESTING:
            raise DataError(f"brackets nest deeper than the limit of {MAX_NESTING}", call)
        self._advance()
        arguments = []
        while not self._accept(")"):
            arguments.append((self._name_before("="), self._value(depth)))
            if self.token != ")" and not self._accept(","):
                hint = f"check the commas and brackets of the {call.text}( on line {call.line}"
                raise self._unexpected("a comma or a closing bracket", hint)
        return arguments

    def _call(self, function: str, arguments: list[tuple[str, RValue]], span: Span) -> RValue:
        values = [value for _, value in arguments]
        if function in ("list", "data.frame"):
            return RValue(span, items=arguments, is_frame=function == "data.frame")
        if function == "c" and all(value.items is None for value in values):
            return RValue(span, np.concatenate([[], *(value.data.ravel() for value in values)]))
        if function == "structure" and values:
            named = {_ATTRIBUTES.get(name, name): value for name, value in arguments}
            inner = named.pop(".Data", values[0])
            inner.has_data_tag = any(name == ".Data" for name, _ in arguments)
            self.has_data_tag |= inner.has_data_tag
            inner.attributes |= named
            inner.is_frame |= inner.items is not None and "data.frame" in inner.texts("class")
            inner.span = span
            self.has_r_marks |= any(name not in ("", ".Data", ".Dim") for name, _ in arguments)
            return inner
        self.has_r_marks = True
        if len(values) == 1 and values[0].items is None and values[0].data.dtype == float:
            data = values[0].data
            if function in _CONVERSIONS:
                return RValue(
                    span, np.asarray(np.trunc(data)) if function == "as.integer" else data
                )
            if function in _EMPTY_VECTORS and data.tolist() == 0:
                return RValue(span)
        raise DataError(
            f"this call of {function} cannot be read, as a data file is never run as a program",
            span,
            "write the values out with c(...) and structure(...), or let R do so with dump()",
        )


def _unquote(token: str) -> str:
    return _ESCAPE.sub(_unescaped, token[1:-1])


def _unescaped(escape: re.Match[str]) -> str:
    """R writes a character by its number where its locale has no other way."""
    if code := escape[1] or escape[2] or escape[3]:
        number = int(code, 16)
        is_character = number <= sys.maxunicode and not 0xD800 <= number <= 0xDFFF
        return chr(number) if is_character else escape[0]
    if escape[4]:
        octets = escape[4].encode().decode("unicode_escape").encode("latin-1")
        return octets.decode(errors="backslashreplace")
    return " " if escape[5] in "nt" else escape[5]
