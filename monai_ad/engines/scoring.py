"""From rows of predictions to ``metrics.json``, for training and evaluation alike."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from monai_ad.io.files import write_json
from monai_ad.io.manifest import Row
from monai_ad.labels import TASKS
from monai_ad.metrics.classification import classification_scores
from monai_ad.metrics.overlap import DICE_COLUMNS, tissue_dice, tissue_scores
from monai_ad.transforms.patches import labels_on_grid


def dice_cells(dseg: np.ndarray, affine: np.ndarray, scan: Row, *, axes: str | None) -> dict[str, float]:
    """The Dice of ``dseg`` against the label map of ``scan``."""
    return tissue_dice(dseg, labels_on_grid(scan["label"], dseg.shape, affine, axes=axes))


def truth_columns(task: str) -> list[str]:
    """The columns that a scored table has beyond those of ``results.csv``."""
    return ["truth"] if task in TASKS else list(DICE_COLUMNS)


def write_metrics(folder: Path, task: str, repeats: Sequence[Sequence[Row]], /, **extra: Any) -> None:
    """Write and print the scores. Each repeat lists the same scans in the same order, each row with its ``scan``."""
    scans = [row["scan"] for row in repeats[0]]
    people = np.array([scan["person"] for scan in scans])
    if classes := TASKS.get(task):
        probability = np.array([[[row[f"p_{name}"] for name in classes] for row in rows] for rows in repeats])
        scores = classification_scores(np.array([scan["target"] for scan in scans]), probability, people)
        scores["classes"] = classes
    else:
        scores = tissue_scores([row for rows in repeats for row in rows])
    metrics = {**scores, "task": task, "scans": len(scans), "people": len(set(people)), **extra}
    write_json(folder / "metrics.json", metrics)
    headline = [
        f"{name} {scores[name]:.3f}"
        for name in ("auc", "balanced_accuracy", *DICE_COLUMNS)
        if scores.get(name) is not None
    ]
    print(f"{', '.join(headline)} on {metrics['people']} unseen people; see {folder / 'metrics.json'}")
