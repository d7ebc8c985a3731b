"""Find the matrices under a folder, one for each run."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from anndata import AnnData

from .._folder import OWN_NAMES, RECORD
from .._messages import examples, logger
from .._spelling import option
from . import names
from .stores import holds_cells, is_zarr, read_store
from .text import looks_like_counts, read_counts
from .triplets import find_triplets, read_triplet

MAX_DEPTH = 7
SKIPPED_FOLDERS = re.compile(
    r"[._].*|analysis|spatial|vdj_\w+|SC_\w+_CS|Velocyto|SJ|\w+_peak_bc_matrix|\w+_tf_bc_matrix"
)
STORES = (".h5ad", ".h5mu", ".h5")
FROM_SEURAT = (
    "Export it from R, and read the folder 'cells': "
    'x <- SeuratObject::LayerData(SeuratObject::JoinLayers(as(object[["RNA"]], "Assay5")), "counts"); '
    'dir.create("cells"); Matrix::writeMM(x, "cells/matrix.mtx"); writeLines(rownames(x), "cells/features.tsv"); '
    'writeLines(colnames(x), "cells/barcodes.tsv"); write.csv(object[[]], "cells/metadata.csv")'
)
CONVERSIONS = {
    r"rds|rdata|rda|robj|h5seurat|qs": FROM_SEURAT,
    r"loom": "Convert it with `anndata.io.read_loom(path).write_h5ad('cells.h5ad')`.",
    r"tar|tgz|zip": "Unpack it, and read the folder.",
    r"xlsx?": "Save it as 'CSV UTF-8'.",
}


class Source(NamedTuple):
    """One matrix, and the tables of its cells that lie beside it."""

    path: Path
    read: Callable[[], AnnData]
    run: tuple[str, ...]
    is_pipeline_output: bool = False
    is_store: bool = False
    tables: tuple[Path, ...] = ()

    @property
    def preference(self) -> tuple[bool, ...]:
        """Among forms of one matrix: filtered before raw, counts before others, and then the quickest to read."""
        own_parts = "/".join(self.path.parts[-3:]).casefold()
        return (
            bool(re.search(r"(^|[/._-])(raw[/_]|unfiltered)|raw\.(h5|mtx)", own_parts)) and self.is_pipeline_output,
            "genefull" in own_parts,
            names.is_named(self.path, "tpm|norm(ali[sz]ed)?"),
            not self.is_store,
            self.path.suffix == ".h5",  # which needs scanpy
            names.is_text(self.path),
        )


def _store(path: Path) -> Source:
    is_10x = path.suffix == ".h5"
    return Source(path, partial(read_store, path), names.run_of(path), is_pipeline_output=is_10x, is_store=not is_10x)


def _text(path: Path) -> Source:
    return Source(path, partial(read_counts, path), names.run_of(path))


def _unreadable(paths: list[Path], otherwise: str) -> ValueError:
    for endings, advice in CONVERSIONS.items():
        for path in paths:
            if re.search(rf"(?i)\.({endings})(\.gz)?$", path.name):
                return ValueError(f"cellprev does not read {str(path)!r}. {advice}")
    return ValueError(
        f"{otherwise} cellprev reads .h5ad, zarr, .h5mu, 10x and 3CA output, text tables of counts, folders of these, "
        "and sample sheets."
    )


def _folders(root: Path, depth: int = 0) -> Iterator[tuple[list[Path], list[Path]]]:
    """Yield the files and the zarr stores of each folder, without what cellprev itself has written."""
    entries = sorted(path for path in root.iterdir() if not path.name.startswith("."))
    if (root / RECORD).exists():
        entries = [path for path in entries if path.name not in OWN_NAMES]
    folders = [path for path in entries if path.is_dir()]
    yield [path for path in entries if not path.is_dir()], [path for path in folders if is_zarr(path)]
    for folder in folders:
        leads_back = os.path.commonpath([folder.resolve(), root.resolve()]) == str(folder.resolve())
        if depth < MAX_DEPTH and not (leads_back or is_zarr(folder) or SKIPPED_FOLDERS.fullmatch(folder.name)):
            yield from _folders(folder, depth + 1)


def _triplets(files: list[Path]) -> tuple[list[Source], list[Path]]:
    """Return a folder's triplets, and its other files."""
    sources = []
    used = set()
    for triplet in find_triplets(files):
        run = names.run_of(triplet.matrix)
        if triplet.is_3ca:  # whose files are not named for a sample
            run = (*names.run_of(triplet.matrix.with_name("matrix.mtx")), *re.findall(r"\d+", triplet.cells.name)[:1])
        sources.append(Source(triplet.matrix, partial(read_triplet, triplet), run, is_pipeline_output=True))
        used |= {triplet.matrix, triplet.genes, triplet.cells}
    return sources, [path for path in files if path not in used]


