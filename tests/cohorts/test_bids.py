import numpy as np
import pytest

from tests.cohorts.downloads import bids_image, cells, convert, tsv
from tests.running import monai_ad, refusal


def sessions(root, subject, *lines):
    tsv(root / f"sub-{subject}/sub-{subject}_sessions.tsv", *lines)


def test_a_plain_dataset(tmp_path):
    lines = ("sub-01 89+ female control", "sub-02 70 M MCI", "sub-03 n/a n/a PD", "sub-04 60 F n/a", "sub-05 60 F AD")
    tsv(tmp_path / "participants.tsv", "participant_id age sex diagnosis", *lines)
    (tmp_path / "dataset_description.json").write_text('{"Name": "Clinic"}')
    for subject, entities in (
        ("01", "_run-10"),
        ("01", "_run-2"),
        ("02", "_ce-gad"),
        ("02", "_acq-a"),
        ("03", ""),
        ("04", ""),
    ):
        bids_image(tmp_path, subject, entities=entities)
    rows, left_out = convert("bids", tmp_path)
    assert cells(rows, "image", "cohort", "diagnosis", "age", "sex") == [
        ("sub-01/anat/sub-01_run-2_T1w.nii.gz", "Clinic", "NC", "89", "F"),
        ("sub-02/anat/sub-02_acq-a_T1w.nii.gz", "Clinic", "MCI", "70", "M"),
    ]
    reasons = ["another scan", "contrast-enhanced", "'PD' is not", "no diagnosis", "no T1 scan"]
    assert all(reason in row["reason"] for reason, row in zip(reasons, left_out, strict=True))


@pytest.fixture
def clinica(tmp_path):
    people = ("sub-ADNI002S0001 LMCI 70 F", "sub-ADNI002S0002 LMCI 80 M")
    tsv(tmp_path / "participants.tsv", "participant_id diagnosis_sc age_bl sex", *people)
    sessions(tmp_path, "ADNI002S0001", "session_id diagnosis", "ses-M108 AD", "ses-M00 MCI", "ses-M24 AD")
    sessions(tmp_path, "ADNI002S0002", "session_id diagnosis", "ses-M000 MCI", "ses-M012 MCI")
    for subject, session in (("1", "M108"), ("1", "M24"), ("1", "M00"), ("2", "M000")):
        bids_image(tmp_path, f"ADNI002S000{subject}", session)
    return tmp_path


def test_clinica_visits_have_their_own_diagnosis_and_age(clinica):
    rows, left_out = convert("bids", clinica)
    assert cells(rows, "cohort", "visit", "diagnosis", "age") == [
        ("ADNI", "ses-M00", "pMCI", "70"),
        ("ADNI", "ses-M24", "AD", "72"),
        ("ADNI", "ses-M108", "AD", "79"),
    ]
    assert cells(left_out, "diagnosis", "reason") == [("MCI", "MCI with less than 36 months of follow-up")]


def test_clinicadl_label_files_choose_the_scans_and_their_labels(clinica, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    for name in ("MCI", "sMCI"):
        tsv(
            folder / f"{name}.tsv",
            "participant_id session_id diagnosis age sex",
            f"sub-ADNI002S0002 ses-M00 {name} 81 M",
        )
    rows, left_out = convert("bids", clinica, "--tables", folder)
    assert cells(rows, "visit", "diagnosis", "age", "label_source") == [
        ("ses-M000", "sMCI", "81", "diagnosis in sMCI.tsv")
    ]
    assert {row["reason"] for row in left_out} == {"not in the given tables"}


def test_a_memory_concern_at_screening_is_no_control(clinica):
    tsv(clinica / "participants.tsv", "participant_id diagnosis_sc", "sub-ADNI002S0002 SMC")
    sessions(clinica, "ADNI002S0002", "session_id diagnosis age", "ses-M000 CN 7.05E+01")
    assert cells(convert("bids", clinica)[1], "age", "reason") == [("70.5", "enrolled with a memory concern (SMC)")]


def test_sessions_without_months_are_timed_by_their_dates(tmp_path):
    sessions(tmp_path, "01", "session_id acq_time diagnosis", "ses-a 2012-05-01T10:00:00 AD", "ses-b 2010-05-01 MCI")
    bids_image(tmp_path, "01", "a"), bids_image(tmp_path, "01", "b")
    rows, _ = convert("bids", tmp_path)
    assert cells(rows, "visit", "diagnosis") == [("ses-b", "pMCI"), ("ses-a", "AD")]
    assert rows[0]["label_source"].endswith("AD 24 months later")


def test_clinicas_oasis_is_labelled_by_its_cdr(tmp_path):
    people = ("sub-OASIS10001 AD 73", "sub-OASIS10002 CN 25", "sub-OASIS10003 CN 70")
    tsv(tmp_path / "participants.tsv", "participant_id diagnosis_bl age_bl", *people)
    for number, cdr in enumerate((0.5, "n/a", "n/a"), 1):
        sessions(tmp_path, f"OASIS1000{number}", "session_id diagnosis cdr_global", f"ses-M000 n/a {cdr}")
        bids_image(tmp_path, f"OASIS1000{number}", "M000")
    rows, left_out = convert("bids", tmp_path)
    assert cells(rows, "diagnosis", "cdr") == [("", "0.5")]
    assert [row["reason"][:16] for row in left_out] == ["under the age of", "no CDR"]


def test_a_bad_cell_is_named(tmp_path):
    table = tsv(tmp_path / "participants.tsv", "participant_id cdr", "sub-01 4.5")
    bids_image(tmp_path, "01")
    line = refusal(monai_ad, "cohort", "bids", tmp_path, "--output", tmp_path / "m.csv")
    assert line.startswith(f"{table}, line 2: cdr '4.5'")


def described(root, capsys, diagnosis, age, sex, site):
    lines = [
        " ".join(map(str, (f"sub-{n}", *row))) for n, row in enumerate(zip(diagnosis, age, sex, site, strict=True))
    ]
    tsv(root / "participants.tsv", "participant_id diagnosis age sex site", *lines)
    for number in range(len(lines)):
        bids_image(root, number)
    convert("bids", root)
    printed = capsys.readouterr()
    return printed.out, [line.split()[1] for line in printed.err.splitlines()]


def test_the_demographic_table(tmp_path, capsys):
    table, warned = described(tmp_path, capsys, ["CN", "CN", "CN", "AD"], [60, 70, 80, 75], "FFMM", "aaaa")
    assert [" ".join(line.split()) for line in table.splitlines()[:3]] == [
        "class people scans F/M age CDR",
        "NC 3 3 2/1 70.0 ± 10.0 -",
        "AD 1 1 0/1 75.0 -",
    ]
    assert not warned


@pytest.mark.parametrize("planted", ["age", "sex", "site", None])
def test_only_a_planted_confound_is_warned_of(planted, tmp_path, capsys):
    rng, ill = np.random.default_rng(0), np.arange(60) % 2
    age = rng.integers(60, 80, 60) + 10 * ill * (planted == "age")
    sex = np.where(rng.random(60) < 0.5 + 0.6 * (ill - 0.5) * (planted == "sex"), "F", "M")
    site = rng.integers(0, 15, 60) + 12 * ill * (planted == "site")
    assert described(tmp_path, capsys, np.take(["CN", "AD"], ill), age, sex, site)[1] == [planted] * bool(planted)
