import json
import shutil

import numpy as np
import pytest
import timm
import torch
import torchvision
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from monai_ad.metrics.overlap import dice
from tests import phantoms
from tests.running import CLASSIFIER, SEGMENTER, bundle_run, metrics, monai_ad, read_rows, refusal, voxels, write_rows

SMALL = {"backbone": "test_resnet", "weights": "none", "size": 64, "learning_rate": 0.003}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


def train(preset, manifest, folder, **settings):
    bundle_run(CLASSIFIER, "train.json", preset, manifest=manifest, output_dir=folder, **settings)
    return torch.load(folder / "models/model.pt")


def assert_evaluate_repeats_the_held_out_scores(run, cohort, folder):
    held_out = read_rows(run / "predictions.csv")[:2]
    rows = [row for row in read_rows(cohort) if row["subject"] in {one["subject"] for one in held_out}]
    monai_ad("evaluate", write_rows(folder / "test.csv", rows), "--model", run, "--output", folder / "out")
    for before, after in zip(held_out, read_rows(folder / "out/predictions.csv"), strict=True):
        for name in (name for name in before if name.startswith("p_")):
            assert float(after[name]) == pytest.approx(float(before[name]), abs=0.02)


@pytest.mark.parametrize(
    ("preset", "backbone", "last_frozen", "first_trained"),
    [
        ("ghaffari2022", "resnet101", "layer1.2.bn3.running_mean", "layer2.0.downsample.0.weight"),
        ("ghaffari2022", "xception", "block2.rep.5.running_var", "block3.skip.weight"),
        ("ghaffari2022", "inception_v3", "Mixed_5c.branch_pool.bn.running_mean", "Mixed_5d.branch1x1.conv.weight"),
        ("maqsood2019", "alexnet", "features.10.weight", "classifier.1.weight"),
    ],
)
def test_each_papers_backbone_loads_a_file_and_keeps_its_frozen_layers(
    preset, backbone, last_frozen, first_trained, cohort, cache, tmp_path
):
    start = (torchvision.models.alexnet() if backbone == "alexnet" else timm.create_model(backbone)).state_dict()
    torch.save(start, tmp_path / "start.pt")
    settings = {"backbone": backbone, "weights": tmp_path / "start.pt", "size": 75, "learning_rate": 1e-4}
    end = train(preset, cohort, tmp_path / "run", epochs=1, test_share=0.25, cache_dir=cache, **settings)
    same = {name: torch.equal(end[f"trunk.{name}"], start[name]) for name in start if f"trunk.{name}" in end}
    assert all(list(same.values())[: list(same).index(last_frozen) + 1]) and not same[first_trained]
    shutil.rmtree(tmp_path)


def test_a_file_that_timm_would_take_loosely_is_refused(cohort, local_weights, tmp_path):
    options = ("--preset", "ghaffari2022", "--weights", local_weights, "--folds", 4, "--output", tmp_path)
    assert "does not hold the weights of inception_v3" in refusal(monai_ad, "train", cohort, *options)


def test_only_a_preset_has_a_choice_of_stripping(cohort, tmp_path):
    assert "only to a preset" in refusal(monai_ad, "train", cohort, "--strip", "s3", "--output", tmp_path)
    options = ("--preset", "ghaffari2022", "--backbone", "test_resnet", "--weights", "none", "--epochs", 1)
    monai_ad("train", cohort, *options, "--strip", "network", "--train_share", 0.6, "--output", tmp_path)
    assert json.loads((tmp_path / "configs/inference.json").read_text())["strip"] == "network"


def test_ghaffaris_recipe_learns_four_stages_and_keeps_its_best_epoch(cache, tmp_path):
    cohort, run = phantoms.slab_cohort(tmp_path, people=28), tmp_path / "run"
    settings = SMALL | {"task": "stage", "test_share": 0.25, "batch_size": 6, "slices_per_scan": 2, "size": 96}
    train("ghaffari2022", cohort, run, epochs=30, cache_dir=cache, **settings)
    assert metrics(run)["auc"] > 0.9
    split = {row["subject"]: row["split"] for row in read_rows(run / "split.csv")}
    assert [list(split.values()).count(side) for side in ("train", "validation", "test")] == [18, 3, 7]
    assert_evaluate_repeats_the_held_out_scores(run, cohort, tmp_path)
    validated = write_rows(
        tmp_path / "v.csv", [row for row in read_rows(cohort) if split[row["subject"]] == "validation"]
    )
    assert "was trained on" in refusal(monai_ad, "evaluate", validated, "--model", run, "--output", tmp_path / "leak")
    monai_ad("predict", validated, "--model", run, "--output", tmp_path / "v")
    pairs = zip(read_rows(tmp_path / "v/results.csv"), read_rows(validated), strict=True)
    loss = -np.mean([np.log(float(row["p_" + truth["diagnosis"].replace("CN", "NC")])) for row, truth in pairs])
    losses = [float(row["validation_loss"]) for row in read_rows(run / "history.csv")]
    assert loss == pytest.approx(min(losses), abs=0.02)
    logged = EventAccumulator(str(run / "tensorboard/final")).Reload().Scalars("validation_loss")
    assert [event.value for event in logged] == pytest.approx(losses)
    assert all((run / name).stat().st_size for name in ("curves.png", "scores.png", "features.png"))


