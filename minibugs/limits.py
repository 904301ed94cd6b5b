"""The stated limits, all well above real use. Input past one is refused before any work."""

from minibugs.errors import ModelError, Span

MAX_NESTING = 200
"""Brackets of a data file inside one another."""

MAX_DEPTH = 100
"""Brackets, calls, operators and loops of a model inside one another."""

MAX_RANK = 32
"""Subscripts of one array."""

MAX_ROUNDS = 20_000_000
"""Rounds of one loop nest, terms of one statement, and elements of an array that is not data."""

MAX_ELEMENTS = 100_000_000
"""Elements of one array of data, and of a whole model."""

MAX_TABLE_ENTRIES = 10_000_000
"""Entries of one probability table, given or made during elimination."""

MAX_STORED_VALUES = 50_000_000
"""Draws kept in memory, over all chains and quantities."""


def require_within(limit: int, count: float, what: str, span: Span | None = None) -> None:
    """`what` has a {} for the count, as in "this loop has {} rounds"."""
    if not count <= limit:
        shown = f"{count:,.0f}" if count < 1e15 else f"{count:.3g}"
        raise ModelError(
            f"{what.format(shown)}, but the limit is {limit:,}",
            span,
            "check the loop bounds, subscripts and sizes",
        )
