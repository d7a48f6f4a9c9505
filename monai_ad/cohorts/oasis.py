"""OASIS-1 and OASIS-2: Analyze files in a folder for each visit, and one table with the CDR."""

import re
from pathlib import Path

from monai_ad.cohorts.download import NO_SCAN, Download, Record, natural, read_records
from monai_ad.errors import InputError
from monai_ad.io.manifest import Row, parse_age, parse_cdr
from monai_ad.labels import SEXES

#: Nobody younger has dementia in OASIS-1, so with them a model would learn age.
MIN_AGE = 60
TOO_YOUNG = f"under the age of {MIN_AGE}, at which nobody in OASIS-1 is impaired"

_SUFFIX = r"\.(?:img|nii|nii\.gz)"
_VISIT = re.compile(r"(OAS[12]_\d{4})_(MR\d+)")
_ATLAS = r"mpr_n\d+_anon_111_t88_"
#: A visit's T1 images, best first: the average of its runs, a single run, and the average in the atlas's space.
_OASIS1 = (r"mpr_n\d+_anon_sbj_111", r"mpr-\d+_anon", f"{_ATLAS}gfc", f"{_ATLAS}masked_gfc")


def read_oasis1(download: Download) -> list[Row]:
    rows = _rows(download, "1", "oasis_cross-sectional", _oasis1_files(download, *_OASIS1))
    return [{"reason": TOO_YOUNG} | row if (row.get("age") or MIN_AGE) < MIN_AGE else row for row in rows]


def read_oasis2(download: Download) -> list[Row]:
    images: dict[str, Path] = {}
    runs = download.files(re.compile(rf"mpr-\d+(?:\.nifti)?{_SUFFIX}"))
    for path, _ in sorted(runs, key=lambda found: natural(found[0].name)):
        if visit := next((folder.name for folder in path.parents if _VISIT.fullmatch(folder.name)), None):
            images.setdefault(visit, path)
    return _rows(download, "2", "oasis_longitudinal_demographics", images)


def oasis1_tissues(download: Download) -> list[Row]:
    """A row for each visit that has FSL's tissue map and the atlas-space image on whose grid it lies."""
    images = _oasis1_files(download, *_OASIS1[2:])
    labels = _oasis1_files(download, f"{_ATLAS}masked_gfc_fseg")
    source = "OASIS's automatic FSL FAST map"
    return [
        _who(visit) | {"image": images[visit], "label": label, "label_source": source}
        for visit, label in labels.items()
        if visit in images
    ]


def _oasis1_files(download: Download, *kinds: str) -> dict[str, Path]:
    """Each visit's first file of the first of ``kinds`` that it has."""
    files: dict[str, Path] = {}
    for kind in kinds:
        for path, match in download.files(re.compile(rf"(OAS1_\d{{4}}_MR\d+)_{kind}{_SUFFIX}")):
            files.setdefault(match[1], path)
    return files


def _who(visit: str) -> Row:
    subject, _, name = visit.rpartition("_")
    return {"subject": subject, "visit": name, "order": int(name[2:]), "cohort": f"OASIS-{visit[3]}"}


def _rows(download: Download, release: str, table: str, images: dict[str, Path]) -> list[Row]:
    if not images:
        raise InputError(f"{download.root}: holds no T1 images of OASIS-{release} (folders OAS{release}_####_MR#)")
    column = {"1": "id", "2": "mriid"}[release]
    records: dict[str, list[Record]] = {}
    tables = download.given_tables() if download.tables else download.own_tables()
    for record in read_records(tables, {column, "mf", "age", "cdr"}, lambda names: {column, "cdr"} <= names):
        visit = record.cells.get(column, "").upper()
        if _VISIT.fullmatch(visit) and visit[3] == release:
            records.setdefault(visit, []).append(record)
    if not records:
        raise InputError(f"{download.tables or download.root}: holds no {table} table with a CDR (see --tables)")
    return [_row(visit, images.get(visit), records.get(visit, [])) for visit in sorted({*images, *records})]


def _row(visit: str, image: Path | None, records: list[Record]) -> Row:
    row = _who(visit) | {"image": image}
    if not records:
        return row | {"reason": "not in the clinical table"}
    rated = {record.get("cdr", parse=parse_cdr): record for record in records if "cdr" in record.cells}
    cdr, record = next(iter(rated.items()), (None, records[0]))
    row |= {"age": record.get("age", parse=parse_age), "sex": SEXES.get(record.cells.get("mf", "").lower())}
    if image is None:
        return row | {"reason": NO_SCAN}
    if len(rated) != 1:
        return row | {"reason": "the tables give two CDRs for this visit" if rated else "no CDR"}
    return row | {"cdr": cdr, "label_source": f"CDR in {record.path.name}"}
