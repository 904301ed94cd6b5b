"""The `minibugs` command: thin commands over the Python API."""

from minibugs.cli.dispatch import main, program

__all__ = ["main", "program"]
