"""Arguments in, report out."""

from estimable.cli.entry import main

__all__ = ["main"]
