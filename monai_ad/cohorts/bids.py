"""BIDS, with the tables of Clinica and ClinicaDL."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from monai_ad.cohorts.download import NO_SCAN, Download, Record, natural, one_per_visit, read_records
from monai_ad.cohorts.loni_tables import DAYS_PER_MONTH
from monai_ad.cohorts.oasis import MIN_AGE, TOO_YOUNG
from monai_ad.cohorts.people import identity
from monai_ad.cohorts.progression import MEMORY_CONCERN, label_visit
from monai_ad.errors import InputError
from monai_ad.io.files import read_json
from monai_ad.io.inputs import bids_scans
from monai_ad.io.manifest import Row, parse_age, parse_cdr
from monai_ad.labels import DIAGNOSES, SEXES

_DIAGNOSIS = ("diagnosis", "dx", "group")
_AT_BASELINE = ("diagnosisbl", "diagnosissc")
_CDR = ("cdr", "cdrglobal", "cdglobal")
_DATE = ("acqtime", "examinationdate")
_SEX = ("sex", "gender")
_COLUMNS = {"participantid", "sessionid", *_DIAGNOSIS, *_AT_BASELINE, *_CDR, *_DATE, *_SEX, "age", "agebl", "site"}
#: The cohorts that Clinica's IDs name.
_CLINICA = {"ADNI": "ADNI", "AIBL": "AIBL", "OASIS1": "OASIS-1", "OASIS2": "OASIS-2"}


@dataclass
class _Person:
    """Somebody's rows of the tables: those about the person, and those about each session. Earlier rows win."""

    own: list[Record] = field(default_factory=list)
    sessions: dict[str, list[Record]] = field(default_factory=dict)
    images: list[tuple[str, Path]] = field(default_factory=list)


def read_bids(download: Download) -> list[Row]:
    """Tables given apart from the root go before its own, and also choose the scans."""
    people: dict[str, _Person] = defaultdict(_Person)
    for scan in bids_scans(download.root):
        entity = re.search(r"_(ses-[^_]+)", Path(scan["image"]).name)
        people[scan["subject"]].images.append((entity[1] if entity else "", Path(scan["image"])))
    if not people:
        raise InputError(f"{download.root}: holds no BIDS T1 images (sub-*/[ses-*/]anat/sub-*_T1w.nii.gz)")
    given = read_records(download.given_tables(), _COLUMNS, lambda names: "participantid" in names)
    if download.tables and not given:
        raise InputError(f"{download.tables}: holds no table with a participant_id column")
    own = [path for folder in (".", "phenotype") for path in sorted(download.root.glob(f"{folder}/[!.]*.tsv"))]
    for record in (
        *given,
        *read_records(sorted(download.root.glob("sub-*/sub-*_sessions.tsv")), _COLUMNS, lambda n: "sessionid" in n),
        *read_records(own, _COLUMNS, lambda names: "participantid" in names),
    ):
        if subject := _subject(record):
            person, session = people[subject], _session(record)
            (person.sessions.setdefault(session, []) if session else person.own).append(record)
    chosen = {(_subject(record), _session(record)) for record in given}
    name, rows = _dataset_name(download.root), []
    followed = any(len(set(_history(person)[0])) > 1 for person in people.values())
    for subject, person in people.items():
        cohort = next((cohort for prefix, cohort in _CLINICA.items() if re.match(rf"sub-{prefix}\d", subject)), name)
        who: Row = {"subject": subject, "cohort": cohort}
        rows += [] if person.images else [who | {"reason": NO_SCAN}]
        for session, image in sorted(person.images, key=lambda scan: (scan[1].name.count("_"), natural(scan[1].name))):
            row = who | {"image": image, "visit": session}
            row |= _visit(row, person, _key(session), download.months if followed else 0)
            if re.search(r"_ce-|_part-(?!mag)", image.name):
                row["reason"] = "contrast-enhanced, or not a magnitude image"
            elif chosen and not chosen & {(subject, ""), (subject, _key(session))}:
                row["reason"] = "not in the given tables"
            elif not chosen and row.get("diagnosis") == "NC" and _value(person.own, *_AT_BASELINE) == "SMC":
                row.setdefault("reason", MEMORY_CONCERN)
            rows.append(row)
    return one_per_visit(rows)


def _dataset_name(root: Path) -> str:
    path = root / "dataset_description.json"
    try:
        return str(read_json(path).get("Name") or root.name) if path.exists() else root.name
    except (ValueError, AttributeError) as error:
        raise InputError(f"{path}: not a JSON object") from error


def _subject(record: Record) -> str | None:
    if record.path.name.endswith("_sessions.tsv") and record.path.name.startswith("sub-"):
        return record.path.name.split("_")[0]
    return record.get("participantid", parse=lambda text: f"sub-{text.removeprefix('sub-')}")


def _session(record: Record) -> str:
    return _key(record.cells.get("sessionid", ""))


