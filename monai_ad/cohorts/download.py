"""A cohort's download: its files, its clinical tables and their values.

Each cohort's reader turns a ``Download`` into manifest rows. A row with a ``reason`` is left out.
"""

import logging
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

from monai_ad.errors import InputError
from monai_ad.io.manifest import Row
from monai_ad.io.tables import find_table

logger = logging.getLogger(__name__)

NO_SCAN = "no T1 scan in the download"
_TABLES = (".csv", ".tsv", ".xlsx")
_MISSING = re.compile(r"-[14]([.,]0*)?")  # ADNI's and AIBL's codes
_ISO_DATE = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?!\d)")
_LOCAL_DATE = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")


@dataclass
class Download:
    """What the user gave: the folder, the tables if they lie elsewhere, and the months of follow-up for MCI."""

    root: Path
    tables: Path | None
    months: int

    @cached_property
    def folders(self) -> dict[Path, list[str]]:
        """The names of the files in each folder under the root."""
        return dict(_walk(self.root))

    def files(self, pattern: re.Pattern) -> list[tuple[Path, re.Match]]:
        """The files under the root whose names match ``pattern``."""
        found = ((folder, pattern.fullmatch(name)) for folder, names in self.folders.items() for name in names)
        return [(folder / match[0], match) for folder, match in found if match]

    def own_tables(self) -> list[Path]:
        return _tables_in(self.folders.items())

    def given_tables(self) -> list[Path]:
        if self.tables is None:
            return []
        return _tables_in(_walk(self.tables)) if self.tables.is_dir() else [self.tables]


def _walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Links are followed, each folder is visited once, and hidden and lock files are passed over."""
    seen = set()
    for folder, inner, names in os.walk(root, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            inner.clear()
            continue
        seen.add(real)
        inner[:] = sorted(name for name in inner if not name.startswith((".", "__MACOSX")))
        yield Path(folder), sorted(name for name in names if not name.startswith((".", "~$")))


def _tables_in(folders: Iterable[tuple[Path, list[str]]]) -> list[Path]:
    return [folder / name for folder, names in folders for name in names if name.lower().endswith(_TABLES)]


@dataclass
class Record:
    """A row of a clinical table. Its columns are named by their letters and digits, so ``M/F`` is ``mf``."""

    path: Path
    line: int
    cells: dict[str, str]
    day_first: bool = False

    def get(self, *columns: str, parse: Callable[[str], Any] = str) -> Any:
        """The value of the first of ``columns`` that has one, or None."""
        for column in (column for column in columns if column in self.cells):
            try:
                return parse(self.cells[column])
            except InputError as error:
                raise InputError(f"{self.path}, line {self.line}: {column} {self.cells[column]!r} {error}") from None
        return None

    def date(self, *columns: str) -> date | None:
        return self.get(*columns, parse=lambda text: parse_date(text, day_first=self.day_first))


def read_records(paths: Sequence[Path], columns: Collection[str], wanted: Callable[[set[str]], bool]) -> list[Record]:
    """The ``columns`` of every table that is ``wanted`` by its header.

    A file that cannot be read as far as its header is passed over with a warning, since a download holds many others.
    """

    def name(title: str) -> str:
        return plain if (plain := re.sub(r"[\W_]", "", title)) in columns else ""

    records: list[Record] = []
    for path in dict.fromkeys(paths):
        headers: list[bool] = []

        def is_header(names: set[str], headers: list[bool] = headers) -> bool:
            headers.append(wanted(names))
            return headers[-1]

        try:
            table = find_table(path, is_header, name) or {}
        except InputError as error:
            if any(headers):
                raise
            logger.warning("warning: passed over %s", error)
            continue
        dates = (_LOCAL_DATE.match(text) for cells in table.values() for key, text in cells.items() if "date" in key)
        day_first = any(match and (int(match[1]) > 12 or match[2] == ".") for match in dates)
        for line, cells in table.items():
            known = {key: text for key, text in cells.items() if not _MISSING.fullmatch(text)}
            records.append(Record(path, line, known, day_first))
    return records


def parse_date(text: str, *, day_first: bool = False) -> date:
    """A date with the year first, or else with the month first, as the archives write them."""
    try:
        if match := _ISO_DATE.match(text):
            return date(*map(int, match.groups()))
        if match := _LOCAL_DATE.match(text):
            month, day = (match[3], match[1]) if day_first else (match[1], match[3])
            return date(int(match[4]) + 2000 * (len(match[4]) == 2), int(month), int(day))
    except ValueError:
        pass
    raise InputError("is not a date; write it as YYYY-MM-DD")


def whole(text: str) -> str:
    """A code without the decimals that a spreadsheet or a data frame gave it."""
    if re.fullmatch(r"\d+([.,]0*|([.,]\d+)?[eE]\+0?\d)", text):
        return f"{float(text.replace(',', '.')):.10g}"
    return text


def natural(text: str) -> list[Any]:
    """A sort key under which ``run-2`` comes before ``run-10``."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", text))]


def one_per_visit(rows: Iterable[Row]) -> list[Row]:
    """``rows``, which come best first, with all but the first usable scan of each visit left out."""
    result, seen = [], set()
    for row in rows:
        visit = row["subject"], row.get("visit")
        if "reason" not in row:
            row = row | {"reason": "another scan of this visit is used"} if visit in seen else row
            seen.add(visit)
        result.append(row)
    return result
