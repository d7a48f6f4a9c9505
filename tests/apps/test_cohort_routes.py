"""From each cohort's download to a trained model. The cohorts are the smallest that can be split."""

import json
from functools import cache

import nibabel as nib
import numpy as np
import pytest
from nibabel.orientations import axcodes2ornt, ornt_transform

from monai_ad.io.scans import read_scan
from tests import phantoms
from tests.cohorts import downloads
from tests.cohorts.downloads import COURSES, cells, convert
from tests.running import CLASSIFIER, SEGMENTER, bundle_run, monai_ad, read_rows, refusal, voxels, write_rows

#: A small head is quicker to segment.
AFFINE = np.diag([0.8, 0.8, 0.8, 1]) @ phantoms.AFFINE


@cache
def _staged(stage):
    healthy = np.asarray(phantoms.head().dataobj)
    x, y, z = nib.affines.apply_affine(phantoms.AFFINE, np.indices(healthy.shape).T).T
    return np.where((np.hypot(np.abs(x) - 32, z + 10) < 3.5 * stage) & (np.abs(y + 26) < 12), 200, healthy)


def head(person, stage, axes="RAS"):
    """Somebody's head, in which fluid replaces more of each hippocampus at each stage."""
    noise = np.random.default_rng(person).integers(0, 10, _staged(stage).shape)
    image = nib.Nifti1Image((_staged(stage) + noise).astype(np.int16), AFFINE)
    return image.as_reoriented(ornt_transform(axcodes2ornt("RAS"), axcodes2ornt(axes)))


def save_analyze(path, image):
    """As OASIS does: big-endian, with a fourth axis, and with no orientation in the header."""
    stored = np.asarray(image.dataobj)[..., None]
    header = nib.AnalyzeHeader(endianness=">")
    header.set_data_dtype(np.int16)
    nib.save(nib.AnalyzeImage(stored, np.diag([-1.6, 1.6, 1.6, 1]), header), path)


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.fixture
def train(local_weights, tmp_path):
    def run(**settings):
        settings |= {"backbone": "resnet10t", "weights": local_weights, "views": 2, "test_share": 0.33}
        bundle_run(
            CLASSIFIER, "train.json", manifest=tmp_path / "manifest.csv", output_dir=tmp_path / "run", **settings
        )
        return metrics(tmp_path / "run")

    return run


def test_adni_to_four_classes_with_aibl_as_the_external_test(train, tmp_path):
    stages, aibl = list(COURSES), tmp_path / "aibl"
    downloads.adnimerge(tmp_path, {rid: COURSES[stages[rid % 4]] for rid in range(1, 13)})
    for rid in range(1, 13):
        nib.save(head(rid, rid % 4), downloads.adni_image(tmp_path, rid))
    convert("adni", tmp_path)
    assert train(task="stage")["classes"] == stages

    downloads.aibl_tables(aibl, {rid: COURSES[stages[rid % 4]] for rid in range(1, 5)})
    for rid in range(1, 5):
        phantoms.write_dicom(downloads.aibl_series(aibl, rid), head(100 + rid, rid % 4, "PIR"))
    convert("aibl", aibl)
    monai_ad("evaluate", aibl / "manifest.csv", "--model", tmp_path / "run", "--output", tmp_path / "external")
    assert [row["truth"] for row in read_rows(tmp_path / "external/predictions.csv")] == [*stages[1:], "NC"]
    assert metrics(tmp_path / "external")["auc"] > 0.7


def test_oasis1(train, tmp_path):
    rows = [{"ID": f"OAS1_000{person}_MR1", "M/F": "F", "Age": 70, "CDR": person % 2} for person in range(6)]
    write_rows(tmp_path / "oasis_cross-sectional.csv", rows)
    for person, row in enumerate(rows):
        save_analyze(downloads.oasis1_visit(tmp_path, row["ID"])["average"], head(person, 3 * row["CDR"], "ASL"))
    scan = read_scan(tmp_path / convert("oasis1", tmp_path)[0][0]["image"])
    assert np.array_equal(
        nib.as_closest_canonical(nib.Nifti1Image(scan.voxels, scan.affine)).dataobj, head(0, 0).dataobj
    )
    assert train()["auc"] == 1


def test_oasis2_which_is_no_external_test_for_oasis1(train, tmp_path):
    rows = [(f"OAS2_000{person}", f"OAS2_000{person}_MR1", 0.5 * (person % 2)) for person in range(6)]
    downloads.workbook(tmp_path / "oasis_longitudinal_demographics.xlsx", ("Subject ID", "MRI ID", "CDR"), *rows)
    for person, (_, visit, cdr) in enumerate(rows):
        save_analyze(downloads.oasis2_run(tmp_path, visit), head(person, 6 * cdr, "ASL"))
    rows = convert("oasis2", tmp_path)[0]
    assert train()["auc"] == 1
    mixed = write_rows(tmp_path / "mixed.csv", [*rows, rows[0] | {"subject": "OAS1_0001"}])
    for command, manifest in (("evaluate", tmp_path / "manifest.csv"), ("train", mixed)):
        assert "share people" in refusal(monai_ad, command, manifest, "--output", tmp_path / "out")


def test_bids(train, tmp_path):
    lines = [f"sub-0{person} {('CN', 'AD')[person % 2]}" for person in range(6)]
    downloads.tsv(tmp_path / "participants.tsv", "participant_id diagnosis", *lines)
    for person in range(6):
        nib.save(head(person, 3 * (person % 2)), downloads.bids_image(tmp_path, f"0{person}"))
    convert("bids", tmp_path)
    assert train()["auc"] == 1


def test_mrbrains18(tmp_path):
    ours = np.asarray(phantoms.tissues().dataobj)
    right, low = np.indices(ours.shape)[0] > 49, (np.indices(ours.shape)[2] < 30) & (ours > 0)
    theirs = np.where(low, 7 + right + 2 * (ours == 1), np.where(ours > 0, 2 * ours - 1 + right, 0))
    for person, name in enumerate(("070", "1", "14")):
        nib.save(head(person, 0), downloads.touch(tmp_path / "training" / name / "pre/reg_T1.nii.gz"))
        downloads.touch(tmp_path / "training" / name / "pre/T1.nii.gz")
        if name != "14":
            nib.save(
                nib.Nifti1Image(theirs.astype(np.float32), AFFINE),
                tmp_path / "training" / name / "segm.nii.gz",
            )
    rows, left_out = convert("mrbrains18", tmp_path)
    assert cells(rows, "subject") == [("1",), ("070",)] and cells(left_out, "subject") == [("14",)]
    assert np.array_equal(voxels(tmp_path / rows[0]["label"]), np.where(low, 9, ours))
    options = {"epochs": 2, "patch_mm": 32, "test_share": 0.5}
    bundle_run(SEGMENTER, "train.json", manifest=tmp_path / "manifest.csv", output_dir=tmp_path / "run", **options)
    assert metrics(tmp_path / "run")["people"] == 1 and (tmp_path / "run/models/model.pt").exists()
