import shutil

import nibabel as nib
import numpy as np
import pytest
from nibabel.orientations import axcodes2ornt
from nibabel.processing import resample_from_to

from monai_ad.metrics.overlap import dice
from tests import phantoms
from tests.running import COMMAND, SEGMENTER, monai_ad, read_rows, refusal, shell, voxels, write_rows

COLUMNS = "subject image status message dseg mask gm_ml wm_ml csf_ml icv_ml left_hippocampus_ml right_hippocampus_ml"


def test_a_head_gives_maps_volumes_and_a_probability(head, predicted):
    output, row = predicted
    assert list(row) == [*COLUMNS.split(), "ventricles_ml", "prediction", "p_normal", "p_impaired"]
    assert (row["subject"], row["status"], row["message"], row["prediction"]) == ("head", "ok", "", "normal")
    assert float(row["p_normal"]) + float(row["p_impaired"]) == pytest.approx(1, abs=1e-5)
    image, scan = nib.load(output / row["dseg"]), nib.load(head)
    assert (image.shape, image.get_data_dtype()) == (scan.shape, np.uint8)
    assert np.allclose(image.get_qform(coded=True)[0], scan.affine) and np.allclose(image.get_sform(), scan.affine)
    dseg, truth = voxels(output / row["dseg"]), np.asarray(phantoms.tissues().dataobj)
    assert np.array_equal(voxels(output / row["mask"]), dseg > 0)
    assert dice(dseg > 0, truth > 0) > 0.93 and dice(dseg == 1, truth == 1) > 0.8 and dice(dseg == 2, truth == 2) > 0.8
    for code, column in enumerate(("gm_ml", "wm_ml", "csf_ml"), 1):
        assert float(row[column]) == pytest.approx((dseg == code).sum() * 0.008, abs=0.001)
    assert 2.5 < float(row["left_hippocampus_ml"]) < 7


@pytest.fixture(scope="module")
def awkward(head, tmp_path_factory):
    """One batch of the head saved in many ways, and of things that are not heads: its process, folder and rows."""
    folder = tmp_path_factory.mktemp("awkward")
    scan = nib.load(head)
    x, affine = scan.get_fdata(dtype=np.float32), scan.affine
    holed, shrunk = x.copy(), x.copy()
    holed[0, 0, :2], holed[1, 1, 1] = np.nan, np.inf
    shrunk[30:40, 48:66, 30:40] = 200
    turn = nib.affines.from_matvec(nib.eulerangles.euler2mat(z=0.45, x=0.2))
    images = {
        "2024": nib.Nifti1Image(x[..., None] * 1e-4 + 3, affine),
        "lia é x": scan.as_reoriented(axcodes2ornt("LIA")),
        "nan": nib.Nifti1Image(holed, affine),
        "oblique": resample_from_to(
            scan, ((116, 124, 108), turn @ affine @ nib.affines.from_matvec(np.eye(3), [-9, -4, -4]))
        ),
        "stripped": phantoms.head(skull=False),
        "left lesion": nib.Nifti1Image(shrunk, affine).as_reoriented(axcodes2ornt("LPS")),
        "t2": nib.Nifti1Image(np.where(x > 150, 1200 - x, x), affine),
        "noise": nib.Nifti1Image(np.random.default_rng(0).random((60, 60, 60), np.float32), affine),
        "half": scan.slicer[:49],
        "backwards": nib.Nifti1Image(x[:, ::-1], affine),
        "blank": nib.Nifti1Image(x * 0, affine),
    }
    for name, image in images.items():
        nib.save(image, folder / f"{name}.nii.gz")
    (folder / "cut.nii.gz").write_bytes(head.read_bytes()[:50_000])
    phantoms.write_dicom(folder / "dicom", scan)
    process = shell(COMMAND, "predict", folder, "--output", "2024_01", cwd=folder)
    return process, folder / "2024_01", {row["subject"]: row for row in read_rows(folder / "2024_01/results.csv")}


@pytest.mark.parametrize("name", ["2024", "lia é x", "nan", "dicom"])
def test_the_way_a_head_is_stored_changes_nothing(name, awkward, predicted):
    _, output, rows = awkward
    assert (voxels(output / rows[name]["dseg"]) != voxels(predicted[0] / predicted[1]["dseg"])).mean() < 1e-3
    assert float(rows[name]["p_impaired"]) == pytest.approx(float(predicted[1]["p_impaired"]), abs=0.01)


@pytest.mark.parametrize("name", ["oblique", "stripped"])
def test_resampled_and_stripped_heads_give_the_same_tissues(name, awkward, predicted):
    _, output, rows = awkward
    clean = nib.load(predicted[0] / predicted[1]["dseg"])
    other = resample_from_to(nib.load(output / rows[name]["dseg"]), clean, order=0)
    assert rows[name]["status"] == "ok"
    assert min(dice(clean.get_fdata() == code, other.get_fdata() == code) for code in (1, 2)) > 0.88


def test_left_is_the_subjects_left(awkward):
    row = awkward[2]["left lesion"]
    assert float(row["left_hippocampus_ml"]) < 0.7 * float(row["right_hippocampus_ml"])


@pytest.mark.parametrize("name", ["t2", "noise", "half", "backwards"])
def test_what_is_not_a_whole_t1_head_gets_no_prediction(name, awkward):
    row = awkward[2][name]
    assert (row["status"], row["prediction"], row["p_impaired"]) == ("check", "", "")
    assert f"{name}.nii.gz" in row["message"]


