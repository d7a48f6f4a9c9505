"""Awkward files and faults through ``monai.bundle run``. The command's turn is in ``tests/apps``."""

import errno
import json
import subprocess
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy import ndimage

from monai_ad.errors import root_cause
from monai_ad.metrics.overlap import dice
from tests import phantoms
from tests.running import CLASSIFIER, bundle_command, bundle_run, monai_ad, read_rows, refusal, voxels, write_rows

#: MONAI would evaluate, look up or expand these if they reached a config.
EXPRESSIONS = ["$open('evaluated','w')", "@output_dir", "%bundle_root"]


@pytest.fixture(scope="module")
def batch(head, tmp_path_factory):
    """One batch: its error lines, folder and rows."""
    folder, scan = tmp_path_factory.mktemp("batch"), nib.load(head)
    x, affine = scan.get_fdata(dtype=np.float32), scan.affine
    contradicted = nib.Nifti1Image(np.where(x < 3, np.nan, x)[..., None].astype(float) * 1e-12, None)
    contradicted.header.set_qform(affine, 1)
    contradicted.header.set_sform(np.eye(4), 1)
    brain = np.asarray(phantoms.tissues().dataobj) > 0
    thick = affine @ nib.affines.from_matvec(np.diag([1, 1, 2]), [0, 0, 0.5])
    images = {
        "contradicted": contradicted,
        "padded": nib.Nifti1Image(np.pad(x, (0, 10), constant_values=-2000).astype(np.int16), affine),
        "thick": nib.Nifti1Image(((x[:, :, ::2] + x[:, :, 1::2]) / 10).astype(np.uint8), thick),
        "ct": nib.Nifti1Image(
            np.select([brain, ndimage.binary_dilation(brain, iterations=4)], [30.0, 1200], -1000), affine
        ),
        "turned": nib.Nifti1Image(x.transpose(0, 2, 1)[:, :, ::-1], affine),
        "blanked": nib.Nifti1Image(x * (np.arange(116) < 75)[:, None], affine),
        "4d": nib.Nifti1Image(np.stack([x[:9]] * 2, -1), affine),
        "constant": nib.Nifti1Image(x * 0 + 7, affine),
    }
    for name, image in images.items():
        nib.save(image, folder / f"{name}.nii")
    (folder / "cut.nii.gz").write_bytes(head.read_bytes()[:50_000])
    scan.header.set_data_shape((4000, 4000, 4000))
    (folder / "huge.nii").write_bytes(scan.header.binaryblock + bytes(100))
    phantoms.write_dicom(folder / "visit", nib.load(head), number=2, skip=[50])
    phantoms.write_enhanced_dicom(folder / "visit/IM", nib.load(head).as_reoriented([[2, 1], [0, -1], [1, -1]]))
    errors = refusal(bundle_run, CLASSIFIER, "inference.json", dataset_dir=folder, output_dir=folder / "out")
    return errors.splitlines(), folder / "out", {row["subject"]: row for row in read_rows(folder / "out/results.csv")}


@pytest.mark.parametrize("name", ["contradicted", "padded", "thick", "visit_series-1"])
def test_the_same_head_gives_the_same_tissues(name, batch, predicted):
    _, output, rows = batch
    dseg, clean = voxels(output / rows[name]["dseg"]), voxels(predicted[0] / predicted[1]["dseg"])
    dseg, least = (dseg.repeat(2, 2), 0.8) if name == "thick" else (dseg[:98, :116, :100], 0.97)
    assert rows[name]["status"] == "ok" and min(dice(dseg == code, clean == code) for code in (1, 2)) > least


def test_what_was_mended_is_said(batch):
    assert all(words in batch[2]["contradicted"]["message"] for words in ("the qform was used", "NaN or infinite"))


@pytest.mark.parametrize("name", ["ct", "turned", "blanked"])
def test_what_is_not_a_whole_upright_t1_gets_no_prediction(name, batch):
    assert (batch[2][name]["status"], batch[2][name]["prediction"]) == ("check", "")


def test_each_bad_file_is_one_line_and_no_patient_is_named(batch):
    errors, output, rows = batch
    causes = {"4d": "a 4D series", "constant": "blank", "cut": "damaged", "huge": "limit", "visit_series-2": "missing"}
    assert errors == [rows[name]["message"] for name in causes]
    assert all(rows[name]["status"] == "failed" and cause in rows[name]["message"] for name, cause in causes.items())
    assert not any(b"SECRET" in path.read_bytes() for path in output.rglob("*") if path.is_file())


