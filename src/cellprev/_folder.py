"""An output folder: one run's files, which are replaced all together or not at all."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ._files import SCRATCH_PREFIX, writing
from ._messages import examples

RECORD = ".cellprev.json"  # names the folder's own files, with their checksums
TABLES = ("prevalence", "diagnostics", "comparison", "group_shares", "validation", "lineages", "lineage_comparison")
FIGURES = ("composition", "prevalence", "confusion", "validation", "comparison", "groups", "lineages")
REPORT_NAMES = frozenset(
    ["report.html", "settings.json", *(f"{name}.csv" for name in TABLES), *(f"{name}.svg" for name in FIGURES)]
)
OWN_NAMES = REPORT_NAMES | {"result.h5ad", "validation.h5ad", "validation_by_type.csv", "demo.png"}


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_json(path: Path) -> dict:
    with suppress(OSError, ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return {}


def _holds_only_a_result(path: Path) -> bool:
    import h5py

    with suppress(OSError), h5py.File(path, "r") as file:
        return "X" not in file and any(key in file.get("uns", ()) for key in ("prevalence", "validation"))
    return False


def _unrecorded_own(folder: Path) -> set[str]:
    """Know a run's files by their contents, where the hidden record is missing, as after `cp *` or from version 0.1."""
    own = {name for name in ("result.h5ad", "validation.h5ad") if _holds_only_a_result(folder / name)}
    by_type = folder / "validation_by_type.csv"
    if by_type.is_file() and b",interval_score" in by_type.read_bytes():
        own |= {"validation.csv", "validation_by_type.csv", "validation.svg"}
    if "cellprev_version" in str(_read_json(folder / "settings.json").get("prevalence")):
        own |= REPORT_NAMES | {"demo.png"}
    return own


def own_files(folder: Path) -> set[str]:
    """Return the names of the files that cellprev wrote here, and that nobody has changed since."""
    present = {name for name in OWN_NAMES if (folder / name).is_file()}
    if not (folder / RECORD).exists():
        return present & _unrecorded_own(folder)
    checksums = _read_json(folder / RECORD).get("files", {})
    return {name for name in present & set(checksums) if _checksum(folder / name) == checksums[name]}


def check_folder(folder: Path, names: Collection[str] = OWN_NAMES, inputs: Iterable[Path | None] = ()) -> set[str]:
    """Refuse a folder in which writing these `names` would replace a user's file or an input. Return its own files."""
    for path in folder, *folder.parents:
        if path.is_file():
            raise ValueError(f"Cannot write to the folder {str(folder)!r}: {str(path)!r} is a file.")
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise ValueError(f"Cannot write to the folder {str(folder)!r}: you have no permission.")
    own = own_files(folder)
    taken = [name for name in sorted(names) if os.path.lexists(folder / name)]
    sources = {path.resolve() for path in inputs if path is not None}
    if read := [name for name in taken if (folder / name).resolve() in sources]:
        raise ValueError(f"{examples(read)} in {str(folder)!r} is an input, and would be lost. Choose another folder.")
    if foreign := [name for name in taken if name not in own]:
        raise ValueError(
            f"{str(folder)!r} holds {examples(foreign, 10)}, which cellprev did not write or which changed since, and "
            "which would be lost. Choose another folder, or move that away."
        )
    return own


@contextmanager
def replacing_folder(folder: Path, names: Collection[str] = OWN_NAMES, *, result: int | None = None) -> Iterator[Path]:
    """Yield an empty folder, whose files take the place of the earlier run's once the block has succeeded.

    Own files that are not among `names` stay only if they are of the same `result`. Users' files always do.
    """
    check_folder(folder, names)
    with writing(folder), ExitStack() as undo:
        for path in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
            path.mkdir(exist_ok=True)
            undo.callback(_remove_if_empty, path)
        with TemporaryDirectory(dir=folder, prefix=SCRATCH_PREFIX) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            new.mkdir()
            old.mkdir()
            yield new
            own = check_folder(folder, names)
            is_same_result = result is not None and _read_json(folder / RECORD).get("result", result) == result
            kept = own - set(names) if is_same_result else set()
            _swap(folder, new, old, outgoing=own - kept, kept=kept, result=result)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _swap(folder: Path, new: Path, old: Path, *, outgoing: set[str], kept: set[str], result: int | None) -> None:
    """Move all old files out before any new one comes in, so that not even a killed process leaves a mix."""
    incoming = sorted(path.name for path in new.iterdir() if path.name != RECORD)
    checksums = {name: _checksum(new / name) for name in incoming}
    checksums |= {name: _checksum(folder / name) for name in kept}
    (new / RECORD).write_text(json.dumps({"result": result, "files": checksums}, indent=2))
    moves = [(folder / name, old / name) for name in [*sorted(outgoing), RECORD] if (folder / name).exists()]
    moves += [(new / name, folder / name) for name in [RECORD, *incoming]]
    with ExitStack() as undo:
        for source, target in moves:
            undo.callback(_move_back, source, target)
            source.replace(target)
        undo.pop_all()


def _move_back(source: Path, target: Path) -> None:
    if target.exists() and not source.exists():
        target.replace(source)
