"""``report.html``: the results of a batch as one offline page."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from monai_ad.io.inputs import stem
from monai_ad.io.manifest import Row
from monai_ad.io.map_names import entities
from monai_ad.reports.overlay import CELL_MM, COLOURS, HEAT_COLOURS
from monai_ad.reports.templates import render

_HEADINGS = {
    "gm_ml": "GM",
    "wm_ml": "WM",
    "csf_ml": "CSF",
    "icv_ml": "Cavity",
    "left_hippocampus_ml": "Left hippocampus",
    "right_hippocampus_ml": "Right hippocampus",
    "ventricles_ml": "Ventricles",
}
VOLUME_COLUMNS = tuple(_HEADINGS)
_URGENCY = {"failed": 0, "check": 1, "ok": 2}


def write_report(
    path: Path,
    rows: Sequence[Row],
    *,
    pictures: Callable[[Row], Mapping[str, Any]],
    classes: Sequence[str],
    settings: Mapping[str, Any],
    trained_on: str,
) -> None:
    """Write the page, with the scans that need attention first. Pictures are fetched one scan at a time.

    Args:
        path: the file.
        rows: those of ``results.csv``, each with its ``scan``.
        pictures: gives a row's ``Overlays``.
        classes: a classifier's classes.
        settings: those with which the model was trained.
        trained_on: a sentence on whom it was trained.
    """
    shown = [
        row | {"number": number, "urgency": _URGENCY[row["status"]], "visit": _visit(row), "message": _pathless(row)}
        for number, row in enumerate(rows, 1)
    ]
    render(
        "report.html",
        path,
        rows=sorted(shown, key=lambda row: row["urgency"]),
        pictures=pictures,
        headings={column: text for column, text in _HEADINGS.items() if any(column in row for row in rows)},
        classes=classes,
        settings=settings,
        trained_on=trained_on,
        colours=["#{:02x}{:02x}{:02x}".format(*colour) for colour in (*COLOURS[1:], *HEAT_COLOURS)],
        cell_mm=CELL_MM,
    )


def _visit(row: Row) -> str:
    """What tells a person's BIDS scans apart."""
    return " ".join(f"{key}-{label}" for key, label in entities(row["image"]).items() if key != "sub")


def _pathless(row: Row) -> str:
    """The message without the paths of the scan's files, as folders and files are often named after patients."""
    message = row["message"]
    for path in (Path(row["scan"][key]) for key in ("image", "mask") if key in row["scan"]):
        pattern = f"{re.escape(str(path.parent / stem(path)))}[^\\s:'\")]*"
        own = "" if str(path) == str(Path(row["image"])) else "its mask: "
        message = re.sub(pattern, "the file", re.sub(f"{pattern}: ", own, message))
    return message[:1].upper() + message[1:]
