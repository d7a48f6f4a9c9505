"""Tables in and out, as text: CSV, TSV and XLSX the way people save them."""

import csv
import io
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from monai_ad.errors import InputError
from monai_ad.io.files import write_text

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".txt")
_MISSING = {"", "n/a", "na", "#n/a", "nan", "null", "none", "-"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def read_table(path: Path, *, required: Sequence[str]) -> dict[int, dict[str, str]]:
    """The rows of a table by line number, without their empty cells. Column names are in lower case.

    The header is the first row that holds every ``required`` column, so title rows are passed over.
    """
    for rows in _readings(path):
        for line, cells in enumerate(rows, 1):
            header = [cell.strip().lower() for cell in cells]
            if set(required) <= set(header):
                return _records(path, header, dict(enumerate(rows[line:], line + 1)))
    raise InputError(f"{path}: found no header row with the columns {' and '.join(required)}")


def _readings(path: Path) -> Iterable[list[list[str]]]:
    """Each sheet of a workbook, or a text file split by each usual delimiter."""
    try:
        if path.suffix.lower() == ".xlsx":
            import openpyxl  # slow to import, and most runs read no workbook

            for sheet in openpyxl.load_workbook(path, data_only=True):
                yield [[_cell_text(cell) for cell in row] for row in sheet.iter_rows()]
        else:
            text = path.read_text(encoding="utf-8-sig")
            for delimiter in ",\t;":
                yield list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True))
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as CSV UTF-8 or XLSX") from error
    except (OSError, zipfile.BadZipFile, csv.Error) as error:
        raise InputError(f"{path}: cannot be read ({getattr(error, 'strerror', error)})") from error


def _cell_text(cell: Any) -> str:
    if isinstance(cell.value, int) and set(cell.number_format) == {"0"}:  # 7 shown as 007
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)


def _records(path: Path, header: list[str], rows: dict[int, list[str]]) -> dict[int, dict[str, str]]:
    if repeated := sorted({name for name in header if name and header.count(name) > 1}):
        raise InputError(f"{path}: the column {repeated[0]} appears twice")
    records = {}
    for line, cells in rows.items():
        values = [_unquoted(cell.strip()) for cell in cells]
        if any(values[len(header) :]):
            raise InputError(f"{path}, line {line}: has more cells than the header; quote values that hold a comma")
        record = {name: value for name, value in zip(header, values, strict=False) if value.lower() not in _MISSING}
        if record and [value.lower() for value in values] != header:
            records[line] = record
    return records


def _unquoted(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA_STARTS) else text


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write a CSV file. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(columns)
    for row in rows:
        values = (row.get(column) for column in columns)
        writer.writerow(f"'{v}" if isinstance(v, str) and v.startswith(_FORMULA_STARTS) else v for v in values)
    write_text(path, buffer.getvalue())
