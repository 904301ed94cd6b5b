"""Model text to a tree whose nodes know their line and column."""

from minibugs.syntax.parser import parse, parse_expression

__all__ = ["parse", "parse_expression"]
