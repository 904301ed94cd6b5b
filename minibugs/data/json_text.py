"""JSON files: an object of arrays, a list of records, or one array with no name."""

from __future__ import annotations

import json
from collections import Counter
from functools import partial
from typing import Any

from minibugs.data.dataset import Loaders, check_size
from minibugs.data.objects import variable_from
from minibugs.errors import DataError, Source, Span
from minibugs.limits import MAX_NESTING

_TYPOGRAPHY = {0x201C: '"', 0x201D: '"', 0x201E: '"', 0xA0: " ", 0x2212: "-"}


def json_loaders(source: Source, start: int, sole_name: str | None) -> Loaders | None:
    """The variables of a JSON text. A bare array takes `sole_name`, or else gives None."""

    def place(name: str) -> Span:
        found = source.text.find(f'"{name}"')
        return Span(source, *((found, found + len(name) + 2) if found >= 0 else (start, start)))

    def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(items := dict(pairs)) < len(pairs):
            name = Counter(name for name, _ in pairs).most_common(1)[0][0]
            raise DataError(f"{name} is given twice", place(name), "remove one of them")
        return items

    text = source.text.rstrip().removesuffix("```")
    decoder = json.JSONDecoder(parse_int=float, object_pairs_hook=unique_keys, strict=False)
    try:
        try:
            content = decoder.decode(text[start:])
        except json.JSONDecodeError:  # typed in a word processor, perhaps
            content = decoder.decode(text[start:].translate(_TYPOGRAPHY))
    except json.JSONDecodeError as error:
        raise DataError(
            f"this is not valid JSON: {error.msg[0].lower()}{error.msg[1:]}",
            Span(source, start + error.pos, start + error.pos + 1),
            "JSON has names in double quotes, null for a gap, and no comments or trailing commas",
        ) from None
    except RecursionError:
        message = f"brackets nest deeper than the limit of {MAX_NESTING}"
        raise DataError(message, Span(source, start, start + 1)) from None
    if isinstance(content, list) and content and all(isinstance(row, dict) for row in content):
        names = dict.fromkeys(name for record in content for name in record)
        check_size(source.name, [len(content), len(names)])
        content = {name: [record.get(name) for record in content] for name in names}
    elif isinstance(content, list):
        if sole_name is None:
            return None
        content = {sole_name: content}
    return {
        name: partial(variable_from, name, value, place(name)) for name, value in content.items()
    }
