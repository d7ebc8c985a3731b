"""The command line: a thin layer over the Python API."""

import logging
import re
import sys
import warnings

import typer

from ._commands import app

__all__ = ["app", "main"]


def _say(kind: str, message: object) -> None:
    """Print one line, with the API's arguments spelled as options."""
    text = re.sub(r"`unlabelled=\[\]`", "`--unlabelled ''`", " ".join(str(message).split()))
    text = re.sub(
        r"`unlabelled=\[(.*?)\]`", lambda m: "`--unlabelled " + m[1].replace(", ", " --unlabelled ") + "`", text
    )
    text = re.sub(
        r"`(\w+_key|use_rep|layer|reference_type|baseline)(=|`)", lambda m: f"`--{m[1]}{m[2]}".replace("_", "-"), text
    )
    typer.echo(f"{kind}: {text}", err=True)


def main() -> None:
    """Run a command. The exit code is 1 for bad input, 2 for bad usage and 130 after Ctrl-C."""
    logging.basicConfig(format="%(message)s")
    warnings.showwarning = lambda message, *_, **__: _say("warning", message)
    try:
        app()
    except (ValueError, OSError, MemoryError) as error:
        _say("error", str(error) or "There is not enough memory.")
        sys.exit(1)