def test_bad_files_fail_alone_with_one_line_each(awkward):
    process, _, rows = awkward
    assert [name for name, row in rows.items() if row["status"] == "failed"] == ["blank", "cut"]
    errors = [line for line in process.stderr.splitlines() if line.startswith("error: ")]
    assert len(errors) == 2 and "blank.nii.gz: the image is blank" in errors[0] and "cut.nii.gz: damaged" in errors[1]
    assert process.returncode == 1 and "Traceback" not in process.stderr
    assert rows["nan"]["message"].startswith("3 NaN or infinite voxels")


def test_the_report_leads_with_problems_and_names_no_patient(awkward):
    page = (awkward[1] / "report.html").read_text(encoding="utf-8")
    assert page.index(">backwards<") < page.index(">2024<") and "not a diagnosis" in page
    assert "SECRET" not in page + (awkward[1] / "results.csv").read_text(encoding="utf-8")


def test_subjects_stay_text_and_slabs_get_no_volumes(cohort, tmp_path):
    names = ["=1+1", "<b>x</b>", "../x", "007"]
    rows = [row | {"subject": name} for row, name in zip(read_rows(cohort), names, strict=False)]
    monai_ad("predict", write_rows(tmp_path / "names.csv", rows), "--output", tmp_path / "out")
    results = read_rows(tmp_path / "out/results.csv")
    assert [row["subject"] for row in results] == ["'=1+1", *names[1:]]
    assert all(row["prediction"] and not row["icv_ml"] for row in results)
    assert "<b>x</b>" not in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["names.csv", "out"]


def test_a_slab_needs_its_true_space(cohort, tmp_path):
    slab = nib.load(read_rows(cohort)[0]["image"])
    nib.save(nib.Nifti1Image(slab.get_fdata()[:, :, ::-1], slab.affine), tmp_path / "flipped.nii")
    manifest = write_rows(tmp_path / "m.csv", [{"subject": "a", "image": "flipped.nii", "space": "MNI"}])
    monai_ad("predict", manifest, slab.get_filename(), "--output", tmp_path / "out")
    wrong, unmarked = read_rows(tmp_path / "out/results.csv")
    assert wrong["status"] == unmarked["status"] == "check"
    assert "space column" in wrong["message"] and "a slab" in unmarked["message"]


def test_a_batch_continues_and_other_results_are_kept(cohort, tmp_path):
    first, second, third = (write_rows(tmp_path / f"{i}.csv", [row]) for i, row in enumerate(read_rows(cohort)[:3]))
    output = tmp_path / "out"
    monai_ad("predict", first, "--output", output)
    done = (output / "maps/0_dseg.nii.gz").stat().st_mtime_ns
    monai_ad("predict", second, first, "--output", output)
    table = (output / "results.csv").read_text()
    assert [row["subject"] for row in read_rows(output / "results.csv")] == ["001", "000"]
    assert (output / "maps/0_dseg.nii.gz").stat().st_mtime_ns == done
    assert "another run" in refusal(monai_ad, "predict", third, "--output", output)
    assert "another run" in refusal(monai_ad, "segment", second, first, "--output", output)
    assert (output / "results.csv").read_text() == table
    monai_ad("predict", third, "--output", output, "--overwrite")
    assert sorted(path.name for path in (output / "maps").iterdir()) == ["2_dseg.nii.gz", "2_mask.nii.gz"]


def test_two_files_of_one_name_get_their_own_maps(cohort, tmp_path):
    for folder, row in zip("ab", read_rows(cohort), strict=False):
        (tmp_path / "in" / folder).mkdir(parents=True)
        shutil.copy(row["image"], tmp_path / "in" / folder / "T1.nii")
    monai_ad("segment", tmp_path / "in", "--output", tmp_path / "out")
    rows = read_rows(tmp_path / "out/results.csv")
    assert [row["subject"] for row in rows] == ["a/T1", "b/T1"]
    assert not np.array_equal(*(voxels(tmp_path / "out" / row["dseg"]) for row in rows))


def test_axes_mend_a_wrong_header(head, predicted, tmp_path):
    stored = nib.load(head).as_reoriented(axcodes2ornt("ASL"))
    nib.save(nib.AnalyzeImage(np.asarray(stored.dataobj), np.diag([2, 2, 2, 1])), tmp_path / "old.img")
    monai_ad(
        "segment", tmp_path / "old.hdr", "--output", tmp_path / "out", "--axes", "".join(nib.aff2axcodes(stored.affine))
    )
    row = read_rows(tmp_path / "out/results.csv")[0]
    assert (row["status"], row["gm_ml"]) == ("ok", predicted[1]["gm_ml"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["missing"], "no such file"),
        (["--axes", "RRS"], "one letter each"),
        (["--device", "tpu9"], "unknown device"),
        (["--device", "$print(1)"], "not a valid value"),
        (["--overwrite", "false"], "takes no value"),
        (["--model", "."], "not a trained monai-ad bundle"),
        (["--model", SEGMENTER], "use segment"),
    ],
)
def test_wrong_arguments_stop_before_any_work(options, message, head, tmp_path):
    assert message in refusal(monai_ad, "predict", head, *options, "--output", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_misspelt_option_stops_before_any_work(head, tmp_path):
    process = shell(COMMAND, "predict", head, "--output", tmp_path / "out", "--devcie", "cpu")
    assert process.returncode == 2 and "--devcie" in process.stderr and not (tmp_path / "out").exists()


def test_help_does_not_import_torch():
    process = shell(COMMAND.with_name("python"), "-X", "importtime", COMMAND, "predict", "--help")
    assert "--output" in process.stdout + process.stderr and "torch" not in process.stderr
