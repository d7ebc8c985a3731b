"""How cellprev speaks to its users: the log, warnings and progress bars."""

import logging
import sys
import warnings
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from types import FrameType
from typing import TypeVar

logger = logging.getLogger("cellprev")

T = TypeVar("T")


class CellprevWarning(UserWarning):
    """The input is doubtful, but could still be answered."""


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside cellprev."""
    package = str(Path(__file__).parent)
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, CellprevWarning, stacklevel=level)


def examples(names: Iterable[object], most: int = 5) -> str:
    """Quote the first few names, for a message."""
    shown = [repr(str(name)) for name in islice(names, most + 1)]
    return ", ".join(shown[:most] + ["..."] * (len(shown) > most)) or "none"


def progress(steps: Iterable[T], title: str, total: int | None = None) -> Iterable[T]:
    """Show a progress bar once the steps have taken two seconds. `TQDM_DISABLE=1` hides it."""
    from tqdm import tqdm

    return tqdm(steps, desc=title, total=total, delay=2, leave=False)
