"""Syntax tree and data to the graph IR, and every check of a model."""
