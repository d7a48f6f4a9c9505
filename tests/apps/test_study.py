import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from monai_ad.apps.study_plan import read_study
from tests import phantoms
from tests.running import monai_ad, read_rows, refusal, write_rows

SMALL = {"backbone": "test_resnet", "weights": "none", "size": 64, "epochs": 1}


def write_study(folder, **plan):
    (folder / "study.json").write_text(json.dumps(plan))
    return folder / "study.json"


def aged(manifest, path):
    return write_rows(path, [row | {"age": 70 + n % 5} for n, row in enumerate(read_rows(manifest))])


@pytest.fixture(scope="module")
def study(cohort, local_weights, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    aged(cohort, folder / "cohort.csv")
    aged(phantoms.slab_cohort(folder, people=4, seed=1, cohort="other"), folder / "other.csv")
    grid = [
        {"preset": "ghaffari2022", "input": ["whole", "wm"], **SMALL},
        {"preset": "ghaffari2022", "input": "whole", **SMALL, "epochs": 2},
        {"backbone": "resnet10t", "weights": str(local_weights), "views": 2},
        {"preset": "ghaffari2022", "draws": 3, "folds": 0, "train_share": [0.5, 0.6], **SMALL},
    ]
    path = write_study(
        folder, manifest="cohort.csv", external={"<b>x</b>": "other.csv"}, folds=2, validation_share=0, grid=grid
    )
    monai_ad("study", path, "--output", folder / "out")
    return path, folder / "out"


def test_the_tables_follow_from_the_saved_probabilities(study):
    _, out = study
    scores = read_rows(out / "scores.csv")
    assert len(scores) == 2 * (4 + 3 + 2) and {"baseline: age", "baseline: volumes"} < {row["model"] for row in scores}
    for row in (row for row in scores if row["test_set"] == "held out"):
        saved = read_rows(out / "cells" / row["cell"] / "predictions.csv")
        expected = roc_auc_score(
            [one["truth"] != "normal" for one in saved], [float(one["p_impaired"]) for one in saved]
        )
        assert float(row["auc_low"]) <= float(row["auc"]) == pytest.approx(expected)
    assert {row["people"] for row in scores if row["test_set"] != "held out"} == {"4"}
    tests = [row for row in read_rows(out / "delong.csv") if row["test_set"] == "held out"]
    assert len(tests) == 15 and all(float(row["p"]) <= float(row["p_holm"]) for row in tests)


def test_the_report_holds_its_figures_and_keeps_names_as_text(study):
    _, out = study
    page = (out / "report.html").read_text()
    assert {"1_binary_auc.png", "1_binary_boxes.png", "1_binary_epochs.png"} < {p.name for p in out.glob("figures/*")}
    assert "&lt;b&gt;x" in page and "<b>x" not in page and page.count("data:image/png") > 20
    assert not list(out.rglob("*.pt"))


def test_a_study_continues_and_refuses_other_data(study, cohort):
    path, out = study
    stopped, *done = sorted(out.glob("cells/*/metrics.json"))
    before, times = stopped.read_text(), [one.stat().st_mtime_ns for one in done]
    stopped.unlink()
    monai_ad("study", path, "--output", out)
    assert json.loads(stopped.read_text())["auc"] == json.loads(before)["auc"]
    assert [one.stat().st_mtime_ns for one in done] == times
    assert "other scans or labels" in refusal(monai_ad, "study", path, "--manifest", cohort, "--output", out)
    assert "the study was trained on" in refusal(monai_ad, "study", path, "--external", cohort, "--output", out)


def test_shuffled_labels_score_near_chance_and_a_failed_cell_stops_no_other(tmp_path):
    rows = read_rows(phantoms.slab_cohort(tmp_path, people=32))
    labels = np.random.default_rng(0).permutation(["CN", "AD"] * 16)
    write_rows(tmp_path / "m.csv", [row | {"diagnosis": label} for row, label in zip(rows, labels, strict=True)] * 2)
    grid = SMALL | {"preset": "maqsood2019", "task": ["stage", "binary"], "epochs": 10, "learning_rate": 0.001}
    path = write_study(tmp_path, manifest="m.csv", folds=2, repeats=4, grid=grid)
    assert "too few people to split in the class sMCI" in refusal(monai_ad, "study", path, "--output", tmp_path / "out")
    *scored, failed = read_rows(tmp_path / "out/scores.csv")
    assert len(scored) == 2 and all(float(row["auc_low"]) < 0.5 < float(row["auc_high"]) for row in scored)
    assert all(float(row["auc"]) < 0.65 for row in scored)  # each scan is listed twice
    assert failed["task"] == "stage" and "too few people" in failed["error"]


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"grid": {"inptu": "gm"}}, "did you mean input"),
        ({"grid": {"input": ["gm", "bone"]}}, "input must be"),
        ({"task": "tissue"}, "task must be"),
        ({"weights": "missing.pt"}, "missing.pt: No such file"),
        ({"backbone": "$print(1)"}, "is not a valid value"),
        ({"seed": list(range(100)), "epochs": list(range(100))}, "over the limit"),
    ],
)
def test_a_wrong_study_file_is_refused_before_any_work(plan, message, cohort, tmp_path):
    path = write_study(tmp_path, manifest=str(cohort), **plan)
    assert message in refusal(monai_ad, "study", path, "--output", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_shipped_studies_hold_the_papers_grids():
    cells = [cell.settings for cell in read_study("ghaffari2022", manifest="m.csv", external=None).cells]
    grid = {(one["backbone"], one["weights"], one["input"], one["task"]) for one in cells if one["preset"] != "default"}
    assert len(grid) == 3 * 2 * 4 * 2
    cells = read_study("maqsood2019", manifest="m.csv", external=None).cells
    assert sum(cell.drawn for cell in cells) == 200
    assert {cell.settings["epochs"] for cell in cells if not cell.drawn} == {None, 6, 10, 15, 20, 25}
