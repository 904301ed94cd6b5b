"""JAGS batch scripts: reading their commands, and chains that obey them."""

JAGS_VERSION = "4.3.2"
"""The release whose commands and files these follow."""
