"""The command line: a thin layer over the Python API."""

import logging
import sys
import warnings

import typer

from .._spelling import as_flags
from ._commands import app
from ._options import FLAGS

__all__ = ["app", "main"]


def _say(kind: str, message: object) -> None:
    one_line = " ".join(str(message).split())
    typer.echo(f"{kind}: {one_line}", err=True)


def main() -> None:
    """Run a command. The exit code is 1 for bad input, 2 for bad usage and 130 after Ctrl-C."""
    logging.basicConfig(format="%(message)s")
    warnings.showwarning = lambda message, *_, **__: _say("warning", message)
    try:
        with as_flags(FLAGS):
            app()
    except (ValueError, OSError, MemoryError) as error:
        _say("error", str(error) or "There is not enough memory.")
        sys.exit(1)
