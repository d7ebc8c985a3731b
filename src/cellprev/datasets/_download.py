"""The manifest, and getting its files."""

import os
import shutil
import tarfile
import time
from collections.abc import Container
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from .._files import replacing
from .._messages import examples

Folder = str | os.PathLike[str] | None

RETRY_SECONDS = 1, 4


def manifest() -> dict[str, dict[str, Any]]:
    """Return each public data set's source, citation, terms, files, checksums, units and samples.

    Examples
    --------
    >>> import cellprev as cpv
    >>> cpv.datasets.manifest()["vangalen2019"]["source"]
    'GEO, GSE116256'
    """
    return yaml.safe_load(resources.files(__package__).joinpath("data_manifest.yaml").read_text("utf-8"))


def _intact(path: Path, checksum: str | None) -> bool:
    """Check a file's checksum. Where none is known, it must at least read to its end, and not be an error page."""
    import gzip
    import zlib

    import pooch

    if not path.is_file() or not path.stat().st_size:
        return False
    if checksum is not None:
        algorithm, digest = checksum.split(":")
        return pooch.file_hash(str(path), algorithm) == digest
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            start = file.read(2**10)
            while file.read(2**24):
                pass
    except OSError, EOFError, zlib.error:
        return False
    return bool(start) and not start.lstrip().lower().startswith((b"<!doctype", b"<html"))


def _extract(path: Path, wanted: Container[str]) -> None:
    """Put an archive's wanted files beside it, whatever folders it names for them."""
    with tarfile.open(path) as archive:
        for member in archive:
            name = Path(member.name).name
            if name not in wanted or not member.isfile():
                continue
            if content := archive.extractfile(member):
                with replacing(path.parent / name) as draft, draft.open("wb") as copy:
                    shutil.copyfileobj(content, copy)


def _retrieve(address: str, path: Path) -> None:
    """Download a file, trying again after a fault that may pass."""
    import pooch
    import requests

    for pause in (*RETRY_SECONDS, None):
        try:
            pooch.HTTPDownloader(progressbar=True, timeout=60)(address, str(path), None)
            return
        except requests.RequestException as error:
            status = getattr(error.response, "status_code", None)
            if pause is None or (status is not None and status < 500 and status not in (408, 429)):
                raise
            time.sleep(pause)


def _download(name: str, address: str, wanted: dict[str, str | None], cache: Path) -> None:
    """Fetch a file or an archive, and move into the cache only the wanted files that are intact."""
    by_hand = f"Try again, or download {address} by hand and pass the folder of its files as `folder`."
    with TemporaryDirectory(dir=cache, prefix=".cellprev-") as scratch:
        path = Path(scratch, name)
        try:
            _retrieve(address, path)
            if path.suffix == ".tar":
                _extract(path, wanted)
        except (OSError, tarfile.TarError) as error:
            raise ValueError(f"The download of {name} failed: {error}. {by_hand}") from error
        files = list(wanted) if path.suffix == ".tar" else [name]
        if bad := [file for file in files if not _intact(Path(scratch, file), wanted[file])]:
            raise ValueError(f"The download of {examples(bad)} is incomplete or has a wrong checksum. {by_hand}")
        for file in files:
            Path(scratch, file).replace(cache / file)


def fetch(name: str, folder: Folder) -> Path:
    """Return a folder with a data set's checked files: the user's, or else the cache, filled by downloading."""
    import pooch

    entry = manifest()[name]
    if folder is None and not entry["downloads"]:
        raise ValueError(
            f"{name} must be downloaded by hand. Get {examples(entry['files'])} from {entry['source']}, and pass their "
            "folder as `folder`."
        )
    cache = Path(os.environ.get("CELLPREV_CACHE") or pooch.os_cache("cellprev"), name)
    place = cache if folder is None else Path(folder)
    wanted = {file: checksum for file, checksum in entry["files"].items() if not _intact(place / file, checksum)}
    if folder is not None and wanted:
        missing = [file for file in wanted if not (place / file).is_file()]
        problem = (
            f"lacks {examples(missing)}" if missing else f"has a damaged file or a wrong checksum: {examples(wanted)}"
        )
        raise ValueError(f"The folder {str(place)!r} {problem}. The files come from {entry['source']}.")
    for download, address in entry["downloads"].items():
        if download in wanted or (wanted and download.endswith(".tar")):
            try:
                place.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise ValueError(f"Cannot make the cache {str(place)!r}. Name another in CELLPREV_CACHE.") from error
            _download(download, address, wanted, place)
    return place
