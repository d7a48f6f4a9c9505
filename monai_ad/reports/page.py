"""``report.html``: the results of a batch as one offline page."""

from collections.abc import Callable, Sequence
from pathlib import Path

import jinja2

from monai_ad import __version__
from monai_ad.io.files import atomic
from monai_ad.io.manifest import Row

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
    environment = jinja2.Environment(loader=jinja2.PackageLoader("monai_ad.reports", ""), autoescape=True)
    stream = environment.get_template("report.html").stream(
        rows=sorted(rows, key=lambda row: row["status"] == "ok"),
        picture=picture,
        headings=_HEADINGS,
        classes=classes,
        trained_on=trained_on,
        version=__version__,
    )
    with atomic(path) as partial:
        stream.dump(str(partial), encoding="utf-8")
