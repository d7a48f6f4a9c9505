"""A study's tables, all computed from the probabilities that its cells saved."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from monai_ad.apps.study_plan import Cell
from monai_ad.cohorts.demographics import demographics
from monai_ad.engines.scoring import external_folder, read_predictions
from monai_ad.io.files import read_json
from monai_ad.io.manifest import Row
from monai_ad.io.tables import write_table
from monai_ad.labels import TASKS
from monai_ad.metrics.classification import Predictions, roc_curves
from monai_ad.metrics.delong import delong, holm
from monai_ad.reports.study_page import HELD_OUT, SCORES, Result, write_study_page

_ALWAYS = ("preset", "backbone", "weights", "input", "task")
_KEY = ("cell", "test_set")


def write_tables(
    folder: Path,
    cells: Sequence[Cell],
    failures: Mapping[str, str],
    *,
    scans: Mapping[str, list[Row]],
    external: Mapping[str, Mapping[str, list[Row]]],
) -> None:
    """Write the CSV files and ``report.html``. ``scans`` and the ``external`` sets are by task."""
    labels = _labels(cells)
    results = [
        _result(folder, cell, labels[cell.name], name)
        for cell in cells
        if cell.name not in failures
        for name in (None, *external[cell.settings["task"]])
    ]
    settings = dict.fromkeys([*_ALWAYS, *(key for cell in cells for key in cell.given)])
    numbers = [f"{name}{end}" for name in SCORES for end in ("", "_low", "_high")]
    columns = [*_KEY, "model", *settings, "people", "scans", *numbers, "calibration_error", "learning_seconds", "error"]
    failed = [_described(cell, labels) | {"error": failures[cell.name]} for cell in cells if cell.name in failures]
    write_table(folder / "scores.csv", columns, [*map(_score_row, results), *failed])
    for name, rows_of in {
        "confusion": _confusion,
        "roc": _roc,
        "calibration": _calibration,
        "repeats": _repeats,
    }.items():
        rows = [{"cell": one.cell, "test_set": one.test_set, **row} for one in results for row in rows_of(one)]
        write_table(folder / f"{name}.csv", list(rows[0]) if rows else _KEY, rows)
    tests = _comparisons(results)
    write_table(folder / "delong.csv", list(tests[0]) if tests else ("first", "second", "p"), tests)
    sets = [(task, name, rows) for task, own in scans.items() for name, rows in {"": own, **external[task]}.items()]
    people = [row for task, name, rows in sets for row in _people(task, name, rows)]
    write_table(folder / "people.csv", list(people[0]), people)
    write_study_page(folder, results, tests=tests, people=people, failed=failed)


def _shown(value: Any) -> Any:
    return value.name if isinstance(value, Path) else value


def _labels(cells: Sequence[Cell]) -> dict[str, str]:
    """For each cell its model, and the settings that tell it from others of the same model and task."""
    labels, groups = {}, dict[tuple, list[Cell]]()
    for cell in cells:
        model = f"baseline: {cell.given['baseline']}" if "baseline" in cell.given else cell.settings["preset"]
        groups.setdefault((model, cell.settings["task"], cell.drawn), []).append(cell)
    for (model, _, _), group in groups.items():
        keys = dict.fromkeys(key for cell in group for key in cell.given)
        varied = [key for key in keys if len({str(cell.settings[key]) for cell in group}) > 1]
        for cell in group:
            shown = [f"{key} {_shown(cell.settings[key])}" for key in varied if key in cell.given]
            labels[cell.name] = ", ".join([model, *shown])
    return labels


def _described(cell: Cell, labels: Mapping[str, str]) -> dict[str, Any]:
    return {
        **{key: _shown(value) for key, value in cell.settings.items()},
        "cell": cell.name,
        "model": labels[cell.name],
    }


def _result(study: Path, cell: Cell, label: str, test_set: str | None) -> Result:
    run = study / "cells" / cell.name
    folder = run if test_set is None else external_folder(run, test_set)
    scored = read_predictions(folder, TASKS[cell.settings["task"]])
    settings = _described(cell, {cell.name: label})
    return Result(
        cell.name, test_set or HELD_OUT, settings, cell.drawn, folder, read_json(folder / "metrics.json"), scored
    )


def _score_row(result: Result) -> dict[str, Any]:
    row = {**result.metrics, **result.settings, "test_set": result.test_set}
    for name in SCORES:
        row[f"{name}_low"], row[f"{name}_high"] = result.metrics[f"{name}_interval"] or (None, None)
    return row


def _confusion(result: Result) -> Iterator[Row]:
    pairs = itertools.product(result.metrics["classes"], repeat=2)
    for (truth, prediction), count in zip(pairs, np.ravel(result.metrics["confusion_matrix"]), strict=True):
        yield {"truth": truth, "prediction": prediction, "scans": count}


def _roc(result: Result) -> Iterator[Row]:
    for index, curve in roc_curves(result.scored).items():
        yield from ({"class": result.metrics["classes"][index], "fpr": x, "tpr": y} for x, y in curve.T.round(4))


def _calibration(result: Result) -> Iterator[Row]:
    curve = result.metrics["calibration"]
    return (dict(zip(curve, values, strict=True)) for values in zip(*curve.values(), strict=True))


def _repeats(result: Result) -> Iterator[Row]:
    aucs = result.metrics["auc_per_repeat"] or itertools.repeat(None)
    for repeat, (accuracy, auc) in enumerate(zip(result.metrics["accuracy_per_repeat"], aucs, strict=False)):
        yield {"repeat": repeat, "accuracy": accuracy, "auc": auc}


def _independent(scored: Predictions) -> Predictions:
    """Each person's first scan in the first repeat, as DeLong's test needs independent rows from one set of models."""
    first = next(scored.repeats())
    return first.where(np.unique(first.person, return_index=True)[1])


def _comparisons(results: Sequence[Result]) -> list[Row]:
    """DeLong's test for each two cells that scored the same people, with Holm's correction over each such family."""
    families: dict[tuple, list[tuple[Result, Predictions]]] = {}
    for result in (result for result in results if not result.drawn):
        rows = _independent(result.scored)
        key = (result.settings["task"], result.test_set, rows.person.tobytes(), rows.truth.tobytes())
        families.setdefault(key, []).append((result, rows))
    tests: list[Row] = []
    for (task, test_set, *_), family in families.items():
        own = [
            {"task": task, "test_set": test_set, "class": TASKS[task][index], "people": len(member)}
            | {"first": first.settings["model"], "second": second.settings["model"]}
            | {"first_cell": first.cell, "second_cell": second.cell}
            | delong(member, one.probability[:, index], other.probability[:, index])._asdict()
            for (first, one), (second, other) in itertools.combinations(family, 2)
            for index in one.positives
            if 2 <= (member := one.truth == index).sum() <= len(member) - 2
        ]
        tests += [row | {"p_holm": p} for row, p in zip(own, holm(np.array([row["p"] for row in own])), strict=True)]
    return tests


def _people(task: str, name: str, rows: list[Row]) -> Iterator[Row]:
    for index, label in enumerate(TASKS[task]):
        own = [row for row in rows if row["target"] == index]
        yield {"task": task, "set": name or "manifest", "class": label, **demographics(own)}
