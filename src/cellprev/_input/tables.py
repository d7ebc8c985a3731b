"""Small tables, as people and spreadsheets save them."""

import csv
import io
import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from .._messages import examples
from . import obs

DELIMITERS = ",\t;"
HEADER_LINES = 50  # in which the header is looked for


def read_table(path: str | os.PathLike[str], needed: Sequence[str] = (), one_of: Sequence[str] = ()) -> pd.DataFrame:
    """Read CSV or TSV as text, so that a sample "007" or a type "NA" keeps its name. Blank cells are missing.

    The header is the first row that has all `needed` names and one of `one_of`, in any letter case, so titles above it
    are passed over. Those columns take the spelling asked for.
    """
    name = os.fspath(path)
    try:
        text = Path(path).read_text("utf-8-sig")
    except UnicodeError:
        raise ValueError(f"{name!r} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    asked = dict(zip(obs.folded([*needed, *one_of]), [*needed, *one_of], strict=True))
    lines = io.StringIO(text).readlines()

    def fields(row: list[str]) -> list[str]:
        return [asked.get(field.casefold(), field) for field in map(obs.text, row)]

    def find_header() -> tuple[int, str, list[str]] | None:
        for number, line in enumerate(lines[:HEADER_LINES]):
            for delimiter in DELIMITERS:
                names = fields(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
                has_needed = set(needed) <= set(names)
                has_one = not one_of or not set(one_of).isdisjoint(names)
                if len(names) > 1 and has_needed and has_one:
                    return number, delimiter, names
        return None

    try:
        if (found := find_header()) is None:
            columns = " and ".join(filter(None, [", ".join(map(repr, needed)), " or ".join(map(repr, one_of))]))
            raise ValueError(f"{name!r} has no header row with {columns}. It starts with {text[:80]!r}.")
        start, delimiter, header = found
        reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
        rows = [(start + 1 + reader.line_num, [obs.text(field) for field in row]) for row in reader]
    except csv.Error as error:
        raise ValueError(f"{name!r} is not a valid table: {error}. Check its quotes.") from None
    rows = [(number, row) for number, row in rows if any(row) and fields(row) != header]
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
    return table.mask(table == "")