def _key(session: str) -> str:
    """A session's label, in which ``M00`` and ``M000`` are the same."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", session.removeprefix("ses-"))


def _value(records: list[Record], *columns: str, **how: Any) -> Any:
    return next((value for record in records if (value := record.get(*columns, **how)) is not None), None)


def _diagnosis(records: list[Record], columns: tuple[str, ...]) -> tuple[str, str] | None:
    """A diagnosis as written, and its source. A ``group`` counts only if it is one. sMCI and pMCI go before MCI."""
    found = [
        (record.cells[column], f"{column} in {record.path.name}")
        for record in records
        for column in columns
        if column in record.cells and (column != "group" or record.cells[column].lower() in DIAGNOSES)
    ]
    staged = [one for one in found if one[0].lower() in ("smci", "pmci") and found[0][0].lower().endswith("mci")]
    return next(iter(staged + found), None)


def _months(person: _Person) -> dict[str, int | None]:
    """Each session in order, with its months since the first: from its label, or else its date, or else the age."""
    keys = {*person.sessions, *(_key(session) for session, _ in person.images)}
    if len(keys) > 1 and not any(session for session, _ in person.images):
        keys.discard("")
    labels = {key: re.fullmatch(r"m(\d+)|bl|baseline", key, re.IGNORECASE) for key in keys}
    if all(labels.values()) or len(keys) == 1:
        times = {key: int(label[1] or 0) if label else 0 for key, label in labels.items()}
        return dict(sorted(times.items(), key=lambda item: item[1]))
    rows = {key: person.sessions.get(key, []) for key in keys}
    days = {key: next(filter(None, (record.date(*_DATE) for record in rows[key])), None) for key in keys}
    for scale, values in (
        (1 / DAYS_PER_MONTH, {key: day and day.toordinal() for key, day in days.items()}),
        (12, {key: _value(rows[key], "age", parse=parse_age) for key in keys}),
    ):
        known = {key: value for key, value in values.items() if value}
        if len(set(known.values())) == len(keys):
            return {
                key: round(scale * (known[key] - min(known.values()))) for key in sorted(keys, key=known.__getitem__)
            }
    return dict.fromkeys(sorted(keys, key=natural))


def _written(person: _Person, months: dict[str, int | None]) -> dict[str, tuple[str, str]]:
    """Each session's diagnosis and source. The person's own stands in only where no session's contradicts it."""
    found = {key: one for key in months if (one := _diagnosis(person.sessions.get(key, []), _DIAGNOSIS))}
    general = _diagnosis(person.own, _DIAGNOSIS)
    if general and not found:
        return dict.fromkeys(months, general)
    first = next(iter(months), "")
    if not months.get(first) and (baseline := _diagnosis(person.own, _AT_BASELINE) or general):
        found.setdefault(first, baseline)
    return found


def _history(person: _Person) -> tuple[dict[int, str], dict[str, int | None], dict[str, tuple[str, str]]]:
    """The diagnoses by month that were made at a visit, with the results of ``_months`` and ``_written``."""
    months = _months(person)
    written, history = _written(person, months), {}
    by_visit = any(_diagnosis(records, _DIAGNOSIS) for records in person.sessions.values())
    for key, (text, _) in written.items():
        diagnosis, month = DIAGNOSES.get(text.lower(), "").lstrip("sp"), months.get(key)
        if by_visit and month is not None and diagnosis in ("NC", "MCI", "AD"):
            history[month] = diagnosis
    return history, months, written


def _visit(who: Row, person: _Person, key: str, horizon: int) -> Row:
    history, months, written = _history(person)
    key = key if key in months else next(iter(months))  # the images have no session level, but the tables do
    records, month, order = person.sessions.get(key, []), months[key], list(months).index(key)
    both, age = records + person.own, _value(records, "age", parse=parse_age)
    if age is None and (first := _value(both, "agebl", "age", parse=parse_age)) is not None:
        age = round(first + (month or 0) / 12, 1)
    rated = next((record for record in (records if order else both) if set(_CDR) & set(record.cells)), None)
    row = {"order": order, "age": age, "site": _value(both, "site"), "cdr": rated and rated.get(*_CDR, parse=parse_cdr)}
    row["sex"] = SEXES.get((_value(both, *_SEX) or "").lower())
    cohort = identity(who)[0]
    if cohort == "oasis1" and (age or MIN_AGE) < MIN_AGE:
        return row | {"reason": TOO_YOUNG}
    if cohort in ("oasis1", "oasis2") and not rated and records:  # Clinica calls a blank CDR CN
        return row | {"reason": "no CDR"}
    if rated and (cohort in ("oasis1", "oasis2") or not (key in written or history)):  # Clinica calls CDR 0.5 AD
        return row | {"label_source": f"CDR in {rated.path.name}"}
    text, source = written.get(key) or next(iter(written.values()), ("", ""))
    diagnosis = DIAGNOSES.get(text.lower()) if key in written else None
    if key in written and diagnosis is None:
        return row | {"reason": f"the diagnosis {text!r} is not CN, MCI or AD"}
    if history and month is not None and diagnosis in (None, "NC", "MCI", "AD") and (month in history or not diagnosis):
        return row | label_visit(history, month, horizon, source=source)
    return row | ({"diagnosis": diagnosis, "label_source": source} if diagnosis else {"reason": "no diagnosis or CDR"})
