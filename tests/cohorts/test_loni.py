import pytest

from tests.cohorts.downloads import (
    CODES,
    COURSES,
    adni_image,
    adnimerge,
    aibl_series,
    aibl_tables,
    cells,
    convert,
    day,
    ptid,
    touch,
    viscode,
)
from tests.running import monai_ad, refusal, write_rows

#: Diagnoses by month, and the label of the first scan or the reason to leave it out.
FOLLOW_UP = [
    *((course, label) for label, course in COURSES.items()),
    ({0: "MCI", 12: "AD"}, "pMCI"),
    ({0: "MCI", 24: "MCI", 48: "MCI"}, "sMCI"),
    ({0: "MCI", 36: "MCI", 48: "AD"}, "sMCI"),
    ({0: "CN", 36: "CN", 60: "MCI"}, "NC"),
    ({0: "MCI", 24: "MCI"}, "MCI with less than 36 months of follow-up"),
    ({0: "MCI", 24: "MCI", 48: "AD"}, "MCI that changes in a gap across month 36"),
    ({0: "MCI", 24: "CN"}, "reverted from MCI to NC"),
    ({0: "AD", 24: "MCI"}, "reverted from AD to MCI"),
    ({0: "CN", 24: "MCI"}, "NC, but impaired within 36 months"),
    ({0: "MCI", 12: "AD", 24: "MCI", 36: "AD"}, "the diagnosis changes more than once"),
    ({0: "", 12: "AD"}, "no diagnosis at this visit"),
]
PEOPLE = {rid: course for rid, (course, _) in enumerate(FOLLOW_UP, 1)}


def dxsum(root, column, phase, **more):
    codes = {"CN": 9, "MCI": 8, "AD": 5} if column == "DXCHANGE" else CODES
    rows = [
        {phase: "ADNI2", "RID": rid, "VISCODE": "v03", "VISCODE2": viscode(month), "EXAMDATE": day(month), **more}
        | {"DXCURREN": -4, "DXCHANGE": "", "DIAGNOSIS": "", column: codes.get(diagnosis, "")}
        for rid, course in PEOPLE.items()
        for month, diagnosis in course.items()
    ]
    write_rows(root / "DXSUM_PDXCONV_ADNIALL.csv", rows)


@pytest.mark.parametrize(
    ("column", "phase"), [("DX", None), ("DXCURREN", "Phase"), ("DXCHANGE", "Phase"), ("DIAGNOSIS", "PHASE")]
)
def test_every_table_of_adni_gives_the_same_labels(column, phase, tmp_path):
    for rid in PEOPLE:
        adni_image(tmp_path, rid)
    dxsum(tmp_path, column, phase) if phase else adnimerge(tmp_path, PEOPLE)
    rows, left_out = convert("adni", tmp_path)
    found = dict(cells(rows, "subject", "diagnosis") + cells(left_out, "subject", "reason"))
    assert found == {ptid(rid): outcome for rid, (_, outcome) in enumerate(FOLLOW_UP, 1)}
    assert rows[2]["label_source"].startswith(f"{column} in ") and rows[2]["label_source"].endswith(
        "AD 36 months later"
    )


@pytest.mark.parametrize(("months", "labels"), [(18, ["sMCI"]), (36, ["pMCI", "pMCI"]), (0, ["MCI", "MCI"])])
def test_the_horizon_counts_from_each_scan(months, labels, tmp_path):
    adnimerge(tmp_path, {1: {0: "MCI", 12: "", 24: "MCI", 36: "AD"}})
    adni_image(tmp_path, 1), adni_image(tmp_path, 1, 12)
    assert [row["diagnosis"] for row in convert("adni", tmp_path, "--months", months)[0]] == labels


