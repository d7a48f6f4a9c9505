"""Figures of a classifier's held-out scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from monai_ad.metrics.classification import Predictions, roc_curves
from monai_ad.reports.figures import figure

_DIAGONAL: dict[str, Any] = {"color": "0.7", "lw": 0.8, "ls": "--"}
_ROC_AXES = {"xlabel": "False positive rate", "ylabel": "Sensitivity", "aspect": "equal"}


def draw_scores(path: Path, scored: Predictions, metrics: Mapping[str, Any]) -> None:
    """The confusion matrix, ROC curves and calibration of one model."""
    classes, counts, curve = metrics["classes"], np.array(metrics["confusion_matrix"]), metrics["calibration"]
    with figure(path, 9, 2.9) as drawing:
        matrix, roc, calibration = drawing.subplots(1, 3)
        matrix.imshow(counts, cmap="Blues", vmin=0, vmax=1.6 * counts.max())
        for (row, column), count in np.ndenumerate(counts):
            matrix.text(column, row, f"{round(count, 1):g}", ha="center", va="center")
        places = range(len(classes))
        matrix.set(xticks=places, yticks=places, xticklabels=classes, yticklabels=classes)
        matrix.set(xlabel="Predicted", ylabel="True")
        for index, points in roc_curves(scored).items():
            roc.plot(*points, label=classes[index])
        if roc.lines:
            roc.legend(frameon=False, loc="lower right")
        calibration.plot(curve["predicted"], curve["observed"], lw=0.8)
        calibration.scatter(
            curve["predicted"], curve["observed"], 5 + 80 * np.divide(curve["count"], max(curve["count"]))
        )
        for axes in (roc, calibration):
            axes.plot([0, 1], [0, 1], **_DIAGONAL)
        roc.set(**_ROC_AXES)
        calibration.set(xlabel="Predicted probability", ylabel="Observed share", aspect="equal")


def draw_intervals(path: Path, aucs: Mapping[str, tuple[float, Sequence[float]]]) -> None:
    """Each model's AUC with its interval."""
    with figure(path, 9, 0.7 + 0.24 * len(aucs)) as drawing:
        axes = drawing.subplots()
        for place, (name, (auc, interval)) in enumerate(aucs.items()):
            colour = "0.45" if name.startswith("baseline") else "C0"
            axes.plot(interval, [place] * 2, auc, place, "o", color=colour, ms=4)
        axes.axvline(0.5, **_DIAGONAL)
        axes.set(yticks=range(len(aucs)), yticklabels=list(aucs), ylim=(len(aucs) - 0.5, -0.5))
        axes.set_xlabel("AUC with its 95% interval")


def draw_boxes(path: Path, accuracies: Mapping[str, Sequence[float]]) -> None:
    """A box plot of each model's accuracies, with their mean as a diamond."""
    with figure(path, 9, 0.8 + 0.3 * len(accuracies)) as drawing:
        axes = drawing.subplots()
        style = {"showmeans": True, "meanprops": {"marker": "D", "ms": 4}, "widths": 0.6}
        axes.boxplot(list(accuracies.values()), orientation="horizontal", tick_labels=list(accuracies), **style)
        axes.invert_yaxis()
        axes.set_xlabel("Accuracy")


def draw_sweep(path: Path, lines: Mapping[str, Mapping[int, float]]) -> None:
    """Accuracy by the number of epochs."""
    with figure(path, 9, 3) as drawing:
        axes = drawing.subplots()
        for name, line in lines.items():
            axes.plot(*zip(*sorted(line.items()), strict=True), "o-", label=name)
        axes.set(xlabel="Epochs", ylabel="Accuracy")
        axes.locator_params("x", integer=True)
        drawing.legend(frameon=False, loc="outside right upper")
