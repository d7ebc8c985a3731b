"""Tables of text, as people, spreadsheets and R save them."""

import csv
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, NamedTuple

import pandas as pd
from pandas.io.common import get_handle

from .._messages import examples
from . import obs

DELIMITERS = ",\t; "
HEADER_LINES = 50  # in which the header is looked for


@contextmanager
def opened_text(path: str | os.PathLike[str]) -> Iterator[IO[str]]:
    """Open a UTF-8 file that may be compressed. If it cannot be read to its end, say why."""
    name = os.fspath(path)
    if not os.path.isfile(name):
        raise ValueError(f"There is no file {name!r}.")
    try:
        with get_handle(name, "r", encoding="utf-8-sig", compression="infer") as handles:
            yield handles.handle
    except UnicodeError:
        raise ValueError(f"{name!r} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except csv.Error as error:
        raise ValueError(f"{name!r} is not a valid table: {error}. Check its quotes.") from None
    except (EOFError, OSError, zlib.error, zipfile.BadZipFile) as error:
        raise ValueError(f"Cannot read {name!r}. Is it damaged or cut short? ({error})") from None


def split_line(line: str, delimiter: str) -> list[str]:
    """Return one line's fields."""
    return [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


class Header(NamedTuple):
    """Where a table starts."""

    line: int
    delimiter: str
    names: list[str]


def _find_header(lines: list[str], has_names: Callable[[list[str]], bool] | None) -> Header | None:
    """Return the first line that `has_names` or, without that test, that is as wide as the table."""
    head = lines[:HEADER_LINES]
    last_row = next((line for line in reversed(head) if line.strip(DELIMITERS + "\r\n")), "")
    is_spaced = last_row.startswith('"') or not set(last_row) & set(DELIMITERS[:-1])
    for number, line in enumerate(head):
        for delimiter in DELIMITERS if is_spaced else DELIMITERS[:-1]:
            names = split_line(line, delimiter)
            width = len(split_line(last_row, delimiter))
            is_full = any(names[1:]) and len(names) >= width > 1
            # R gives its column of row names no name, and writes no title.
            is_short = number == 0 and len(names) == width - 1 and _starts_rows(head[1:2], delimiter, width)
            if has_names is None or delimiter == " " or len(names) < 2:
                is_header = (is_full or is_short) and (has_names is None or has_names(names))
            else:
                is_header = has_names(names)
            if is_header:
                return Header(number, delimiter, names)
    return None


def _starts_rows(lines: list[str], delimiter: str, width: int) -> bool:
    return any(len(row := split_line(line, delimiter)) == width and bool(row[0]) for line in lines)


def read_table(path: str | os.PathLike[str], needed: Sequence[str] = (), one_of: Sequence[str] = ()) -> pd.DataFrame:
    """Read a table as text, so that a sample "007" keeps its name. Blank cells are missing, and so is R's bare NA.

    The header is the first row that has all `needed` names and one of `one_of`, in any letter case, so titles above it
    are passed over. Those columns take the spelling asked for.
    """
    name = os.fspath(path)
    asked = dict(zip(obs.folded([*needed, *one_of]), [*needed, *one_of], strict=True))

    def fields(row: list[str]) -> list[str]:
        return [asked.get(field.casefold(), field) for field in map(obs.text, row)]

    def has_names(row: list[str]) -> bool:
        return set(needed) <= set(fields(row)) and (not one_of or not set(one_of).isdisjoint(fields(row)))

    with opened_text(path) as file:
        lines = file.readlines()
        found = _find_header(lines, has_names if asked else None)
        if found is None:
            columns = " and ".join(
                filter(None, [", ".join(map(repr, needed)), " or ".join(map(repr, dict.fromkeys(one_of)))])
            )
            start = "".join(lines[:5])[:80]
            raise ValueError(f"{name!r} has no header row with {columns or 'two names'}. It starts with {start!r}.")
        header = fields(found.names)
        body = lines[found.line + 1 :]
        reader = csv.reader(body, delimiter=found.delimiter, skipinitialspace=True, strict=True)
        rows = [(found.line + 1 + reader.line_num, [obs.text(field) for field in row]) for row in reader]
    rows = [(number, row) for number, row in rows if any(row) and (len(row) != len(header) or fields(row) != header)]
    has_row_names = all(len(row) == len(header) + 1 for _, row in rows) and any(row[-1] for _, row in rows)
    if has_row_names:
        header = ["", *header]
    for number, row in rows:
        if any(row[len(header) :]):
            raise ValueError(
                f"Line {number} of {name!r} has more values than the header has names: {examples(row, 8)}."
            )
    if repeated := {column for column in header if column and header.count(column) > 1}:
        raise ValueError(f"{name!r} has several columns named {examples(repeated)}.")
    padded = [(row + [""] * len(header))[: len(header)] for _, row in rows]
    table = pd.DataFrame(padded, columns=header, dtype=object)
    has_name_or_values = [bool(column) or (table.iloc[:, i] != "").any() for i, column in enumerate(header)]
    table = table.loc[:, has_name_or_values]
    is_from_r = has_row_names or lines[found.line].startswith('"')
    bare_na_is_missing = is_from_r and not any('"NA"' in line for line in body)
    return table.mask(table.isin(["", "NA"] if bare_na_is_missing else [""]))
