"""From what a user names (scans, folders, BIDS roots, manifests) to one row for each scan."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from monai_ad.errors import InputError
from monai_ad.io.dicom import is_dicom, t1_series
from monai_ad.io.manifest import Row, read_manifest
from monai_ad.io.scans import SUFFIXES, scans_among
from monai_ad.io.tables import TABLE_SUFFIXES

logger = logging.getLogger(__name__)

#: The hidden folder that marks a folder of our results, whose maps are not scans.
RECORDS = ".monai-ad"


def find_scans(inputs: str | Path | Sequence[str | Path] | None) -> list[Row]:
    """A row with ``subject`` and ``image`` for each scan in ``inputs``, in order."""
    if inputs is None or inputs in ([], (), ""):
        raise InputError("no input: name a scan, a folder of scans or a manifest (dataset_dir)")
    rows: list[Row] = []
    for name in inputs if isinstance(inputs, list | tuple) else [inputs]:
        path = Path(str(name)).expanduser().absolute()
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        if path.is_dir():
            found = list(_walk(path))
            if not found:
                raise InputError(f"{path}: holds no scans (T1 DICOM series, or {', '.join(SUFFIXES)})")
            rows += found
        else:
            rows += read_manifest(path) if path.suffix.lower() in TABLE_SUFFIXES else [_row(path)]
    _tell_apart([row for row in rows if "origin" not in row])
    return rows


def stem(path: str | Path) -> str:
    """A file's name without its image suffix."""
    name = Path(path).name
    return next((name[: -len(suffix)] for suffix in SUFFIXES if name.lower().endswith(suffix)), name)


def _row(path: Path) -> Row:
    entity = re.match(r"sub-[A-Za-z0-9]+(?=_)", path.name)
    return {"subject": entity[0] if entity else stem(path), "image": str(path)}


def bids_scans(root: Path) -> list[Row]:
    """The T1 images of a BIDS root, or of a subject, session or anat folder."""
    folders = ("sub-*/anat", "sub-*/ses-*/anat", "ses-*/anat", "anat", *(["."] if root.name == "anat" else []))
    return [_row(path) for path in sorted(p for folder in folders for p in root.glob(f"{folder}/sub-*_T1w.nii*"))]


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Row]:
    if folder.resolve() in above:
        return
    if rows := bids_scans(folder):
        yield from rows
        return
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    yield from (_row(folder / name) for name in scans_among([entry.name for entry in entries if not entry.is_dir()]))
    if any(entry.is_file() and is_dicom(entry) for entry in entries if entry.name != "DICOMDIR"):
        yield from _dicom_rows(folder)
    for entry in entries:
        if entry.is_dir() and not (entry.name == "maps" and (folder / RECORDS).exists()):
            yield from _walk(entry, above | {folder.resolve()})


def _dicom_rows(folder: Path) -> Iterator[Row]:
    try:
        series = t1_series(folder)
    except ValueError:  # reading it as one scan reports the damage in this folder's own row
        yield _row(folder)
        return
    if not series:
        logger.warning("%s: passed over, as it holds no T1 DICOM series", folder)
    for number, files in series.items():
        subject = folder.name if len(series) == 1 else f"{folder.name}_series-{number}"
        yield {"subject": subject, "image": str(folder), "files": files}


def _tell_apart(rows: list[Row]) -> None:
    """Put folder names before the subjects of different files with one name, such as two ``T1.nii.gz``."""
    for depth in range(3):
        counts = Counter(subject for subject, _ in {(row["subject"], row["image"]) for row in rows})
        for row in rows:
            parents = Path(row["image"]).parents
            if counts[row["subject"]] > 1 and not row["subject"].startswith("sub-") and depth < len(parents):
                row["subject"] = f"{parents[depth].name}/{row['subject']}"