def test_a_visit_keeps_its_best_t1_and_everybody_else_is_listed(tmp_path):
    adnimerge(tmp_path, {1: COURSES["pMCI"], 2: COURSES["NC"], 3: COURSES["AD"]}, groups={2: "SMC"})
    best, later = adni_image(tmp_path, 1), adni_image(tmp_path, 1, 36, "Sag_IR-SPGR")
    for other in ("MPR__GradWarp", "MPR-R__GradWarp__B1_Correction__N3__Scaled", "MPR__N3__Mask", "Axial_PD_T2_TSE"):
        adni_image(tmp_path, 1, description=other)
    adni_image(tmp_path, 1, 60), adni_image(tmp_path, 2), adni_image(tmp_path, 4)
    rows, left_out = convert("adni", tmp_path)
    assert [tmp_path / row["image"] for row in rows] == [best, later]
    assert cells(rows, "visit", "diagnosis", "age", "sex", "site") == [
        ("bl", "pMCI", "70.4", "M", "002"),
        ("m36", "AD", "73.4", "M", "002"),
    ]
    assert sorted((row["subject"][-1], row["reason"]) for row in left_out) == [
        *[("1", "another scan of this visit is used")] * 2,
        ("1", "no dated visit within 183 days of the scan"),
        *[("1", "not a T1 scan")] * 2,
        ("2", "enrolled with a memory concern (SMC)"),
        ("3", "no T1 scan in the download"),
        ("4", "not in the clinical tables"),
    ]
    assert cells(convert("adni", tmp_path, "--visits", "first")[0], "visit") == [("bl",)]


@pytest.mark.parametrize(
    ("header", "written"),
    [
        ('"Image Data ID","Subject","Group","Sex","Age","Acq Date"', "I1018,{},CN,F,81,9/7/2008"),
        ("\ufeffImage ID,Subject ID,Research Group,Sex,Age,Study Date", "1018,{},CN,F,81,18/09/2008"),
        ("image_id,subject_id,image_type,sex,age,image_date", "1018,{},Original,F,81,2008-09-07"),
    ],
)
def test_a_file_outside_its_folders_is_dated_by_its_image_id(header, written, tmp_path):
    root, tables = tmp_path / "images", tmp_path / "tables"
    image = adni_image(root, 1, 18)
    image.rename(root / image.name)
    touch(tables / "list.csv").write_text(f"{header}\n{written.format(ptid(1))}\n", encoding="utf-8")
    dxsum(tables, "DIAGNOSIS", "PHASE")
    write_rows(tables / "CDR.csv", [{"RID": 1, "VISCODE2": "m18", "VISDATE": day(18), "CDGLOBAL": 0}])
    rows, _ = convert("adni", root, "--tables", tables)
    assert cells(rows, "visit", "diagnosis", "cdr", "age", "sex") == [("m18", "NC", "0", "81", "F")]


def test_the_group_at_enrolment_is_not_a_diagnosis(tmp_path):
    adni_image(tmp_path, 1)
    write_rows(tmp_path / "list.csv", [{"Image Data ID": 1, "Subject": ptid(1), "Group": "MCI", "Acq Date": day(0)}])
    assert "no ADNIMERGE or DXSUM" in refusal(monai_ad, "cohort", "adni", tmp_path, "--output", tmp_path / "m.csv")


def test_tables_that_disagree_label_nobody_but_screening_gives_way(tmp_path):
    adnimerge(tmp_path, {1: COURSES["NC"], 2: COURSES["NC"]})
    adni_image(tmp_path, 1), adni_image(tmp_path, 2)
    write_rows(tmp_path / "A.csv", [{"RID": n, "VISCODE2": code, "DIAGNOSIS": 2} for n, code in ((1, "sc"), (2, "bl"))])
    rows, left_out = convert("adni", tmp_path)
    assert cells(rows, "subject", "diagnosis") == [(ptid(1), "NC")] and "two diagnoses" in left_out[0]["reason"]


def test_aibl_beside_adni_keeps_its_own_people(tmp_path):
    aibl_tables(tmp_path, {1: COURSES["pMCI"], 2: {0: "unknown"}})
    adnimerge(tmp_path, {1: COURSES["NC"]})
    adni_image(tmp_path, 1)
    series = [aibl_series(tmp_path, 1, 18), aibl_series(tmp_path, 1, 18, "MPRAGE_ADNI_confirmed_RPT")]
    for folder in (*series, aibl_series(tmp_path, 2)):
        touch(folder / "1.dcm")
    (row,), left_out = convert("aibl", tmp_path)
    assert tmp_path / row["image"] == series[0]
    assert cells([row], "subject", "visit", "diagnosis", "cdr", "age", "sex") == [
        ("AIBL1", "m18", "pMCI", "0.5", "73.2", "F")
    ]
    assert [row["reason"] for row in left_out] == ["another scan of this visit is used", "no diagnosis at this visit"]
    assert cells(convert("adni", tmp_path)[0], "subject", "diagnosis") == [(ptid(1), "NC")]
