import json
import shutil
from pathlib import Path

import pytest
import torch

from tests.running import CLASSIFIER, SEGMENTER, bundle_run, metrics, monai_ad, read_rows, refusal, write_rows


def exported(run, folder, name="shared model.zip"):
    monai_ad("export", run, "--output", folder / name)
    shutil.unpack_archive(folder / name, folder / "unpacked")
    (bundle,) = (folder / "unpacked").iterdir()
    return bundle


@pytest.mark.parametrize(("kind", "name"), [("unet", "a.tar.gz"), ("slices", "b.zip"), ("aged", "c.zip")])
def test_an_archive_names_nobody_and_still_refuses_its_people(kind, name, runs, tmp_path):
    run = runs[kind]
    bundle = exported(run, tmp_path, name)
    assert bundle.name == (SEGMENTER if kind == "unet" else CLASSIFIER).name
    assert {path.name for path in bundle.iterdir()} == {"LICENSE", "configs", "docs", "models"}
    for path in filter(Path.is_file, bundle.rglob("*")):
        assert b"secret" not in path.read_bytes().lower() and bytes(run.parents[1]) not in path.read_bytes()
    assert (bundle / "models/model.pt").read_bytes() == (run / "models/model.pt").read_bytes()
    score = "dice_gm" if kind == "unet" else "auc"
    assert f"| {score} | {metrics(run)[score]:.4g} |" in (bundle / "docs/README.md").read_text()
    seen, unseen = (next(row for row in read_rows(run / "split.csv") if row["split"] == s) for s in ("train", "test"))
    row = {"subject": seen["subject"], "image": unseen["image"], "label": unseen["image"], "cdr": 0}
    manifest = write_rows(tmp_path / "seen.csv", [row])
    assert "among the people" in refusal(monai_ad, "evaluate", manifest, "--model", bundle, "--output", tmp_path / "e")


def test_a_shipped_bundle_is_exported_by_name_and_nothing_is_overwritten(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.zip").write_text("mine")
    assert "add --overwrite" in refusal(monai_ad, "export", SEGMENTER.name, "--output", "a.zip")
    assert "must end in .zip" in refusal(monai_ad, "export", SEGMENTER.name, "--output", "a.rar")
    assert Path("a.zip").read_text() == "mine"
    monai_ad("export", SEGMENTER.name, "--output", "a.zip", "--overwrite")
    shutil.unpack_archive("a.zip")
    assert Path(SEGMENTER.name, "models/model.pt").read_bytes() == (SEGMENTER / "models/model.pt").read_bytes()


def test_a_bundle_that_holds_a_path_or_cannot_run_is_not_exported(tmp_path):
    bundle, archive = shutil.copytree(SEGMENTER, tmp_path / "bundle"), tmp_path / "a.zip"
    config = json.loads((bundle / "configs/train.json").read_text())
    (bundle / "configs/train.json").write_text(json.dumps(config | {"manifest": "/data/people.csv"}))
    assert "train.json: holds the path /data/people.csv" in refusal(monai_ad, "export", bundle, "--output", archive)
    (bundle / "configs/train.json").write_text(json.dumps(config))
    torch.save({"other": torch.zeros(1)}, bundle / "models/model.pt")
    assert f"{bundle}/models/model.pt: these weights" in refusal(monai_ad, "export", bundle, "--output", archive)
    assert not archive.exists()


@pytest.mark.parametrize("shipped", [SEGMENTER, CLASSIFIER], ids=lambda path: path.name)
def test_a_bundle_of_the_first_release_is_exported_and_evaluated(shipped, predicted, head, labelled_heads, tmp_path):
    old = shutil.copytree(shipped, tmp_path / "old", ignore=shutil.ignore_patterns("weights_license.txt", "multi_*"))
    expected = predicted[1]
    if shipped == CLASSIFIER:  # its head had no weights for the context
        weights = torch.load(old / "models/model.pt")
        torch.save(weights | {"head.weight": weights["head.weight"][:, :4609]}, old / "models/model.pt")
        bundle_run(old, "inference.json", dataset_dir=head, output_dir=tmp_path / "new", context=False)
        (expected,) = read_rows(tmp_path / "new/results.csv")
    shutil.copy(Path(__file__).with_name("release_0.1.0") / f"{shipped.name}.json", old / "configs/inference.json")
    row = {"subject": "new", "image": head, "label": labelled_heads.with_name("label.nii"), "cdr": 0}
    manifest = write_rows(tmp_path / "new.csv", [row])
    monai_ad("evaluate", manifest, "--model", exported(old, tmp_path), "--output", tmp_path / "out")
    (result,) = read_rows(tmp_path / "out/results.csv")
    assert result | {"subject": ""} == {key: expected[key] for key in result} | {"subject": ""}
    assert metrics(tmp_path / "out")["people"] == 1
