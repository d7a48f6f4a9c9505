"""Two processes under ``torchrun``, which talk through gloo on loopback."""

import json
import sys

import monai.bundle
import pytest
import torch

from tests.running import CLASSIFIER, COMMAND, bundle_run, metrics, monai_ad, read_rows, refusal, shell, write_rows

SMALL = {"backbone": "test_resnet", "weights": "none", "size": 64, "batch_size": 3, "test_share": 0.25}
CONFIGS = [str(CLASSIFIER / f"configs/{name}.json") for name in ("train", "presets/ghaffari2022", "multi_gpu_train")]


def torchrun(*command):
    start = ("-m", "torch.distributed.run", "--standalone", "--local_addr", "127.0.0.1", "--nproc_per_node", 2)
    done = shell(sys.executable, *start, *command)
    assert done.returncode == 0, done.stderr
    return done


def test_two_processes_predict_what_one_does(cohort, tmp_path):
    manifest = write_rows(tmp_path / "three.csv", read_rows(cohort)[:3])
    monai_ad("predict", manifest, "--output", tmp_path / "one")
    torchrun("--no-python", COMMAND, "predict", manifest, "--output", tmp_path / "two")
    for alone, shared in zip(*(read_rows(tmp_path / name / "results.csv") for name in ("one", "two")), strict=True):
        assert (shared["subject"], shared["dseg"], shared["status"]) == (alone["subject"], alone["dseg"], "ok")
        assert float(shared["p_impaired"]) == pytest.approx(float(alone["p_impaired"]), abs=0.005)


def test_two_processes_train_one_model_on_half_of_the_steps_each(cohort, tmp_path):
    settings = SMALL | {"manifest": cohort, "epochs": 2, "validation_share": 0, "cache_dir": tmp_path / "cache"}
    bundle_run(CLASSIFIER, "train.json", "ghaffari2022", output_dir=tmp_path / "one", **settings)
    settings |= {"config_file": CONFIGS, "bundle_root": CLASSIFIER, "output_dir": tmp_path / "two"}
    torchrun("-m", "monai.bundle", "run", *(f"--{key}={value}" for key, value in settings.items()))
    one, two = (torch.load(tmp_path / name / "models/model.pt") for name in ("one", "two"))
    assert (one["trunk.bn1.num_batches_tracked"], two["trunk.bn1.num_batches_tracked"]) == (8, 4)
    assert (tmp_path / "two/split.csv").read_text() == (tmp_path / "one/split.csv").read_text()
    assert metrics(tmp_path / "two")["scans"] == len(read_rows(tmp_path / "two/predictions.csv")) == 4


def test_the_config_for_several_processes_refuses_one(cohort, tmp_path):
    paths = {"bundle_root": str(CLASSIFIER), "manifest": str(cohort), "output_dir": str(tmp_path)}
    assert "start it with torchrun" in refusal(monai.bundle.run, config_file=CONFIGS, **paths)


def test_two_processes_share_a_studys_cells(cohort, tmp_path):
    plan = SMALL | {"manifest": str(cohort), "preset": "ghaffari2022", "epochs": 1, "grid": {"input": ["gm", "wm"]}}
    (tmp_path / "study.json").write_text(json.dumps(plan))
    done = torchrun("--no-python", COMMAND, "study", tmp_path / "study.json", "--output", tmp_path / "out")
    assert [done.stderr.count(f"cell {number} of 3") for number in (1, 2, 3)] == [1, 1, 1]
    assert [row["people"] for row in read_rows(tmp_path / "out/scores.csv")] == ["4"] * 3