def test_a_longer_run_continues_with_its_best_weights(cohort, cache, tmp_path):
    for name, epochs in (("parts", 2), ("parts", 4), ("whole", 4)):
        train("ghaffari2022", cohort, tmp_path / name, epochs=epochs, test_share=0.25, cache_dir=cache, **SMALL)
    parts, whole = (torch.load(tmp_path / name / "models/model.pt") for name in ("parts", "whole"))
    assert all(torch.equal(parts[name], whole[name]) for name in whole)


def test_maqsoods_recipe_uses_the_views_that_its_scans_cover(cohort, cache, labelled_heads, tmp_path):
    train("maqsood2019", cohort, tmp_path / "slabs", epochs=2, input="csf", cache_dir=cache, **SMALL)
    assert list(json.loads((tmp_path / "slabs/configs/inference.json").read_text())["slices"]) == ["coronal"]
    assert_evaluate_repeats_the_held_out_scores(tmp_path / "slabs", cohort, tmp_path)
    heads = [
        {"subject": f"h{n}", "image": f"{n}.nii", "cdr": n % 2, "split": ("train", "test")[n > 3]} for n in range(6)
    ]
    manifest = write_rows(labelled_heads.with_name("classes.csv"), heads)
    train("maqsood2019", manifest, tmp_path / "heads", epochs=1, input="wm", **SMALL)
    slab = write_rows(tmp_path / "slab.csv", read_rows(cohort)[:1])
    monai_ad("predict", slab, "--model", tmp_path / "heads", "--output", tmp_path / "checked")
    (row,) = read_rows(tmp_path / "checked/results.csv")
    assert row["status"] == "check" and "does not cover the sagittal slice" in row["message"]


def test_a_trained_unet_segments_and_cuts_out_a_classifiers_tissue(labelled_heads, cohort, head, tmp_path):
    unet, rows = tmp_path / "unet", [row | {"cohort": "heads"} for row in read_rows(labelled_heads)[:3]]
    manifest = write_rows(labelled_heads.with_name("three.csv"), rows)
    bundle_run(SEGMENTER, "train.json", "ghaffari2022", manifest=manifest, output_dir=unet, epochs=12, width=4, size=64)
    assert metrics(unet)["dice_wm"] > 0.65 and metrics(unet)["hd95_wm"] < 15
    monai_ad("segment", head, "--model", unet, "--output", tmp_path / "maps")
    (row,) = read_rows(tmp_path / "maps/results.csv")
    assert dice(voxels(tmp_path / "maps" / row["dseg"]) == 1, phantoms.tissues().get_fdata() == 1) > 0.65
    assert row["status"] == "ok" and row["gm_ml"] and not row["ventricles_ml"]
    assert "add --preset" in refusal(monai_ad, "train", cohort, "--segmenter", unet, "--output", tmp_path / "no")
    train("ghaffari2022", cohort, tmp_path / "run", segmenter=unet, input="gm", epochs=2, test_share=0.25, **SMALL)
    assert (tmp_path / "run/models/segmenter.pt").read_bytes() == (unet / "models/model.pt").read_bytes()
    shutil.rmtree(unet)
    assert_evaluate_repeats_the_held_out_scores(tmp_path / "run", cohort, tmp_path)


@pytest.mark.parametrize(
    "options", [["--method", "kmeans"], ["--strip", "s3"], ["--method", "kmeans", "--strip", "s3"]]
)
def test_s3_and_kmeans_are_options_of_segment(options, head, predicted, tmp_path):
    monai_ad("segment", head, "--output", tmp_path, *options)
    (row,) = read_rows(tmp_path / "results.csv")
    ours, usual = voxels(tmp_path / row["dseg"]), voxels(predicted[0] / predicted[1]["dseg"])
    assert row["status"] == "ok" and 0.75 < dice(ours == 2, usual == 2) < 1
    assert "another run" in refusal(monai_ad, "segment", head, "--output", tmp_path)
