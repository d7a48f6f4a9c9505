import shutil
import subprocess
import time

import numpy as np
import pytest
import torch

from tests import phantoms
from tests.running import (
    CLASSIFIER,
    SEGMENTER,
    bundle_command,
    bundle_run,
    metrics,
    monai_ad,
    read_rows,
    refusal,
    write_rows,
)


@pytest.fixture(scope="module")
def run(cohort, local_weights, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    monai_ad(
        "train",
        cohort,
        "--output",
        folder,
        "--folds",
        4,
        "--repeats",
        2,
        "--backbone",
        "resnet10t",
        "--weights",
        local_weights,
    )
    return folder


@pytest.fixture
def quick(local_weights):
    return {"backbone": "resnet10t", "weights": local_weights, "views": 2}


def test_cross_validation_learns_planted_atrophy(run):
    assert metrics(run)["auc"] > 0.9 and len(metrics(run)["auc_per_repeat"]) == 2
    split, predictions = read_rows(run / "split.csv"), read_rows(run / "predictions.csv")
    assert [row["subject"] for row in predictions] == [f"{person:03}" for person in range(16)] * 2
    trained = {(row["fit"], row["subject"]) for row in split if row["split"] == "train"}
    assert not trained & {(row["fit"], row["subject"]) for row in predictions}
    assert sum(fit == "final" for fit, _ in trained) == 16


def test_a_run_is_a_bundle_that_works_elsewhere(run, cohort, local_weights, tmp_path):
    moved = shutil.copytree(run, tmp_path / "moved")
    text = "".join(path.read_text() for path in [*moved.glob("configs/*"), moved / "models/training.json"])
    assert str(cohort.parent) not in text and str(local_weights.parent) not in text and not (moved / "cache").exists()
    others = phantoms.slab_cohort(tmp_path, people=4, seed=1, cohort="other")
    bundle_run(moved, "evaluate.json", manifest=others, output_dir=tmp_path / "out")
    assert (metrics(tmp_path / "out")["auc"], metrics(tmp_path / "out")["people"]) == (1, 4)


def test_evaluate_refuses_people_that_the_model_saw(run, cohort, tmp_path):
    rescanned = read_rows(phantoms.slab_cohort(tmp_path, people=1, seed=2))[0] | {"subject": "sub-003"}
    renamed = read_rows(cohort)[0] | {"subject": "somebody else"}
    manifest = write_rows(tmp_path / "leaky.csv", [rescanned, renamed])
    lines = refusal(monai_ad, "evaluate", manifest, "--model", run, "--output", tmp_path / "out").splitlines()
    assert "sub-003 is among the people" in lines[0] and "has an image that the model was trained on" in lines[1]


def test_held_out_predictions_are_those_of_the_saved_model(cohort, quick, tmp_path):
    bundle_run(
        CLASSIFIER, "train.json", manifest=cohort, output_dir=tmp_path / "run", task="stage", test_share=0.25, **quick
    )
    held_out = {row["subject"]: row for row in read_rows(tmp_path / "run/predictions.csv")}
    manifest = write_rows(tmp_path / "test.csv", [row for row in read_rows(cohort) if row["subject"] in held_out])
    monai_ad("evaluate", manifest, "--model", tmp_path / "run", "--output", tmp_path / "out")
    for row in read_rows(tmp_path / "out/predictions.csv"):
        for name in ("p_NC", "p_sMCI", "p_pMCI", "p_AD"):
            assert float(row[name]) == pytest.approx(float(held_out[row["subject"]][name]), abs=0.02)
    assert np.shape(metrics(tmp_path / "out")["confusion_matrix"]) == (4, 4) and metrics(tmp_path / "out")["auc"] > 0.7


def test_labels_that_the_images_do_not_hold_score_near_chance(quick, tmp_path):
    rows = read_rows(phantoms.slab_cohort(tmp_path, people=48))
    labels = np.random.default_rng(0).permutation(["CN", "AD"] * 24)
    twice = [row | {"diagnosis": label} for row, label in zip(rows, labels, strict=True)] * 2
    manifest = write_rows(tmp_path / "shuffled.csv", twice)
    bundle_run(
        CLASSIFIER, "train.json", manifest=manifest, output_dir=tmp_path / "run", folds=4, **quick | {"views": 1}
    )
    low, high = metrics(tmp_path / "run")["auc_interval"]
    assert low < 0.5 < high


def test_fine_tuning_changes_the_backbone_but_not_the_segmenter(cohort, quick, local_weights, tmp_path):
    bundle_run(CLASSIFIER, "train.json", manifest=cohort, output_dir=tmp_path, task="cdr", epochs=1, **quick)
    weights = torch.load(tmp_path / "models/model.pt")
    assert not torch.equal(weights["trunk.conv1.0.weight"], torch.load(local_weights)["conv1.0.weight"])
    for name, tensor in torch.load(SEGMENTER / "models/model.pt").items():
        assert torch.equal(weights[f"segmenter.{name}"], tensor)


def test_age_joins_the_image_only_when_it_is_asked_for(cohort, quick, tmp_path):
    rows = [row | {"diagnosis": ("CN", "AD")[n // 8], "age": 60 + 2 * n} for n, row in enumerate(read_rows(cohort))]
    options = {"manifest": write_rows(tmp_path / "aged.csv", rows), "covariates": "age", "input": "gm", **quick}
    bundle_run(CLASSIFIER, "train.json", output_dir=tmp_path / "run", test_share=0.25, **options)
    held_out = read_rows(tmp_path / "run/predictions.csv")[0]
    same, found = next(row for row in rows if row["subject"] == held_out["subject"]), []
    for age in (same["age"], 95):
        monai_ad(
            "predict",
            write_rows(tmp_path / "one.csv", [same | {"age": age}]),
            "--model",
            tmp_path / "run",
            "--output",
            tmp_path / "out",
        )
        found.append(float(read_rows(tmp_path / "out/results.csv")[0]["p_impaired"]))
    assert found[0] == pytest.approx(float(held_out["p_impaired"]), abs=0.02) and found[1] > found[0] + 0.3
    manifest = write_rows(tmp_path / "one.csv", [same | {"age": ""}])
    assert "needs an age" in refusal(
        monai_ad, "predict", manifest, "--model", tmp_path / "run", "--output", tmp_path / "out"
    )


def test_all_problems_are_listed_before_training(cohort, quick, tmp_path):
    rows = read_rows(cohort)
    for index in (2, 5):
        rows[index]["image"] = str(tmp_path / f"broken{index}.nii")
        (tmp_path / f"broken{index}.nii").write_text(str(index))
    manifest = write_rows(tmp_path / "m.csv", rows)
    lines = refusal(bundle_run, CLASSIFIER, "train.json", manifest=manifest, output_dir=tmp_path / "run", **quick)
    assert [line.split(": ")[0] for line in lines.splitlines()] == [f"{manifest}, line 4", f"{manifest}, line 7"]


def test_other_runs_and_the_shipped_weights_are_safe(run, cohort, quick):
    assert "holds a run with other" in refusal(
        bundle_run, CLASSIFIER, "train.json", manifest=cohort, output_dir=run, **quick
    )
    assert "not empty" in refusal(bundle_run, CLASSIFIER, "train.json", manifest=cohort, output_dir=CLASSIFIER, **quick)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--task", "dementia"], "unknown task"),
        (["--folds", "two"], "folds must be a whole number"),
        (["--backbone", "resnet19"], "unknown backbone"),
        (["--backbone", "vit_tiny_patch16_224"], "use a convolutional model"),
        (["--weights", "missing.pt"], "no such file"),
        (["--weights", SEGMENTER / "models/model.pt"], "does not hold the weights"),
        (["--preset", "smith2020"], "use ghaffari2022 or maqsood2019"),
        (["--input", "bone"], "input must be whole or gm or wm or csf"),
        (["--learning_rate", "fast"], "learning_rate must be a number"),
        (["--task", "tissue"], "no row has a label"),
    ],
)
def test_wrong_settings_are_named(options, message, cohort, tmp_path):
    assert message in refusal(monai_ad, "train", cohort, "--output", tmp_path, *options)


def test_imagenet_weights_that_cannot_be_had_are_an_error(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    assert "give a local file" in refusal(monai_ad, "train", cohort, "--output", tmp_path / "run")


def test_tissue_training_learns_and_withholds_what_it_was_not_taught(labelled_heads, head, cohort, tmp_path):
    bundle_run(
        SEGMENTER,
        "train.json",
        manifest=labelled_heads,
        output_dir=tmp_path / "run",
        epochs=60,
        patch_mm=48,
        batch_size=3,
    )
    assert metrics(tmp_path / "run")["dice_icv"] > 0.7
    monai_ad("segment", head, "--model", tmp_path / "run", "--output", tmp_path / "out")
    row = read_rows(tmp_path / "out/results.csv")[0]
    assert row["gm_ml"] and not row["left_hippocampus_ml"]
    seen = [row | {"cdr": index % 2} for index, row in enumerate(read_rows(cohort))]
    manifest = write_rows(
        tmp_path / "seen.csv", [{key: row[key] for key in ("subject", "image", "cdr")} for row in seen]
    )
    options = ("--segmenter", tmp_path / "run", "--folds", 2, "--output", tmp_path / "leaky")
    assert "that the segmenter was trained on" in refusal(monai_ad, "train", manifest, *options)


def test_a_killed_run_continues_to_the_same_weights(labelled_heads, tmp_path):
    settings = {"manifest": labelled_heads, "label_maps": labelled_heads.parent / "maps", "epochs": 8, "patch_mm": 32}
    options = [part for key, value in settings.items() for part in (f"--{key}", value)]
    command = bundle_command(SEGMENTER, "train.json", "--output_dir", "killed", *options)
    with subprocess.Popen(list(map(str, command)), cwd=tmp_path) as process:
        while not (tmp_path / "killed/checkpoints/final.pt").exists() and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert 0 < torch.load(tmp_path / "killed/checkpoints/final.pt")["epoch"] < 8
    for name in ("killed", "whole"):
        bundle_run(SEGMENTER, "train.json", output_dir=tmp_path / name, **settings)
    killed, whole = (torch.load(tmp_path / name / "models/model.pt") for name in ("killed", "whole"))
    assert all(torch.equal(killed[name], whole[name]) for name in whole)
    bundle_run(SEGMENTER, "train.json", output_dir=tmp_path / "killed", **settings | {"epochs": 9})
    assert torch.load(tmp_path / "killed/checkpoints/final.pt")["epoch"] == 9


def test_evaluate_scores_the_shipped_segmenter_on_label_maps(labelled_heads, tmp_path):
    manifest = write_rows(labelled_heads.with_name("one.csv"), read_rows(labelled_heads)[:1])
    monai_ad("evaluate", manifest, "--output", tmp_path)
    assert metrics(tmp_path)["task"] == "tissue" and metrics(tmp_path)["dice_wm"] > 0.8
