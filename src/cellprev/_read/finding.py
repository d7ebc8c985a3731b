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
RAW = re.compile(r"(?i)(^|[/._-])(raw[/_]|unfiltered)|raw\.(h5|mtx)")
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
    has_obs: bool = False  # which no table beside it may overrule
    tables: tuple[Path, ...] = ()

    @property
    def is_raw(self) -> bool:
        """Whether its path says that it has every droplet."""
        own_parts = "/".join(self.path.parts[-3:])
        return self.is_pipeline_output and bool(RAW.search(own_parts))

    @property
    def preference(self) -> tuple[bool, ...]:
        """Among forms of one matrix: filtered before raw, counts before others, and then the quickest to read."""
        return (
            self.is_raw,
            "genefull" in "/".join(self.path.parts[-3:]).casefold(),
            names.is_named(self.path, "tpm|norm(ali[sz]ed)?"),
            not names.is_named(self.path, "filtered") and names.is_named(self.path, "raw|cellbender"),
            not self.is_store,
            self.path.suffix in (".h5", ".zarr"),
            names.is_text(self.path),
            self.path.suffix == ".gz",
        )


def _store(path: Path) -> Source:
    is_10x = path.suffix == ".h5"
    return Source(
        path,
        partial(read_store, path),
        names.run_of(path),
        is_pipeline_output=is_10x,
        is_store=not is_10x,
        has_obs=not is_10x,
    )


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
        sources.append(
            Source(triplet.matrix, partial(read_triplet, triplet), run, is_pipeline_output=True, has_obs=triplet.is_3ca)
        )
        used |= {triplet.matrix, triplet.genes, triplet.cells}
    return sources, [path for path in files if path not in used]


def _is_facts(path: Path) -> bool:
    return names.is_text(path) and names.is_named(path, names.FACT_WORDS)


def _is_counts(path: Path) -> bool:
    if not names.is_text(path) or _is_facts(path):
        return False
    return names.is_named(path, names.MATRIX_WORDS) or looks_like_counts(path)


def _with_tables(source: Source, files: list[Path]) -> Source:
    """Add the tables of cells that lie beside a matrix under its name. GEO gives each file an accession of its own."""
    if source.has_obs:
        return source
    own_name = names.ACCESSION.sub("", source.run[-1])
    beside = [path for path in files if path.parent == source.path.parent and _is_facts(path)]
    tables = [path for path in beside if names.ACCESSION.sub("", names.run_of(path)[-1]) == own_name]
    return source._replace(tables=tuple(tables))


def _one_for_each_run(sources: list[Source]) -> list[Source]:
    forms: dict[tuple[str, ...], list[Source]] = {}
    for source in sorted(sources, key=lambda source: (source.run, source.preference)):
        forms.setdefault(source.run, []).append(source)
    for first, *others in forms.values():
        if others and others[0].preference == first.preference:
            raise ValueError(
                f"{str(first.path)!r} and {str(others[0].path)!r} seem to be of one sample. Move one away, or list the "
                "files to read in a sample sheet."
            )
    # `cellranger multi` keeps the raw matrix of a whole pool above its samples.
    pools = {run[:-1] for run in forms}
    return [best for run, (best, *_) in forms.items() if not (run in pools and best.is_raw)]


def _find_in_folder(root: Path) -> list[Source]:
    outputs: list[Source] = []  # of pipelines
    stores: list[Source] = []
    others: list[Path] = []
    for files, zarrs in _folders(root):
        triplets, files = _triplets(files)
        found = [
            *triplets,
            *map(_store, [*zarrs, *(path for path in files if path.suffix in STORES and holds_cells(path))]),
        ]
        outputs += [source for source in found if source.is_pipeline_output]
        stores += [source for source in found if source.is_store]
        others += [path for path in files if path.suffix not in STORES]

    # Whatever else lies in a run's own folder was made from that run.
    runs = {source.run for source in outputs if source.run == _folder_run(source.path)}
    loose = [path for path in others if _folder_run(path) not in runs]
    sources = outputs + [source for source in stores if _folder_run(source.path) not in runs]
    sources += [_text(path) for path in loose if _is_counts(path)]
    if not sources:
        entries = examples(sorted(path.name for path in root.iterdir()))
        raise _unreadable(others, f"There are no cells in {str(root)!r}, which has: {entries}.")

    facts = list(filter(_is_facts, others))
    chosen = [_with_tables(source, facts) for source in _one_for_each_run(sources)]
    read = {path for source in chosen for path in (source.path, *source.tables)}
    if passed := [path.name for path in [*(source.path for source in stores), *loose] if path not in read]:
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
