"""The stated limits, all well above real use. Input past one is refused before any work."""

MAX_NESTING = 200
"""Brackets, calls and loops inside one another."""

MAX_ELEMENTS = 100_000_000
"""Elements of one array, rounds of one loop nest, and elements of a whole model."""

MAX_TABLE_ENTRIES = 10_000_000
"""Entries of one probability table, given or made during elimination."""

MAX_STORED_VALUES = 50_000_000
"""Draws kept in memory, over all chains and quantities."""
