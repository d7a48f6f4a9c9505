"""Matplotlib figures, made without a display and written whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from monai_ad.io.files import atomic


@contextmanager
def figure(path: Path, width: float, height: float) -> Iterator[Any]:
    """Yield an empty figure of that many inches, and save it at ``path``. Text is never read as a formula."""
    import matplotlib  # slow to import, and prediction draws no figure
    from matplotlib.figure import Figure

    style: Any = {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "text.parse_math": False}
    with matplotlib.rc_context(style), atomic(path) as partial:
        drawing = Figure((width, height), dpi=110, layout="constrained")
        yield drawing
        drawing.savefig(partial)
