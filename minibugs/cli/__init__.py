"""The `minibugs` command: thin commands over the Python API."""

from minibugs.cli.dispatch import main

__all__ = ["main"]
