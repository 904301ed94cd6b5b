"""Free text as the names that a file format allows."""

from __future__ import annotations

from collections.abc import Callable, Iterable


def respelled(texts: Iterable[str], simplify: Callable[[str], str]) -> dict[str, str]:
    """A different name for each text. A text that `simplify` leaves alone keeps its own."""
    names = {text: simplify(text) for text in texts}
    taken = {text for text, name in names.items() if name == text}
    for text in [text for text in names if text not in taken]:
        name, number = names[text], 1
        while names[text] in taken:
            number += 1
            names[text] = f"{name}_{number}"
        taken.add(names[text])
    return names
