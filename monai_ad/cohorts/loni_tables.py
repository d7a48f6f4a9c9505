"""The clinical tables of ADNI and AIBL, which the LONI archive serves in one style. Columns tell them apart."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from monai_ad.cohorts.download import Record, read_records, whole
from monai_ad.errors import InputError
from monai_ad.io.manifest import parse_age, parse_cdr
from monai_ad.labels import DIAGNOSES, SEXES

PTID = re.compile(r"(\d{3})_S_(\d{4,5})", re.IGNORECASE)
DAYS_PER_MONTH = 30.44

_STATES = {"1": "NC", "2": "MCI", "3": "AD"}
#: What each diagnosis column's values mean. Any other value is unknown.
_DIAGNOSES = {
    "diagnosis": _STATES | DIAGNOSES,
    "dxchange": dict(zip("179248356", ["NC"] * 3 + ["MCI"] * 3 + ["AD"] * 3, strict=True)),
    "dxcurren": _STATES,
    "dx": DIAGNOSES | {"nl": "NC"},
}
_PERSON = ("rid", "ptid")
_FACTS = {*_DIAGNOSES, "cdglobal", "ptgender", "ptdob", "ptdobyy"}
_VISIT = ("viscode2", "viscode", "examdate", "visdate")
_IMAGE_PERSON, _IMAGE_ID = ("subjectid", "subject"), ("imagedataid", "imageid")
_IMAGE_DATE = ("acqdate", "studydate", "imagedate")
_ADNI_ONLY = {"ptid", "phase", "colprot"}


@dataclass
class Visit:
    dates: list[date] = field(default_factory=list)
    #: Each diagnosis that a table gives, with that table's name and column.
    diagnoses: dict[str, str] = field(default_factory=dict)
    cdr: float | None = None


@dataclass
class Person:
    """What the tables say of somebody. ``visits`` are by months since baseline."""

    visits: dict[int, Visit] = field(default_factory=lambda: defaultdict(Visit))
    ptid: str | None = None
    site: str | None = None
    sex: str | None = None
    born: float | None = None
    memory_concern: bool = False


def year_of(day: date) -> float:
    return day.year + (day.timetuple().tm_yday - 0.5) / 365.25


def read_people(paths: Sequence[Path], *, adni: bool) -> dict[int, Person]:
    """Everybody in the clinical tables among ``paths``, by roster number. The other cohort's tables are passed over."""
    paths = [path for path in paths if not (adni and path.name.lower().startswith("aibl"))]
    columns = {*_PERSON, *_FACTS, *_VISIT, *_ADNI_ONLY, "dxbl", "age", "site", "siteid"}

    def wanted(names: set[str], facts: set[str] = _FACTS) -> bool:
        return bool(names & set(_PERSON) and names & facts and (adni or not names & _ADNI_ONLY))

    scan_dates = [path for path in paths if re.search("mri3?meta", path.name, re.IGNORECASE)]
    records: dict[int, list[Record]] = defaultdict(list)
    for record in (
        *read_records(paths, columns, wanted),
        *read_records(scan_dates, columns, lambda names: wanted(names, {"examdate"})),
    ):
        if (number := record.get(*_PERSON, parse=roster_number)) is not None:
            records[number].append(record)
    return {number: _person(own) for number, own in records.items()}


def roster_number(text: str) -> int:
    if match := PTID.fullmatch(text):
        return int(match[2])
    if not whole(text).isdecimal():
        raise InputError("is not a roster number or a PTID")
    return int(whole(text))


def _person(records: list[Record]) -> Person:
    person = Person()
    dated = [(record, _month(record), record.date("examdate", "visdate")) for record in records]
    start = min(((month, day) for _, month, day in dated if day and month is not None), default=None)
    start = start or min(((0, day) for *_, day in dated if day), default=None)
    for record, month, day in sorted(dated, key=lambda entry: _is_secondary(entry[0])):
        if month is None and day and start:
            month = max(0, start[0] + round((day - start[1]).days / DAYS_PER_MONTH))
        if month is not None:
            _add(person.visits[month], record, day)
        person.ptid = person.ptid or record.get("ptid")
        person.site = person.site or record.get("site", "siteid", parse=whole)
        sex = record.get("ptgender", parse=whole) or ""
        person.sex = person.sex or {"1": "M", "2": "F"}.get(sex) or SEXES.get(sex.lower())
        person.memory_concern |= record.cells.get("dxbl", "").upper() == "SMC"
        if "dx" in record.cells and "age" in record.cells and start:  # ADNIMERGE gives the age at baseline on every row
            person.born = year_of(start[1]) - start[0] / 12 - record.get("age", parse=parse_age)
        elif year := re.search(r"(19|20)\d\d", record.get("ptdobyy", "ptdob") or ""):
            person.born = person.born or int(year[0]) + 0.5
    return person


def _code(record: Record) -> str:
    return (record.get("viscode2", "viscode") or "").lower()


def _month(record: Record) -> int | None:
    """The month that the visit's code names."""
    if match := re.fullmatch(r"m(\d+)", _code(record)):
        return int(match[1])
    return 0 if _code(record) in ("bl", "sc", "scmri") else None


def _is_secondary(record: Record) -> bool:
    """Screening and unscheduled visits only fill in what the scheduled visit of that month lacks."""
    return _month(record) is None or _code(record).startswith("sc")


def _add(visit: Visit, record: Record, day: date | None) -> None:
    visit.dates += [day] if day else []
    if visit.cdr is None:
        visit.cdr = record.get("cdglobal", parse=parse_cdr)
    if visit.diagnoses and _is_secondary(record):
        return
    for column, meanings in _DIAGNOSES.items():
        value = whole(record.cells.get(column, "")).lower().split(" to ")[-1]  # once written as "MCI to Dementia"
        if meanings.get(value) in _STATES.values():
            visit.diagnoses.setdefault(meanings[value], f"{column.upper()} in {record.path.name}")
            return


def read_images(paths: Sequence[Path]) -> list[dict]:
    """The archive's lists of images: each one's ``subject``, ``id``, ``date``, ``age`` and ``sex``, if known."""

    def wanted(names: set[str]) -> bool:
        return bool(names & set(_IMAGE_PERSON) and names & set(_IMAGE_DATE))

    return [
        {
            "subject": record.get(*_IMAGE_PERSON, parse=whole),
            "id": (record.get(*_IMAGE_ID, parse=whole) or "").upper().lstrip("I"),
            "date": record.date(*_IMAGE_DATE),
            "age": record.get("age", parse=parse_age),
            "sex": SEXES.get(record.cells.get("sex", "").lower()),
        }
        for record in read_records(paths, {*_IMAGE_PERSON, *_IMAGE_ID, *_IMAGE_DATE, "age", "sex"}, wanted)
    ]
