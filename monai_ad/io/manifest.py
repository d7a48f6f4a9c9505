"""Manifests: one row for each scan, with its person and labels."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from monai_ad.errors import InputError
from monai_ad.io.tables import read_table
from monai_ad.labels import CDR_VALUES, DIAGNOSES, SEXES, SPACES

_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation"), "validation")

Row = dict[str, Any]


def read_manifest(path: str | Path) -> list[Row]:
    """The rows of a manifest, with absolute paths and checked values. An empty cell leaves its key out.

    Each row's ``origin`` names its file and line, for messages.
    """
    rows, problems = parse_manifest(path)
    refuse([problem for row in rows for problem in problems.get(row["origin"], [])])
    return rows


def parse_manifest(path: str | Path) -> tuple[list[Row], dict[str, list[str]]]:
    """The rows of a manifest without their bad cells, and a line for each bad cell by its row's ``origin``."""
    path = Path(str(path)).absolute()

    def locate(text: str) -> str:
        return str(path.parent / os.path.expanduser(text.replace("\\", "/")))  # noqa: PTH111 (Path's raises on ~name)

    parsers: dict[str, Callable[[str], Any]] = {
        **dict.fromkeys(("subject", "cohort", "site"), str),
        **dict.fromkeys(("image", "label", "mask"), locate),
        "cdr": parse_cdr,
        "age": parse_age,
        "diagnosis": _one_of(DIAGNOSES, "CN, MCI, sMCI, pMCI, AD, normal or impaired"),
        "split": _one_of(_SPLITS, "train, validation or test"),
        "space": _one_of({name.lower(): space for name, space in SPACES.items()}, ", ".join(SPACES)),
    }
    rows, problems = [], {}
    for line, record in read_table(path, required=("subject", "image")).items():
        row = {"origin": f"{path}, line {line}"}
        faults = [f"no {name}" for name in ("subject", "image") if name not in record]
        for name in (name for name in parsers if name in record):
            try:
                row[name] = parsers[name](record[name])
            except InputError as error:
                faults.append(f"{name} {record[name]!r} {error}")
        if sex := SEXES.get(record.get("sex", "").lower()):
            row["sex"] = sex
        if faults:
            problems[row["origin"]] = [f"{row['origin']}: {fault}" for fault in faults]
        rows.append(row)
    if not rows:
        raise InputError(f"{path}: lists no scans")
    return rows, problems


def refuse(problems: Sequence[str]) -> None:
    """Raise one error that lists all ``problems``, if there are any."""
    if problems:
        raise InputError("\n".join(problems))


def parse_cdr(text: str) -> float:
    try:
        return float(CDR_VALUES[CDR_VALUES.index(float(text.replace(",", ".")))])
    except ValueError:
        raise InputError("is not one of 0, 0.5, 1, 2 and 3") from None


def parse_age(text: str) -> float:
    """Years, where BIDS's ``89+`` is 89."""
    if not re.fullmatch(r"\d{1,3}([.,]\d+)?([eE]\+0?[01])?\+?", text):
        raise InputError("is not a number of years")
    return float(text.rstrip("+").replace(",", "."))


def _one_of(spellings: dict[str, str], expected: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in spellings:
            raise InputError(f"is not one of {expected}")
        return spellings[text.lower()]

    return parse