def _with_tables(source: Source, files: list[Path]) -> Source:
    tables = [path for path in files if names.is_text(path) and names.is_named(path, names.FACT_WORDS)]
    own_name = names.ACCESSION.sub("", source.run[-1])
    beside = [path for path in tables if path.parent == source.path.parent]
    return source._replace(
        tables=tuple(path for path in beside if names.ACCESSION.sub("", names.run_of(path)[-1]) == own_name)
    )


def _find_in_folder(root: Path) -> list[Source]:
    sources: list[Source] = []
    others: list[Path] = []
    for files, zarrs in _folders(root):
        triplets, files = _triplets(files)
        stores = [path for path in files if path.suffix in STORES and holds_cells(path)]
        sources += [*triplets, *map(_store, [*zarrs, *stores])]
        others += [path for path in files if path.suffix not in STORES]

    # Whatever else lies in a run's own folder was made from that run.
    runs = {source.run for source in sources if source.is_pipeline_output and source.run == _folder_run(source.path)}
    loose = [path for path in others if _folder_run(path) not in runs]
    sources = [
        source for source in sources if source.is_pipeline_output or _folder_run(source.path) not in runs - {source.run}
    ]
    for path in filter(names.is_text, loose):
        if not names.is_named(path, names.FACT_WORDS) and (
            names.is_named(path, names.MATRIX_WORDS) or looks_like_counts(path)
        ):
            sources.append(_text(path))
    if not sources:
        found = examples(sorted(path.name for path in root.iterdir()))
        raise _unreadable(others, f"There are no cells in {str(root)!r}, which has: {found}.")

    best: dict[tuple[str, ...], Source] = {}
    for source in sorted(sources, key=lambda source: source.preference):
        best.setdefault(source.run, source)
    # `cellranger multi` keeps the raw matrix of a whole pool above its samples.
    pools = {run[:-1] for run in best}
    chosen = [_with_tables(best[run], others) for run in sorted(best) if not (run in pools and best[run].preference[0])]
    read = {path for source in chosen for path in (source.path, *source.tables)}
    if passed := [
        path.name for path in [*loose, *(s.path for s in sources if not s.is_pipeline_output)] if path not in read
    ]:
        logger.warning(
            "In %r, these files are passed over: %s. A table of cells goes in %s, and one of samples in %s.",
            str(root),
            examples(dict.fromkeys(passed), 10),
            option("labels"),
            option("samples"),
        )
    return chosen


def _folder_run(path: Path) -> tuple[str, ...]:
    return names.run_of(path.with_name("matrix.mtx"))


def find_sources(path: Path) -> list[Source]:
    """Return the matrix in a file, or those under a folder."""
    if not path.exists():
        raise ValueError(f"There is no file or folder {str(path)!r}.")
    if path.is_dir():
        return [_store(path)] if is_zarr(path) or path.suffix == ".zarr" else _find_in_folder(path)
    if path.suffix in STORES:
        if not holds_cells(path):
            raise ValueError(
                f"{str(path)!r} holds no cells. If it is a saved reference, pass it as {option('reference')}."
            )
        return [_store(path)]
    siblings = sorted(path.parent.iterdir())
    if names.is_text(path):
        return [_with_tables(_text(path), siblings)]
    if ".mtx" in path.suffixes[-2:]:
        found = [_with_tables(source, siblings) for source in _triplets(siblings)[0] if source.path.name == path.name]
        if found:
            return found
    raise _unreadable([path], f"{str(path)!r} is of no known format.")
