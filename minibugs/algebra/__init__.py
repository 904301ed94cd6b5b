"""Expressions over plates, the cells that they read, and the order in which they are computed."""

from minibugs.algebra import rewrites as rewrites  # registers the operations and their rules
