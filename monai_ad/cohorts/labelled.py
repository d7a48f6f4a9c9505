"""The labelled scans of a manifest, checked as a whole before any training or scoring."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from monai_ad.cohorts.people import identity, number_people
from monai_ad.errors import InputError
from monai_ad.io.files import digest
from monai_ad.io.label_maps import read_tissues
from monai_ad.io.manifest import Row, parse_manifest, refuse
from monai_ad.io.scans import check_scan, files_of, read_scan
from monai_ad.labels import class_index, classes_of

logger = logging.getLogger(__name__)

#: In a longer manifest with a typing error, reading every voxel would hold the answer back for many minutes.
MAX_READ_ROWS = 100


def manifest_path(manifest: str | None) -> Path:
    """The table that ``manifest`` names. A folder stands for its ``manifest.csv``."""
    if manifest is None:
        raise InputError("no manifest: name a table with subject and image columns")
    path = Path(str(manifest)).expanduser()
    return path / "manifest.csv" if path.is_dir() else path


def labelled_scans(manifest: str | None, task: str) -> list[Row]:
    """The rows that have a label for ``task``, each with its image ``digest``, ``person`` and class ``target``."""
    if task != "tissue":
        classes_of(task)
    rows, problems = parse_manifest(manifest_path(manifest))
    for row in rows:
        if task == "tissue":
            row["target"] = 0 if "label" in row else None
        else:
            row["target"] = class_index(task, diagnosis=row.get("diagnosis"), cdr=row.get("cdr"))
    labelled = [row for row in rows if row["target"] is not None]
    column = {"tissue": "label", "binary": "diagnosis or cdr", "stage": "diagnosis"}.get(task, "cdr")
    if not labelled and not problems:
        refuse([f"{manifest}: no row has a {column} that the task {task} can use"])
    cohorts = {identity(row)[0]: row["origin"] for row in reversed(labelled) if "subject" in row}
    if {"oasis1", "oasis2"} <= set(cohorts):
        shared = f"{cohorts['oasis2']}: OASIS-1 and OASIS-2 share people under different IDs, so list only one of them"
        problems.setdefault(cohorts["oasis2"], []).append(shared)
    keys = ("image", "mask", "label") if task == "tissue" else ("image", "mask")
    if problems or not all(Path(row[key]).exists() for row in labelled for key in keys if key in row):
        used = [row for row in rows if row["target"] is not None or row["origin"] in problems]
        refuse(list(_all_problems(used, problems, keys)))
    if len(labelled) < len(rows):
        logger.warning("%s: left out %d rows without a usable %s", manifest, len(rows) - len(labelled), column)
    images = list({row["image"] for row in labelled})
    with ThreadPoolExecutor(4) as pool:
        digests = dict(zip(images, pool.map(lambda image: digest(*files_of(image)), images), strict=True))
    for row in labelled:
        row["digest"] = digests[row["image"]]
    for row, person in zip(labelled, number_people(labelled), strict=True):
        row["person"] = person
    return labelled


def _all_problems(rows: list[Row], cells: dict[str, list[str]], keys: Sequence[str]) -> Iterator[str]:
    """What is wrong in a manifest that is refused anyway, with what the split and the preprocessing would find."""
    sides: dict[tuple[str, str], str] = {}
    for row in rows:
        yield from cells.get(row["origin"], [])
        for key in (key for key in keys if key in row):
            try:
                if len(rows) > MAX_READ_ROWS:
                    check_scan(row[key])
                else:
                    (read_tissues if key == "label" else read_scan)(row[key])
            except InputError as error:
                yield f"{row['origin']}: {error}"
        if {"subject", "split"} <= set(row) and (first := sides.setdefault(identity(row), row["split"])) != row[
            "split"
        ]:
            yield f"{row['origin']}: {row['subject']} is in both {first} and {row['split']}"
