"""How cellprev speaks to its users: the log, warnings and progress bars."""

import logging
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from types import FrameType

logger = logging.getLogger("cellprev")


BAR_DELAY = 2.0  # seconds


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


@contextmanager
def _repeated(redraw: Callable[[], object]) -> Iterator[None]:
    """Call `redraw` now and then, for as long as the block runs."""
    finished = threading.Event()

    def repeat() -> None:
        while not finished.wait(BAR_DELAY / 2):
            redraw()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def progress[T](steps: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
    """Show a progress bar once the steps have taken two seconds. `TQDM_DISABLE=1` hides it."""
    from tqdm import tqdm

    remaining = iter(steps)
    with tqdm(steps, desc=title, total=total, delay=BAR_DELAY, miniters=0, leave=False) as bar:
        with _repeated(lambda: bar.update(0)):  # the first step can be long, or have to compile
            first = list(islice(remaining, 1))
        for step in chain(first, remaining):
            yield step
            bar.update()
