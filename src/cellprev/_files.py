"""Write files so that a failure never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

SCRATCH_PREFIX = ".cellprev-"


class WriteError(OSError, ValueError):
    """A file could not be written, and the old one is as it was."""


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Name `path`, and not some temporary file, if the system refuses a write in this block."""
    try:
        yield
    except OSError as error:
        cause: BaseException = error
        while isinstance(cause, WriteError) and cause.__cause__ is not None:
            cause = cause.__cause__
        reason = getattr(cause, "strerror", None) or cause
        raise WriteError(f"Cannot write {os.fspath(path)!r}: {reason}. Nothing there was changed.") from error


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, and rename that file to `path` once the block has succeeded."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {os.fspath(path)!r}: its folder does not exist.")
    with writing(path), TemporaryDirectory(dir=target.parent, prefix=SCRATCH_PREFIX) as folder:
        draft = Path(folder, target.name)
        yield draft
        draft.replace(target)
