"""The stated limits, all well above real use. Input past one is refused before any work."""

import math
import os
import sys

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

MAX_EQUATIONS = 500
"""Differential equations in one system."""

MAX_FORMULA_TERMS = 50_000
"""Operations in the formulas of one system, integral or root."""

MAX_PIECES = 1_000_000
"""Ranges between the jumps of those formulas, in all the rows of one statement."""

MAX_STEPS = 50_000
"""Of one solve of differential equations, besides a few for each time and each block."""

MAX_CHAINS = 1000
"""Each has its own copy of the model's memory, and more is likely a mistyped number of draws."""

MAX_STORED_VALUES = 50_000_000
"""Draws kept in memory, over all chains and quantities."""

_BYTES_PER_ELEMENT = 130
"""Roughly, with the copies that checking a model and finding a start make."""


def require_within(limit: int, count: float, what: str, span: Span | None = None) -> None:
    """`what` has a {} for the count, as in "this loop has {} rounds"."""
    if not count <= limit:
        shown = f"{count:,.0f}" if count < 1e15 else f"{count:.3g}"
        hint = "check the loop bounds, subscripts and sizes"
        raise ModelError(f"{what.format(shown)}, but the limit is {limit:,}", span, hint)


def require_room(limit: int, count: float, what: str, span: Span | None = None) -> None:
    """The same, and refuses at once what would only exhaust the memory after much work."""
    require_within(limit, count, what, span)
    if count > 1e6 and count * _BYTES_PER_ELEMENT > (memory := _memory()):
        problem = what.format(f"{count:,.0f}")
        raise ModelError(
            f"{problem}, which will not fit in {memory / 1e9:.1f} GB of memory",
            span,
            "use a part of the data, or a machine with more memory",
        )


def _memory() -> float:
    """The bytes that this process can have, where the system tells."""
    if sys.platform == "win32":
        return math.inf
    import resource

    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return installed if cap == resource.RLIM_INFINITY else min(cap, installed)
