"""What the names of files, folders and barcodes say about samples."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

from .._input import Coded, in_order

COMPRESSION = r"(\.(gz|bz2|xz|zip))?"
TEXT_ENDING = re.compile(rf"(?i)\.(csv|tsv|txt|tab){COMPRESSION}$")
ENDING = re.compile(rf"(?i)(\.(csv|tsv|txt|tab|mtx|h5|h5ad|h5mu|zarr))?{COMPRESSION}$")
ACCESSION = re.compile(r"^GS[EM]\d+[._-]+(?=.)")
# Parts of a path that say what made a matrix, and not of which sample.
PIPELINE_FOLDER = re.compile(r"(?i)outs|count|multi|per_sample_outs|gene|genefull\w*|filtered|raw|counts_(un)?filtered")
PIPELINE_WORDS = re.compile(r"(?i)[._-]?((sample_)?(filtered|raw)_(feature|gene)_bc_matri(x|ces)(_h5|_mex)?|solo\.out)")
MATRIX_WORDS = r"matrix|counts?|umis?|dem|dge|expr(ession)?|exp_data|tpm|norm(ali[sz]ed)?|filtered|raw|cellbender"
FACT_WORDS = r"anno(tations?)?|meta([._-]?data)?|labels?|cell[._-]?types?|obs"
MATRIX_ENDING = rf"((^|[._ -])(genes?[._ -])?({MATRIX_WORDS}))*"
FACT_ENDING = rf"((^|[._ -])(cells?[._ -])?({FACT_WORDS}))*"
NUCLEOTIDES = r"[ACGTN]{6,}"
MIN_CELLS = 10  # on average, in the samples that barcodes name


def is_text(path: Path) -> bool:
    return bool(TEXT_ENDING.search(path.name))


def stem(path: Path) -> str:
    """Return a file's name without its format and compression."""
    return ENDING.sub("", path.name, count=1)


def _ending(path: Path, name: str) -> str:
    """Return the words at the end of a file's name that say what it holds. Only text can be a table of facts."""
    words = MATRIX_ENDING + FACT_ENDING * is_text(path)
    found = re.search(rf"(?i){words}[._ -]*$", name)
    return "" if found is None else found.group()


def is_named(path: Path, words: str) -> bool:
    """Tell whether one of the words at the end of a file's name is among these."""
    return bool(re.search(rf"(?i)(?<![a-z])({words})(?![a-z])", _ending(path, stem(path))))


def run_of(path: Path) -> tuple[str, ...]:
    """Return the parts of a file's path that belong to its sample. Two forms of one matrix have the same ones."""
    *folders, _ = Path(os.path.abspath(path)).parts[1:]
    parts = []
    for parent, folder in zip(["", *folders], folders, strict=False):
        is_genome = "_gene_bc_matrices" in parent  # Cell Ranger 2 has a folder for each
        parts.append("" if is_genome or PIPELINE_FOLDER.fullmatch(folder) else PIPELINE_WORDS.sub("", folder))
    own = re.sub(r"(?i)[._-]matrix(?=[._-])", "", PIPELINE_WORDS.sub("", stem(path)))
    parts.append(own.removesuffix(_ending(path, own)))
    run: list[str] = []
    for part in filter(None, parts):
        if not run or ACCESSION.sub("", part) != ACCESSION.sub("", run[-1]):
            run.append(part)
    return tuple(run) or (stem(path),)


def sample_names(runs: list[tuple[str, ...]]) -> list[str]:
    """Name each run by its last part, or by as many more as tell it from the others."""
    while len(runs) > 1 and min(map(len, runs)) > 1 and len({run[-1] for run in runs}) == 1:  # as with "adata.h5ad"
        runs = [run[:-1] for run in runs]
    names = pd.Series([ACCESSION.sub("", run[-1]) for run in runs])
    for n_parts in range(1, max(map(len, runs)) + 1):
        names = names.mask(names.duplicated(keep=False), pd.Series(["_".join(run[-n_parts:]) for run in runs]))
    return names.tolist()


def samples_in_barcodes(barcodes: pd.Index) -> Coded | None:
    """Return the samples that a merged matrix marks in its barcodes: "AAAC-2" of `cellranger aggr`, or "P1_AAAC-1"."""
    names = pd.Series(barcodes.astype(str))
    if names.str.contains(NUCLEOTIDES).all():
        marks = names.str.replace(NUCLEOTIDES, "", regex=True)
        if marks.str.endswith("-1").all():
            marks = marks.str.removesuffix("-1")
        marks = marks.str.strip("_:.- ")
    else:
        marks = names.str.extract(r"^[A-Z]+\d*-(\d{1,3})$")[0]
    if marks.isna().any() or not 1 < marks.nunique() <= len(names) / MIN_CELLS:
        return None
    return in_order(marks.to_numpy(np.str_))
