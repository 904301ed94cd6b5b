"""The R packages, their installer, and the process that answers their calls."""

PROTOCOL = 1
"""Of the requests and replies. An R package that speaks another must be installed again."""
