"""Tables in and out, as text: CSV, TSV and XLSX the way people save them."""

import csv
import io
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from monai_ad.errors import InputError
from monai_ad.io.files import write_text

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".txt")
_MISSING = {"", "n/a", "na", "#n/a", "nan", "null", "none", "-"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_MAX_TITLE_ROWS = 100

#: The cells of each row by column, by line number.
Records = dict[int, dict[str, str]]


def read_table(path: Path, *, required: Sequence[str]) -> Records:
    """The rows of a table by line number, without their empty cells. Column names are in lower case.

    The header is the first row that holds every ``required`` column, so title rows are passed over.
    """
    records = find_table(path, lambda columns: set(required) <= columns)
    if records is None:
        raise InputError(f"{path}: found no header row with the columns {' and '.join(required)}")
    return records


def find_table(path: Path, is_header: Callable[[set[str]], bool], name: Callable[[str], str] = str) -> Records | None:
    """The rows below the first row that ``is_header`` accepts, or None if none near the top is.

    ``name`` renames the columns. Those that it leaves without a name are dropped.
    """
    try:
        for rows in _readings(path):
            for line, cells in enumerate(islice(rows, _MAX_TITLE_ROWS), 1):
                header = [name(cell.strip().lower()) for cell in cells]
                if is_header(set(header)):
                    return _records(path, cells, header, enumerate(rows, line + 1))
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as CSV UTF-8 or XLSX") from error
    except (OSError, zipfile.BadZipFile, csv.Error) as error:
        raise InputError(f"{path}: cannot be read ({getattr(error, 'strerror', error)})") from error
    return None


def _readings(path: Path) -> Iterator[Iterator[list[str]]]:
    """Each sheet of a workbook, or a text file split by each usual delimiter."""
    if path.suffix.lower() == ".xlsx":
        import openpyxl  # slow to import, and most runs read no workbook

        for sheet in openpyxl.load_workbook(path, data_only=True):
            yield ([_cell_text(cell) for cell in row] for row in sheet.iter_rows())
    else:
        for delimiter in ",\t;":
            with path.open(encoding="utf-8-sig") as stream:
                yield csv.reader(stream, delimiter=delimiter, skipinitialspace=True)


def _cell_text(cell: Any) -> str:
    if isinstance(cell.value, int) and set(cell.number_format) == {"0"}:  # 7 shown as 007
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)


def _records(path: Path, titles: list[str], header: list[str], rows: Iterable[tuple[int, list[str]]]) -> Records:
    if repeated := sorted({name for name in header if name and header.count(name) > 1}):
        raise InputError(f"{path}: the column {repeated[0]} appears twice")
    named, records = [(index, name) for index, name in enumerate(header) if name], {}
    for line, cells in rows:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{path}, line {line}: has more cells than the header; quote values that hold a comma")
        values = {name: unquoted(cells[index].strip()) for index, name in named if index < len(cells)}
        record = {name: value for name, value in values.items() if value.lower() not in _MISSING}
        if record and any(
            cell.strip().lower() != title.strip().lower() for cell, title in zip(cells, titles, strict=False)
        ):
            records[line] = record
    return records


def unquoted(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA_STARTS) else text


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    write_text(path, table_text(columns, rows))


def table_text(columns: Sequence[str], rows: Iterable[Mapping[str, Any]], *, delimiter: str = ",") -> str:
    """A table as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter, lineterminator="\n")
    writer.writerow(columns)
    for row in rows:
        values = (row.get(column) for column in columns)
        writer.writerow(f"'{v}" if isinstance(v, str) and v.startswith(_FORMULA_STARTS) else v for v in values)
    return buffer.getvalue()
