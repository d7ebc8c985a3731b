"""A table of counts in text, with its genes in rows or in columns."""

import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._input import DELIMITERS, opened_text, split_line
from .._messages import examples

HEAD_LINES = 30
CHUNK_ENTRIES = 2**23
MIN_COLUMNS = 30  # of numbers, in a file that nobody said holds counts. Tables of facts about cells have fewer
# What HTSeq and STAR append to the genes, and what featureCounts puts before the cells.
NOT_GENES = re.compile(r"_*(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)|N_\w+|(?i:total|sum)")
NOT_CELLS = re.compile(r"(?i)start|end|length|chr|strand|entrez_?(gene)?_?id|total|sum")
GENE_NAME = re.compile(r"(?i)ens[a-z]*g\d{6}|gene|(rp[ls]|slc|znf|zfp|tmem|ndufa|cox|psm[abd])\d|mt-")
CELL_NAME = re.compile(r"[ACGTN]{8}|(?i:cell|barcode)")
ROW_ID = re.compile(r"(?i)|x|v1|index|\.\.\.1|.*(gene|entrez).*id")
SPREAD_RATIO = 1.5  # of the logs of the genes' means to those of the cells'


class Layout(NamedTuple):
    """How a table's head is laid out."""

    delimiter: str
    header_line: int
    names: list[str]  # one for each field of a row
    is_number: np.ndarray  # marks the fields that hold values


def _is_number(field: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d[\d.,]*|\.\d+)(e[-+]?\d+)?", field, re.IGNORECASE))


def _used(fields: list[str]) -> list[str]:
    """Drop the empty fields at the end of a line."""
    return fields[: max((place + 1 for place, field in enumerate(fields) if field), default=0)]


def _delimiter(row: str) -> str:
    """Prefer tabs and semicolons, since names may hold commas and spaces, and numbers decimal commas."""
    return next((mark for mark in "\t;," if any(map(_is_number, split_line(row, mark)[1:]))), " ")


def find_layout(path: Path) -> Layout | None:
    """Return the layout of a table whose rows are a name and then mostly numbers, under a header and any titles."""
    with opened_text(path) as file:
        lines = list(islice(file, HEAD_LINES))
        last = max([line for line in lines if line.strip(DELIMITERS + "\r\n")][-2:], key=len, default="")
        delimiter = _delimiter(last)
        rows = [_used(split_line(line, delimiter)) for line in lines]
    width = max(map(len, [row for row in rows if row][-3:] or [[]]))
    full = [number for number, row in enumerate(rows) if len(row) >= max(2, width - 1) and not row[0].startswith("# ")]
    if len(full) < 2:
        return None
    header, *body = (rows[number] for number in full)
    width = max(map(len, body))
    if width - len(header) not in (0, 1):
        return None
    numbers = np.array([[_is_number(field) for field in row] + [False] * (width - len(row)) for row in body])
    is_number = numbers.mean(0) > 0.5
    names = [""] * (width - len(header)) + header
    if is_number.all() or ROW_ID.fullmatch(names[0]):  # names can be numbers too
        is_number[0] = False
    return Layout(delimiter, full[0], names, is_number) if is_number.mean() >= 0.4 else None


def looks_like_counts(path: Path) -> bool:
    """Tell from its head whether a file holds counts."""
    layout = find_layout(path)
    return layout is not None and layout.is_number.sum() >= MIN_COLUMNS


def _values(chunk: pd.DataFrame, path: Path, row_names: pd.Series, names: list[str]) -> np.ndarray:
    """Return a chunk as numbers, or say which entry is not one."""
    has_text = any(kind.kind not in "iuf" for kind in set(chunk.dtypes))
    numbers = chunk.apply(pd.to_numeric, errors="coerce") if has_text else chunk
    values = numbers.to_numpy(np.float32)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        entry = chunk.iat[row, column]
        problem = f"{str(entry)!r}. Write plain numbers, with a decimal point."
        if pd.isna(entry):
            problem = "no value. Is the file cut short?"
        place = f"the row {row_names.iloc[row]!r} and column {names[chunk.columns[column]]!r}"
        raise ValueError(f"In {str(path)!r}, {place} have {problem}")
    return values


