"""Who is who: the identity that keeps a person on one side of every split."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from scipy.cluster.hierarchy import DisjointSet

from monai_ad.io.manifest import Row

#: IDs that name their own cohort, with the part that identifies the person.
_KNOWN_IDS = {
    "oasis1": re.compile(r"oas(?:is)?1_?(\d{4})(?!\d)"),
    "oasis2": re.compile(r"oas(?:is)?2_?(\d{4})(?!\d)"),
    "ixi": re.compile(r"ixi(\d{3})(?!\d)"),
    "adni": re.compile(r"(?:adni)?\d{3}_?s_?(\d{4,5})$"),
}


def identity(row: Row) -> tuple[str, str]:
    """A row's cohort and person. ``007``, ``7``, ``sub-007`` and ``sub-007_ses-2`` are one person."""
    subject = re.sub(r"^sub-|_ses-.*$", "", unicodedata.normalize("NFKC", row["subject"]).casefold())
    for cohort, pattern in _KNOWN_IDS.items():
        if match := pattern.match(subject):
            return cohort, match[1]
    cohort = re.sub(r"[\W_]", "", row.get("cohort", "").casefold())
    return cohort, subject.lstrip("0") if subject.isdecimal() else subject


def _spellings(cohort: str, person: str) -> list[str]:
    """The ways to write an ID. ADNI's and AIBL's roster numbers come bare, padded or after the cohort's name."""
    number = person.removeprefix(cohort).lstrip("0")
    if cohort in ("adni", "aibl") and number.isdecimal():
        return [number, number.zfill(4), cohort + number]
    return [person]


def number_people(rows: Sequence[Row]) -> list[int]:
    """A number for each row's person. Rows that share an ID, or an image ``digest``, are one person."""
    people = DisjointSet(range(len(rows)))
    first: dict[object, int] = {}
    for index, row in enumerate(rows):
        cohort, person = identity(row)
        for key in ((cohort, _spellings(cohort, person)[0]), row["digest"]):
            people.merge(first.setdefault(key, index), index)
    numbers: dict[int, int] = {}
    return [numbers.setdefault(people[index], len(numbers)) for index in range(len(rows))]


def _hashed(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:20]


def remember(rows: Sequence[Row]) -> dict[str, Any]:
    """What a model keeps of its people: their number, age range and cohorts, and hashes of their IDs and images."""
    identities = [identity(row) for row in rows]
    hashes = {_hashed(*who) for who in identities} | {_hashed(row["digest"]) for row in rows}
    ages = [round(row["age"]) for row in rows if "age" in row]
    return {
        "count": len({row["person"] for row in rows}),
        "ages": [min(ages), max(ages)] if ages else None,
        "cohorts": sorted({cohort for cohort, _ in identities}),
        "hashes": sorted(hashes),
    }


def leaks(rows: Sequence[Row], memory: dict[str, Any], *, model: str = "the model") -> list[str]:
    """One line for each row whose person a model with this ``memory`` has seen, or may have."""
    hashes, problems = set(memory["hashes"]), []
    for row in rows:
        cohort, person = identity(row)
        names = [cohort] if cohort else memory["cohorts"]
        where = f"{row['origin']}: {row['subject']}"
        if _hashed(row["digest"]) in hashes:
            problems.append(f"{where} has an image that {model} was trained on")
        elif any(_hashed(name, spelt) in hashes for name in names for spelt in (person, *_spellings(name, person))):
            hint = "" if cohort else " (if this is somebody else, name their cohort in a cohort column)"
            problems.append(f"{where} is among the people that {model} was trained on{hint}")
        elif {"oasis1": "oasis2", "oasis2": "oasis1"}.get(cohort) in memory["cohorts"]:
            problems.append(f"{where} cannot test {model}: OASIS-1 and OASIS-2 share people under different IDs")
    return problems
