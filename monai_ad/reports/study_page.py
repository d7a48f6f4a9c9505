"""A study's ``report.html``: one offline page, whose figures are also written to ``figures``."""

import base64
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from monai_ad.io.manifest import Row
from monai_ad.metrics.classification import Predictions
from monai_ad.reports.score_figures import draw_boxes, draw_intervals, draw_sweep
from monai_ad.reports.templates import render

HELD_OUT = "held out"
SCORES = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "weighted_sensitivity": "Sensitivity",
    "weighted_precision": "Precision",
    "weighted_specificity": "Specificity",
    "weighted_f1": "F1",
    "fpr": "FPR",
    "eer": "EER",
    "brier": "Brier",
}
MIN_FOR_A_BOX = 3


class Result(NamedTuple):
    """One cell on one test set. Its ``settings`` include its label, under ``model``."""

    cell: str
    test_set: str
    settings: dict[str, Any]
    drawn: bool
    folder: Path
    metrics: dict[str, Any]
    scored: Predictions


def write_study_page(
    folder: Path, results: Sequence[Result], *, tests: Sequence[Row], people: Sequence[Row], failed: Sequence[Row]
) -> None:
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        groups.setdefault((result.settings["task"], result.test_set), []).append(result)
    sections = [
        {
            "task": task,
            "test_set": test_set,
            "results": [result for result in group if not result.drawn],
            "draws": [result for result in group if result.drawn],
            "tests": [test for test in tests if (test["task"], test["test_set"]) == (task, test_set)],
            "figures": _figures(folder / "figures", f"{number}_{task}", group),
        }
        for number, ((task, test_set), group) in enumerate(groups.items(), 1)
    ]
    networks = {
        tuple(str(result.settings[key]) for key in ("preset", "backbone", "weights")): result
        for result in reversed(results)
        if (result.folder / "features.png").exists() and not result.drawn
    }
    values = {"sections": sections, "networks": list(networks.values())[::-1], "people": people, "failed": failed}
    render("study.html", folder / "report.html", scores=SCORES, embed=_embed, held_out=HELD_OUT, **values)


def _embed(path: Path) -> str | None:
    return f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}" if path.exists() else None


def _figures(folder: Path, stem: str, group: list[Result]) -> dict[str, Path]:
    """Draw each figure that the results of one task and test set allow, and return the files by caption."""
    aucs, boxes = {}, dict[str, list[float]]()
    sweeps: dict[str, tuple[str, dict[int, float]]] = {}
    for result in group:
        model, metrics = result.settings["model"], result.metrics
        if result.drawn:
            boxes.setdefault(f"{result.settings['preset']}, random settings", []).append(metrics["accuracy"])
            continue
        boxes[model] = metrics["accuracy_per_repeat"]
        if metrics["auc"] is not None:
            aucs[model] = metrics["auc"], metrics["auc_interval"]
        if result.settings.get("epochs"):
            others = repr({**result.settings, "epochs": None, "cell": None, "model": None})
            name, line = sweeps.setdefault(others, (re.sub(r", epochs \d+", "", model), {}))
            line[result.settings["epochs"]] = metrics["accuracy"]
    boxes = {name: values for name, values in boxes.items() if len(values) >= MIN_FOR_A_BOX}
    wanted: dict[str, tuple[str, Callable, dict]] = {
        "auc": ("AUC", draw_intervals, aucs),
        "boxes": ("Accuracy over repeats and draws", draw_boxes, boxes),
        "epochs": ("Accuracy by epochs", draw_sweep, {name: line for name, line in sweeps.values() if len(line) > 1}),
    }
    files = {}
    for name, (caption, draw, values) in wanted.items():
        if values:
            files[caption] = folder / f"{stem}_{name}.png"
            draw(files[caption], values)
    return files
