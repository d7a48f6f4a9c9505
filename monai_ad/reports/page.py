"""``report.html``: the results of a batch as one offline page."""

from collections.abc import Callable, Sequence
from pathlib import Path

from monai_ad.io.manifest import Row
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


def write_report(
    path: Path, rows: Sequence[Row], *, picture: Callable[[Row], str | None], classes: Sequence[str], trained_on: str
) -> None:
    """Write the page, with the scans that need attention first. Pictures are fetched one at a time."""
    ordered = sorted(rows, key=lambda row: row["status"] == "ok")
    render(
        "report.html", path, rows=ordered, picture=picture, headings=_HEADINGS, classes=classes, trained_on=trained_on
    )
