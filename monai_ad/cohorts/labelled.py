"""The labelled scans of a manifest, checked as a whole before any training or scoring."""

import logging
from pathlib import Path

from monai_ad.cohorts.people import number_people
from monai_ad.errors import InputError
from monai_ad.io.files import digest
from monai_ad.io.manifest import Row, read_manifest, refuse
from monai_ad.io.scans import files_of
from monai_ad.labels import class_index, classes_of

logger = logging.getLogger(__name__)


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
    rows = read_manifest(manifest_path(manifest))
    for row in rows:
        if task == "tissue":
            row["target"] = 0 if "label" in row else None
        else:
            row["target"] = class_index(task, diagnosis=row.get("diagnosis"), cdr=row.get("cdr"))
    labelled = [row for row in rows if row["target"] is not None]
    column = {"tissue": "label", "binary": "diagnosis or cdr", "stage": "diagnosis"}.get(task, "cdr")
    if not labelled:
        refuse([f"{manifest}: no row has a {column} that the task {task} can use"])
    files = ("image", "label") if task == "tissue" else ("image",)
    refuse(
        [
            f"{row['origin']}: {row[key]}: no such file"
            for row in labelled
            for key in files
            if not Path(row[key]).exists()
        ]
    )
    if len(labelled) < len(rows):
        logger.warning("%s: left out %d rows without a usable %s", manifest, len(rows) - len(labelled), column)
    for row in labelled:
        row["digest"] = digest(*files_of(row["image"]))
    for row, person in zip(labelled, number_people(labelled), strict=True):
        row["person"] = person
    return labelled
