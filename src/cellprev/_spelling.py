"""How messages name an option: as an argument in Python, or as a flag on the command line."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

_flags: ContextVar[Mapping[str, str]] = ContextVar("flags")
_NO_VALUE = object()


@contextmanager
def as_flags(flags: Mapping[str, str]) -> Iterator[None]:
    """Within this block, have :func:`option` spell each argument in `flags` as the flag that it maps to."""
    token = _flags.set(flags)
    try:
        yield
    finally:
        _flags.reset(token)


def option(name: str, value: object = _NO_VALUE) -> str:
    """Quote an option for a message, with or without a value, as the user would type it.

    Examples
    --------
    >>> print(option("label_key", "type"))
    `label_key='type'`
    >>> with as_flags({"label_key": "--label-key", "unlabelled": "--unlabelled"}):
    ...     print(option("label_key"), option("label_key", "type"), option("unlabelled", ["?", "NA"]))
    `--label-key` `--label-key='type'` `--unlabelled '?' --unlabelled 'NA'`
    """
    flag = _flags.get({}).get(name)
    if value is _NO_VALUE:
        return f"`{flag or name}`"
    if flag and isinstance(value, list):
        # A list is given by repeating the flag, and an empty one as the empty string.
        repeats = " ".join(f"{flag} {item!r}" for item in value or [""])
        return f"`{repeats}`"
    return f"`{flag or name}={value!r}`"
