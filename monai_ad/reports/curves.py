"""A run's losses by epoch, as a table and a picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from monai_ad.io.tables import write_table
from monai_ad.reports.figures import figure

COLUMNS = ("fit", "epoch", "loss", "validation_loss", "learning_rate", "seconds")


def write_history(folder: Path, histories: Mapping[str, Sequence[Mapping[str, float]]]) -> None:
    """Write ``history.csv`` and ``curves.png`` from each fit's epochs, if there are any."""
    rows = [{"fit": name, **epoch} for name, history in histories.items() for epoch in history]
    if not rows:
        return
    write_table(folder / "history.csv", COLUMNS, rows)
    names = [name for name in ("loss", "validation_loss") if name in rows[0]]
    with figure(folder / "curves.png", 4.2 * len(names), 3) as drawing:
        for axes, name in zip(drawing.subplots(1, len(names), squeeze=False)[0], names, strict=True):
            for fit, history in histories.items():
                axes.plot(*([epoch[key] for epoch in history] for key in ("epoch", name)), ".-", ms=3, lw=1, label=fit)
            axes.set(xlabel="Epoch", ylabel="Training loss" if name == "loss" else "Validation loss")
            axes.locator_params("x", integer=True)
        if len(histories) <= 10:
            axes.legend(frameon=False, fontsize=7)