def _read_body(path: Path, layout: Layout) -> tuple[pd.DataFrame, sparse.csr_matrix]:
    """Return the fields that hold text, and the values. Only a chunk at a time is dense."""
    text_fields = np.flatnonzero(~layout.is_number).tolist()
    texts, blocks = [], []
    with opened_text(path) as file:
        for _ in range(layout.header_line + 1):
            file.readline()
        try:
            for chunk in pd.read_csv(
                file,
                sep=layout.delimiter,
                header=None,
                dtype=dict.fromkeys(text_fields, object),
                keep_default_na=False,  # "NA" and "nan" are genes
                na_values=[""],
                skipinitialspace=True,
                low_memory=False,
                chunksize=max(1, CHUNK_ENTRIES // len(layout.names)),
            ):
                if chunk[0].isna().any():
                    chunk = chunk.dropna(how="all")
                if chunk.iloc[:, len(layout.names) :].notna().any(axis=None):
                    raise pd.errors.ParserError("the header has too few names")
                chunk = chunk.reindex(columns=range(len(layout.names)))
                texts.append(chunk[text_fields].fillna("").astype(str).apply(lambda values: values.str.strip()))
                blocks.append(
                    sparse.csr_matrix(
                        _values(chunk.drop(columns=text_fields), path, texts[-1].iloc[:, 0], layout.names)
                    )
                )
        except pd.errors.ParserError as error:
            raise ValueError(f"The rows of {str(path)!r} are not all of one length: {error}") from None
    text = pd.concat(texts, ignore_index=True).rename(columns=lambda field: layout.names[field] or f"field {field}")
    return text, sparse.vstack(blocks, format="csr")


def _gene_likeness(names: pd.Index) -> int:
    some = names[:: max(1, len(names) // 2000)]
    are_cells = np.mean([bool(CELL_NAME.search(name)) for name in some]) > 0.5
    return -1 if are_cells else int(np.mean([bool(GENE_NAME.match(name)) for name in some]) > 0.01)


def _genes_are_rows(corner: str, rows: pd.Index, columns: pd.Index, values: sparse.csr_matrix, path: Path) -> bool:
    """Go by the names, then by the header's first word, then by the means, which differ far more between genes."""
    if likeness := _gene_likeness(rows) - _gene_likeness(columns):
        return likeness > 0
    if re.search(r"(?i)gene|symbol|feature|cell|barcode", corner):
        return not CELL_NAME.search(corner)
    totals = (np.asarray(abs(values).sum(axis)).ravel() for axis in (1, 0))
    of_rows, of_columns = (np.log(total + total.mean() / 100 + 1e-9).std() for total in totals)
    if max(of_rows, of_columns) <= SPREAD_RATIO * min(of_rows, of_columns):
        raise ValueError(
            f"It is unclear whether the rows of {str(path)!r}, such as {examples(rows, 3)}, are genes or cells. Write "
            "'gene' or 'cell' at the start of its header."
        )
    return bool(of_rows > of_columns)


def read_counts(path: Path) -> AnnData:
    """Read a table of counts. Further columns of text go to `var` or `obs`."""
    layout = find_layout(path)
    if layout is None:
        raise ValueError(
            f"{str(path)!r} is neither a table of counts, with a header and a name at the start of each row, nor a "
            "sample sheet, with the columns 'sample' and 'path'."
        )
    text, values = _read_body(path, layout)
    if text.shape[1] > 1 and text.iloc[:, 0].str.isdigit().all():  # row numbers, or IDs beside symbols
        text = text.iloc[:, 1:]
    rows = text.iloc[:, 1:].set_axis(pd.Index(text.iloc[:, 0].to_numpy(object)))
    if rows.index.nunique() <= len(rows) / 2:
        raise ValueError(f"The rows of {str(path)!r} have no names: they start with {examples(rows.index)}. Add them.")
    columns = pd.DataFrame(index=pd.Index(np.array(layout.names, object)[layout.is_number]))
    if all(_is_number(name) for name in columns.index) and columns.index.has_duplicates:
        raise ValueError(f"{str(path)!r} has no header: its first row holds {examples(columns.index)}. Add the names.")
    if _genes_are_rows(text.columns[0], rows.index, columns.index, values, path):
        cells, genes, values = columns, rows, values.T.tocsr()
    else:
        cells, genes = rows.mask(rows == "").astype("category"), columns
    is_cell = np.array([not NOT_CELLS.fullmatch(name) for name in cells.index])
    is_gene = np.array([not NOT_GENES.fullmatch(name) for name in genes.index])
    if not (is_cell.all() and is_gene.all()):
        values = values[is_cell][:, is_gene]
    return AnnData(values, obs=cells[is_cell], var=genes[is_gene])
