"""Write files so that a failure never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, and rename that file to `path` once the block has succeeded."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {os.fspath(path)!r}: its folder does not exist.")
    with TemporaryDirectory(dir=target.parent, prefix=".cellprev-") as folder:
        draft = Path(folder, target.name)
        yield draft
        draft.replace(target)
