"""ADNI and AIBL: images in folders by person, series and date, each paired with the nearest clinical visit."""

import re
from collections.abc import Iterator
from datetime import date
from pathlib import Path

from monai_ad.cohorts.download import NO_SCAN, Download, one_per_visit, parse_date
from monai_ad.cohorts.loni_tables import PTID, Person, read_images, read_people, roster_number, year_of
from monai_ad.cohorts.progression import MEMORY_CONCERN, label_visit
from monai_ad.errors import InputError
from monai_ad.io.dicom import is_dicom, names_t1
from monai_ad.io.manifest import Row
from monai_ad.io.scans import scans_among

#: A scan further than this from every visit has no diagnosis.
MAX_DAYS = 183
_DATED = re.compile(r"\d{4}-\d\d-\d\d_")
_FILE = re.compile(r"(?:ADNI|AIBL)_(\d{3}_S_\d{4,5}|\d+)_(?:MR|PT)_(.*?)_+br_.*_I(\d+)\.", re.IGNORECASE)
_DERIVED = re.compile(r"mask|harp|label|segment|calibration|reformat|mpr_(cor|tra)", re.IGNORECASE)
_REPEAT = re.compile(r"mpr-r|repe|rpt", re.IGNORECASE)
_CORRECTION = re.compile(r"gradwarp|b1|n3|scaled|confirmed", re.IGNORECASE)


def read_adni(download: Download) -> list[Row]:
    return _read(download, "ADNI", "ADNIMERGE or DXSUM")


def read_aibl(download: Download) -> list[Row]:
    return _read(download, "AIBL", "aibl_pdxconv")


def _read(download: Download, cohort: str, needed: str) -> list[Row]:
    adni, tables = cohort == "ADNI", [*download.given_tables(), *download.own_tables()]
    people = read_people(tables, adni=adni)
    if not any(visit.diagnoses for person in people.values() for visit in person.visits.values()):
        raise InputError(f"{download.tables or download.root}: holds no {needed} table of diagnoses (see --tables)")
    listed = [image for image in read_images(tables) if _is_id(image["subject"] or "", adni)]
    for image in listed:
        if person := people.get(roster_number(image["subject"])):
            person.sex = person.sex or image["sex"]
            if person.born is None and image["age"] and image["date"]:
                person.born = year_of(image["date"]) - image["age"]
    dates, ranked, scanned = {image["id"]: image["date"] for image in listed}, [], set()
    for name, description, day, path in _images(download, dates):
        if _is_id(name, adni):
            number = roster_number(name)
            scanned.add(number)
            row, days = _row(people.get(number), description, day, download.months)
            rank = bool(_REPEAT.search(description)), days, -len(_CORRECTION.findall(description)), len(description)
            ranked.append((rank, _who(cohort, name, people.get(number)) | {"image": path} | row))
    if not ranked:
        layout = f"{'PTID' if adni else 'RID'}/DESCRIPTION/DATE/ID"
        raise InputError(f"{download.root}: holds no {cohort} images, which lie in folders {layout}")
    absent = [_who(cohort, person.ptid or str(n), person) for n, person in people.items() if n not in scanned]
    rows = one_per_visit(row for _, row in sorted(ranked, key=lambda entry: entry[0]))
    return rows + [row | {"reason": NO_SCAN} for row in absent]


def _is_id(name: str, adni: bool) -> bool:
    return bool(PTID.fullmatch(name)) if adni else name.isdecimal()


def _who(cohort: str, name: str, person: Person | None) -> Row:
    ptid, person = PTID.fullmatch(name), person or Person()
    subject = name if cohort == "ADNI" else f"AIBL{int(name)}"
    return {"subject": subject, "cohort": cohort, "site": ptid[1] if ptid else person.site, "sex": person.sex}


def _images(download: Download, dates: dict[str, date]) -> Iterator[tuple[str, str, date | None, Path]]:
    """Each image's person, description, date and path. A file outside its folders is dated through its image ID."""
    for folder, names in download.folders.items():
        files = [folder / name for name in scans_among(names)]
        dated = next((path for path in (folder, folder.parent) if _DATED.match(path.name)), None)
        if dated:
            if not files and any(is_dicom(folder / name) for name in names):
                files = [folder]
            for image in files:
                yield dated.parents[1].name, dated.parent.name, parse_date(dated.name), image
        else:
            for image in files:
                if match := _FILE.match(image.name):
                    yield match[1], match[2], dates.get(match[3]), image


def _row(person: Person | None, description: str, day: date | None, months: int) -> tuple[Row, int]:
    """A scan's visit and label, and its distance in days from that visit."""
    if not names_t1(description) or _DERIVED.search(description):
        return {"reason": "not a T1 scan"}, 0
    if person is None:
        return {"reason": "not in the clinical tables"}, 0
    if day is None:
        return {"reason": "no date: its image ID is in no list of images"}, 0
    distances = [(abs((day - other).days), month) for month, visit in person.visits.items() for other in visit.dates]
    days, month = min(distances, default=(MAX_DAYS + 1, 0))
    if days > MAX_DAYS:
        return {"reason": f"no dated visit within {MAX_DAYS} days of the scan"}, 0
    visit = person.visits[month]
    row = {"visit": f"m{month:02}" if month else "bl", "order": month, "cdr": visit.cdr}
    row["age"] = person.born and round(year_of(day) - person.born, 1)
    if any(len(other.diagnoses) > 1 for other in person.visits.values()):
        return row | {"reason": "the tables give two diagnoses for one visit"}, days
    history = {when: diagnosis for when, other in person.visits.items() for diagnosis in other.diagnoses}
    sources = visit.diagnoses.values() or [
        name for other in person.visits.values() for name in other.diagnoses.values()
    ]
    row |= label_visit(history, month, months, source=next(iter(sources), ""))
    if person.memory_concern and row.get("diagnosis") == "NC":
        row.setdefault("reason", MEMORY_CONCERN)
    return row, days
