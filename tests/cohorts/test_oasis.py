from collections import Counter

import pytest

from tests.cohorts.downloads import cells, convert, oasis1_visit, oasis2_run, touch, workbook
from tests.running import SEGMENTER, monai_ad, read_rows, refusal

TABLE = [
    ("ID", "M/F", "Hand", "Age", "CDR", "Delay"),
    ("OAS1_0001_MR1", "F", "R", 74, 0, "N/A"),
    ("OAS1_0002_MR1", "M", "R", 81, 0.5, "N/A"),
    ("OAS1_0003_MR1", "M", "R", 66, None, "N/A"),
    ("OAS1_0004_MR1", "F", "R", 48, 0, "N/A"),
    ("OAS1_0005_MR1", "F", "R", 77, 1, "N/A"),
]


@pytest.fixture
def download(tmp_path):
    workbook(tmp_path / "oasis_cross-sectional-5708aa0a98d82080.xlsx", *TABLE)
    return tmp_path, [oasis1_visit(tmp_path, f"OAS1_000{person}_MR1") for person in (1, 2, 3, 4, 6)]


def test_oasis1_labels_only_the_rated_and_old(download):
    root, visits = download
    visits[1]["average"].unlink()
    rows, left_out = convert("oasis1", root)
    assert cells(rows, "subject", "cdr", "age", "sex") == [
        ("OAS1_0001", "0", "74", "F"),
        ("OAS1_0002", "0.5", "81", "M"),
    ]
    assert [root / row["image"] for row in rows] == [visits[0]["average"], visits[1]["raw"]]
    assert [row["reason"][:16] for row in left_out] == [
        "no CDR",
        "under the age of",
        "no T1 scan in th",
        "not in the clini",
    ]
    tissue = read_rows(root / "manifest_tissue.csv")
    assert [(root / row["image"], root / row["label"]) for row in tissue] == [(v["atlas"], v["fseg"]) for v in visits]


def test_the_real_table_of_oasis1(data, tmp_path, capsys):
    table = data / "oasis1-coronal/oasis_cross-sectional.csv"
    for row in read_rows(table):
        oasis1_visit(tmp_path, row["ID"])
    rows, left_out = convert("oasis1", tmp_path, "--tables", table)
    expected = read_rows(data / "oasis1-coronal/manifest.csv")
    assert [(row["subject"], float(row["cdr"]), row["age"], row["sex"]) for row in rows] == sorted(
        (row["subject"], float(row["cdr"]), row["age"], row["sex"]) for row in expected
    )
    assert Counter(row["cdr"] for row in rows) == {"0": 74, "0.5": 53, "1": 21, "2": 2} and len(left_out) == 50
    assert "warning" not in capsys.readouterr().err


def test_oasis2_labels_each_visit_by_its_own_cdr(tmp_path):
    workbook(
        tmp_path / "oasis_longitudinal_demographics.xlsx",
        ("Subject ID", "MRI ID", "Group", "Visit", "M/F", "Age", "CDR"),
        ("OAS2_0001", "OAS2_0001_MR1", "Converted", 1, "M", 87, 0),
        ("OAS2_0001", "OAS2_0001_MR3", "Converted", 3, "M", 90, 0.5),
    )
    runs = [oasis2_run(tmp_path, f"OAS2_0001_MR{visit}", run) for visit, run in ((1, 1), (3, 2), (1, 2), (3, 3))]
    touch(runs[0].with_name("3906-3.nifti.img"))
    rows, left_out = convert("oasis2", tmp_path)
    assert cells(rows, "subject", "visit", "cdr") == [("OAS2_0001", "MR1", "0"), ("OAS2_0001", "MR3", "0.5")]
    assert [tmp_path / row["image"] for row in rows] == runs[:2] and not left_out


def test_nothing_is_overwritten_unasked(download):
    root, manifest = download[0], download[0] / "manifest.csv"
    for _ in range(2):
        monai_ad("cohort", "oasis1", root, "--output", manifest)
    manifest.write_text("edited")
    assert "--overwrite" in refusal(monai_ad, "cohort", "oasis1", root, "--output", manifest)
    assert manifest.read_text() == "edited"


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("oasis3", [], "unknown cohort"),
        ("oasis2", [], "holds no T1 images of OASIS-2"),
        ("adni", [], "no ADNIMERGE or DXSUM"),
        ("bids", [], "holds no BIDS T1 images"),
        ("mrbrains18", [], "holds no MRBrainS18 images"),
        ("oasis1", ["--tables", "missing.csv"], "no such file"),
        ("oasis1", ["--tables", SEGMENTER], "holds no oasis_cross-sectional table"),
        ("oasis1", ["--months", "three"], "months must be a whole number"),
        ("oasis1", ["--visits", "last"], "visits must be all or first"),
    ],
)
def test_wrong_arguments_write_nothing(kind, options, message, download):
    root = download[0]
    assert message in refusal(monai_ad, "cohort", kind, root, "--output", root / "out/m.csv", *options)
    assert not (root / "out").exists()
