"""From rows of predictions to ``predictions.csv`` and ``metrics.json``, for training, evaluation and studies alike."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from monai_ad.cohorts.splits import Fit
from monai_ad.engines.results import prediction_cells, result_columns
from monai_ad.io.files import write_json
from monai_ad.io.manifest import Row
from monai_ad.io.tables import read_table, write_table
from monai_ad.labels import TASKS
from monai_ad.metrics.classification import Predictions, classification_scores
from monai_ad.metrics.overlap import DICE_COLUMNS, TISSUE_COLUMNS, tissue_agreement, tissue_scores
from monai_ad.reports.score_figures import draw_scores
from monai_ad.transforms.patches import labels_on_grid


def agreement_cells(dseg: np.ndarray, affine: np.ndarray, scan: Row, *, axes: str | None) -> dict[str, Any]:
    """How well ``dseg`` agrees with the label map of ``scan``."""
    return tissue_agreement(dseg, labels_on_grid(scan["label"], dseg.shape, affine, axes=axes), affine)


def class_cells(task: str, probabilities: Sequence[Sequence[float]]) -> list[dict[str, Any]]:
    """The cells of ``predictions.csv`` for each scan's class probabilities."""
    return [{"status": "ok", **prediction_cells(TASKS[task], one)} for one in probabilities]


def held_out_rows(fit: Fit, cells: Sequence[Row]) -> list[Row]:
    """The rows of ``predictions.csv`` for one fit, from the ``cells`` of its test scans."""
    return [
        {"subject": scan["subject"], "image": scan["image"], "scan": scan, "fit": fit.name, "repeat": fit.repeat} | own
        for scan, own in zip(fit.test, cells, strict=True)
    ]


def write_scores(folder: Path, task: str, rows: Sequence[Row], /, **extra: Any) -> None:
    """Write the scored ``rows``, each with its ``scan``, and then the scores of that table. Print the main ones."""
    classes = TASKS.get(task, ())
    rows = [
        {**row, "person": row["scan"]["person"], "truth": classes and classes[row["scan"]["target"]]} for row in rows
    ]
    columns = [*result_columns(classes), *(["truth"] if classes else TISSUE_COLUMNS)]
    write_table(folder / "predictions.csv", [*columns, *(["repeat", "fit"] * ("fit" in rows[0])), "person"], rows)
    if classes:
        scored = read_predictions(folder, classes)
        scores: dict[str, Any] = classification_scores(scored) | {"classes": classes}
        draw_scores(folder / "scores.png", scored, scores)
    else:
        scores = tissue_scores(rows)
    scans, people = (len({row["scan"][key] for row in rows}) for key in ("origin", "person"))
    write_json(folder / "metrics.json", {**scores, "task": task, "scans": scans, "people": people, **extra})
    names = [name for name in ("auc", "balanced_accuracy", *DICE_COLUMNS) if scores.get(name) is not None]
    headline = ", ".join(f"{name} {scores[name]:.3f}" for name in names)
    print(f"{headline} on {people} unseen people; see {folder / 'metrics.json'}")


def external_folder(run: Path, name: str) -> Path:
    """Where a run keeps its scores on the external set ``name``."""
    return run / "external" / f"set-{quote(name, safe='')}"


def read_predictions(folder: Path, classes: Sequence[str]) -> Predictions:
    rows = read_table(folder / "predictions.csv", required=("truth", "person")).values()
    return Predictions(
        np.array([classes.index(row["truth"]) for row in rows]),
        np.array([[float(row[f"p_{name.lower()}"]) for name in classes] for row in rows]),
        np.array([int(row["person"]) for row in rows]),
        np.array([int(row.get("repeat", 0)) for row in rows]),
    )
