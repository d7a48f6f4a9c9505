"""Filling in this package's HTML templates."""

from pathlib import Path
from typing import Any

import jinja2

from monai_ad import __version__
from monai_ad.io.files import atomic


def render(template: str, path: Path, **values: Any) -> None:
    """Write the page piece by piece. All text in ``values`` is escaped."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader("monai_ad.reports", ""), autoescape=True)
    with atomic(path) as partial:
        environment.get_template(template).stream(version=__version__, **values).dump(str(partial), encoding="utf-8")
