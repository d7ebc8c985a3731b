"""A sample sheet: a row for each sample, with its file and any facts about it."""

import os
from itertools import islice
from pathlib import Path, PureWindowsPath

import pandas as pd

from .._input import DELIMITERS, HEADER_LINES, opened_text, read_table, split_line
from .._messages import examples
from .names import is_text

COLUMNS = ["sample", "path"]


def is_sheet(path: Path) -> bool:
    """Tell a sample sheet from a table of counts."""
    if not is_text(path) or not path.is_file():
        return False
    with opened_text(path) as file:
        lines = [line.casefold() for line in islice(file, HEADER_LINES)]
        return any("path" in split_line(line, mark) for line in lines if "path" in line for mark in DELIMITERS)


def read_sample_sheet(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a CSV or TSV with the columns `sample` and `path`, indexed by sample. Paths are relative to the sheet.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> import cellprev as cpv
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "samples.csv")
    ...     _ = path.write_text("sample,path,arm\\nP1,P1.h5ad,control\\nP2,P2.h5ad,treated")
    ...     cpv.datasets.read_sample_sheet(path)["arm"].to_dict()
    {'P1': 'control', 'P2': 'treated'}
    """
    sheet = read_table(path, COLUMNS).drop_duplicates()
    gaps = sheet[sheet[COLUMNS].isna().any(axis=1)]
    if sheet.empty or len(gaps):
        row = f", unlike the row with {examples(gaps.iloc[0].dropna())}" if len(gaps) else ""
        raise ValueError(f"{os.fspath(path)!r} needs rows that each have a sample and a path{row}.")
    for name in COLUMNS:
        repeated = sheet[name][sheet[name].duplicated()]
        if len(repeated):
            raise ValueError(f"{os.fspath(path)!r} has the {name} {examples(repeated)} in more than one row.")
    paths = [str(Path(path).parent / PureWindowsPath(relative).as_posix()) for relative in sheet["path"]]
    return sheet.assign(path=paths).set_index("sample")