def test_names_and_cells_are_never_evaluated(cohort, local_weights, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = read_rows(cohort)[:12]
    for row, text in zip(rows, EXPRESSIONS, strict=False):
        slab = nib.load(row["image"])
        slab.header["descrip"] = text
        nib.save(slab, f"{text}.nii")
        row |= {"subject": text, "cohort": text, "image": f"{text}.nii"}
    manifest, run, output = Path(f"{EXPRESSIONS[0]}.csv"), *map(Path, EXPRESSIONS[1:])
    assert "cannot be read" in refusal(monai_ad, "train", manifest, "--output", run)
    options = {"backbone": "resnet10t", "weights": local_weights, "views": 1}
    bundle_run(
        CLASSIFIER, "train.json", manifest=write_rows(tmp_path / manifest, rows), output_dir=tmp_path / run, **options
    )
    monai_ad("predict", write_rows(manifest, rows[:3]), "--model", run, "--output", output)
    assert [(row["subject"].lstrip("'"), row["status"]) for row in read_rows(output / "results.csv")] == [
        (text, "ok") for text in EXPRESSIONS
    ]
    assert not Path("evaluated").exists()


def test_bad_cells_files_and_splits_are_listed_together(cohort, tmp_path):
    rows = [row | {"split": "train"} for row in read_rows(cohort)]
    (tmp_path / "cut.nii").write_bytes(Path(rows[0]["image"]).read_bytes()[:9000])
    faults = [{"cdr": "0.7"}, {"image": "gone.nii"}, {"image": "cut.nii"}, {"subject": "sub-000", "split": "test"}]
    rows[1:5] = [row | fault for row, fault in zip(rows[1:], faults, strict=False)]
    manifest = write_rows(tmp_path / "m.csv", rows)
    lines = refusal(monai_ad, "train", manifest, "--output", tmp_path / "run").splitlines()
    for number, (line, cause) in enumerate(zip(lines, ("cdr", "no such file", "damaged", "both"), strict=True), 3):
        assert line.startswith(f"{manifest}, line {number}: ") and cause in line


def test_a_full_disk_leaves_nothing_half_written(cohort, tmp_path, monkeypatch):
    def half(image, path):
        Path(path).write_bytes(image.to_bytes()[:400])
        raise OSError(errno.ENOSPC, "No space left on device")

    manifest, output = write_rows(tmp_path / "m.csv", read_rows(cohort)[:1]), tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises((OSError, RuntimeError)) as raised:
        patch.setattr(nib, "save", half)
        bundle_run(CLASSIFIER, "inference.json", dataset_dir=manifest, output_dir=output)
    assert "No space left" in str(root_cause(raised.value)) and not list(output.glob("maps/*"))
    bundle_run(CLASSIFIER, "inference.json", dataset_dir=manifest, output_dir=output)
    assert voxels(output / read_rows(output / "results.csv")[0]["dseg"]).any()


def test_a_killed_cross_validation_keeps_its_folds_and_the_seed_fixes_the_result(cohort, local_weights, tmp_path):
    manifest, killed = cohort, tmp_path / "killed"
    settings = {"manifest": manifest, "backbone": "resnet10t", "weights": local_weights, "folds": 4, "repeats": 5}
    settings |= {"views": 1, "seed": 3}
    options = [part for key, value in settings.items() for part in (f"--{key}", value)]
    command = bundle_command(CLASSIFIER, "train.json", "--output_dir", killed, *options)
    with subprocess.Popen(list(map(str, command))) as process:
        while not (finished := list(killed.glob("checkpoints/repeat*[0-9].json"))) and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert "not a trained" in refusal(monai_ad, "predict", manifest, "--model", killed, "--output", tmp_path / "out")
    written = finished[0].stat().st_mtime_ns
    for folder in (killed, tmp_path / "whole"):
        bundle_run(CLASSIFIER, "train.json", output_dir=folder, **settings)
    assert finished[0].stat().st_mtime_ns == written
    assert read_rows(killed / "predictions.csv") == read_rows(tmp_path / "whole/predictions.csv")
    first, second = (torch.load(folder / "models/model.pt") for folder in (killed, tmp_path / "whole"))
    assert all(torch.equal(first[name], second[name]) for name in second)
    record = json.loads((killed / "models/training.json").read_text())
    assert record["format_version"] >= 1 and record["settings"]["seed"] == 3 and record["packages"]["torch"]
