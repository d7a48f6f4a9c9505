import gc
import json
import logging
import os
import random
import shutil
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import torch
from monai.utils import get_seed

import monai_ad
from tests.running import read_rows, shell, voxels


@pytest.fixture
def table(cohort):
    return pd.read_csv(cohort, dtype={"subject": str})


def test_an_image_in_memory_gives_the_commands_results(head, predicted):
    scan = nib.load(head)
    batch = monai_ad.predict([nib.Nifti1Image(scan.get_fdata(), scan.affine), scan.slicer[:, :, :1]])
    assert list(batch.table) == list(predicted[1]) and list(batch.table.status) == ["ok", "failed"]
    for column in ("gm_ml", "p_impaired"):
        assert batch.table[column][0] == pytest.approx(float(predicted[1][column]), rel=1e-3)
    with pytest.raises(monai_ad.InputError, match="input1"):
        batch.dseg(1)
    dseg, mask, report = batch.dseg(), batch.mask("input0"), batch.report
    assert report.exists() and "<table" in batch._repr_html_()
    del batch
    gc.collect()
    assert not report.parent.exists()
    assert np.array_equal(dseg.dataobj, voxels(predicted[0] / predicted[1]["dseg"]))
    assert np.array_equal(mask.dataobj, dseg.get_fdata() > 0) and np.allclose(dseg.affine, scan.affine)


def test_a_dataframe_keeps_its_names_and_can_be_run_again(table, cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(cohort.parent)
    images = [Path("0.nii"), nib.load("1.nii").slicer[:], nib.load("2.nii")]
    frame = table[:3].assign(subject=["007", "=1+1", "1.50"], image=images, age=[70, None, 80]).set_index("subject")
    for _ in range(2):
        batch = monai_ad.segment(frame, tmp_path)
        assert list(batch.table.subject) == ["007", "=1+1", "1.50"] and set(batch.table.status) == {"ok"}
    assert batch.table.image[2] == table.image[2] and not list(tmp_path.rglob("*.nii"))
    assert batch.dseg("007").shape == images[1].shape


def process_state():
    generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist(), get_seed()
    logs = logging.root.level, logging.root.handlers.copy()
    return generators, logs, sys.excepthook, sys.path.copy(), Path.cwd(), torch.backends.cudnn.deterministic


def test_a_run_is_trained_scored_and_used_and_the_process_is_as_before(table, local_weights, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "excepthook", sys.__excepthook__)
    monkeypatch.setattr(logging.root, "handlers", [log := logging.FileHandler(tmp_path / "log", "w")])
    monkeypatch.delenv("THP_MEM_ALLOC_ENABLE", raising=False)
    before = process_state()
    options = {"backbone": "resnet10t", "weights": local_weights, "views": 1, "seed": 5}
    run = monai_ad.train(table[:12].assign(cdr=None), tmp_path / "run", task="binary", **options)
    assert run.metrics["scans"] == len(run.table) and set(run.table.subject) < set(table.subject[:12])
    others = table[12:15].assign(image=[*table.image[12:14], "missing.nii"], diagnosis=["CN", "AD", None], cdr=None)
    scores = monai_ad.evaluate(others, tmp_path / "scores", model=run)
    assert list(scores.table.truth) == ["normal", "impaired"] and scores.metrics["scans"] == 2
    assert list(monai_ad.Batch(tmp_path / "scores").table.status) == ["ok", "ok", "failed"]
    with pytest.raises(monai_ad.InputError, match="train"):
        monai_ad.evaluate(table[:12], tmp_path / "leak", model=run)
    assert process_state() == before and "THP_MEM_ALLOC_ENABLE" not in os.environ
    logging.root.error("still open")
    log.close()
    assert (tmp_path / "log").read_text().endswith("still open\n")


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ("missing.nii", {}, "no such file"),
        ([], {}, "no input"),
        (np.ones((2, 2, 2)), {}, "not ndarray"),
        (nib.Nifti1Image(np.ones((2, 2, 2)), None), {}, "no affine"),
        (pd.DataFrame({"image": ["a.nii"]}), {}, "subject and image"),
        (__file__, {"devcie": "cpu"}, "did you mean device"),
    ],
)
def test_wrong_arguments_raise_one_plain_error(inputs, options, message):
    with pytest.raises(monai_ad.InputError, match=message):
        monai_ad.predict(inputs, **options)


def test_importing_the_package_does_not_import_torch():
    process = shell(sys.executable, "-c", "import sys, monai_ad; print(dir(monai_ad), *sys.modules)")
    assert "'predict'" in process.stdout and not {"torch", "monai", "pandas"} & set(process.stdout.split())


def bids(root, cohort, *names):
    """A manifest of slabs with these paths."""
    for name, row in zip(names, read_rows(cohort), strict=False):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(row["image"], root / name)
    return pd.DataFrame({"subject": "s", "image": [root / name for name in names], "space": "MNI"})


def test_bids_scans_get_derivatives_which_are_not_taken_for_scans(cohort, tmp_path):
    visit, twin = "sub-01/ses-a/anat/sub-01_ses-a_acq-x_run-2", "sub-03/anat/sub-03_T1w.nii"
    names = f"a/{visit}_T1w.nii", "a/sub-02/anat/sub-02_desc-preproc_T1w.nii", f"a/{twin}", f"b/{twin}"
    bids(tmp_path, cohort, *names)
    output = tmp_path / "out"
    table = monai_ad.segment(tmp_path, output).table
    assert {(row.dseg, row.mask) for row in table.itertuples() if row.subject != "sub-03"} == {
        (f"{visit}_dseg.nii.gz", f"{visit}_desc-intracranial_mask.nii.gz"),
        ("sub-02/anat/sub-02_desc-preproc_dseg.nii.gz", "sub-02/anat/sub-02_desc-preprocIntracranial_mask.nii.gz"),
    }
    assert {str(path.relative_to(output)) for path in output.rglob("*.nii.gz")} == {*table.dseg, *table["mask"]}
    assert table.dseg.nunique() == 4 and "ses-a acq-x run-2" in (output / "report.html").read_text("utf-8")
    assert json.loads((output / "dataset_description.json").read_text())["DatasetType"] == "derivative"
    assert list(pd.read_csv(output / "dseg.tsv", sep="\t", index_col="index").abbreviation) == ["GM", "WM", "CSF"]
    assert monai_ad.segment(tmp_path, output).table.equals(table)
    monai_ad.segment(tmp_path / names[1], output, overwrite=True)
    assert [path.name for path in output.glob("sub-*")] == ["sub-02"]


def test_another_datasets_files_are_never_replaced(cohort, tmp_path):
    scans = bids(tmp_path, cohort, "sub-01/anat/sub-01_T1w.nii")
    own = [tmp_path / "dataset_description.json", tmp_path / "sub-01/anat/sub-01_dseg.nii.gz"]
    for path in own:
        path.write_text("mine")
    assert monai_ad.segment(scans, tmp_path, overwrite=True).table.dseg[0] == "maps/sub-01_T1w_dseg.nii.gz"
    assert [path.read_text() for path in own] == ["mine", "mine"]
