"""Numbers and tables as text, CSV and JSON."""

from __future__ import annotations

import csv
import io
import json
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

WIDTH = 80
"""Of a plain terminal."""


def figure(x: float | None, digits: int = 4) -> str:
    if x is None or x != x:
        return "-"
    if x != 0 and not 1e-4 <= abs(x) < 1e9:
        return f"{x:.{min(digits, 9) - 1}e}" if math.isfinite(x) else str(x)
    return f"{x:.{max(0, digits - 1 - math.floor(math.log10(abs(x))))}f}" if x % 1 else f"{x:.0f}"


def digits_for(x: float | None, spread: float | None) -> int:
    """Enough significant digits to show differences of a tenth of the spread."""
    return min(10, max(4, math.ceil(math.log10(abs(x) / spread)) + 2)) if x and spread else 4


def wrapped(text: str, indent: str = "", hanging: str = "  ") -> str:
    return textwrap.fill(
        text,
        WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )


def table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns are set left. The last cell of a short row runs on."""
    lines = [header, *rows]
    aligned = [line if len(line) == len(header) else line[:-1] for line in lines]
    widths = [max(len(own[k]) for own in aligned if k < len(own)) for k in range(len(header))]

    def laid_out(line: Sequence[str], own: Sequence[str]) -> str:
        cells = [x.ljust(widths[k]) if k < left else x.rjust(widths[k]) for k, x in enumerate(own)]
        return "  ".join([*cells, *line[len(own) :]]).rstrip()

    return "\n".join(map(laid_out, lines, aligned))


def as_text_cell(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{text}" if text[:1] in ("=", "+", "-", "@", "\t", "\r") else text


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    for row in (header, *rows):
        writer.writerow(as_text_cell(cell) if isinstance(cell, str) else cell for cell in row)
    return buffer.getvalue()


def plain(value: Any) -> Any:
    """Nested dicts and lists of Python's own types, with None for NaN and infinity."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def json_text(value: Any) -> str:
    """One line for each entry of each section."""

    def section(content: Any) -> str:
        if not isinstance(content, dict) or not any(
            isinstance(item, dict | list) for item in content.values()
        ):
            return json.dumps(content, allow_nan=False)
        entries = (
            f"  {json.dumps(key)}: {json.dumps(item, allow_nan=False)}"
            for key, item in content.items()
        )
        return "{\n" + ",\n".join(entries) + "\n }"

    return (
        "{\n"
        + ",\n".join(f" {json.dumps(key)}: {section(item)}" for key, item in plain(value).items())
        + "\n}\n"
    )


def html_element(tag: str, text: str) -> str:
    from html import escape

    # A notebook may have set another font.
    style = ' style="font-family:monospace"' if tag == "pre" else ""
    return f"<{tag}{style}>{escape(text)}</{tag}>"


def html_messages(kind: str, texts: Iterable[str]) -> str:
    return "".join(html_element("p", f"{kind}: {text}") for text in texts)


class Report:
    """What a command prints. `str()` gives the table."""

    notes: list[str]
    """Things that the user should know, which the command line writes to standard error."""

    def to_dict(self) -> dict[str, Any]:
        """What the JSON holds."""
        raise NotImplementedError

    def to_json(self) -> str:
        return json_text(self.to_dict())

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        return html_messages("note", self.notes) + html_element("pre", str(self))
