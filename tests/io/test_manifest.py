import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_ad.io.files import atomic
from monai_ad.io.manifest import read_manifest
from monai_ad.io.tables import read_table, write_table
from tests.running import read_rows, refusal

CLEAN = "subject,image,cdr,diagnosis\n007,a.nii,0.5,MCI\n008,b.nii,,CN\n"


def values(path):
    return [{key: value for key, value in row.items() if key != "origin"} for row in read_manifest(path)]


@pytest.fixture
def expected(tmp_path):
    return [
        {"subject": "007", "image": str(tmp_path / "a.nii"), "cdr": 0.5, "diagnosis": "MCI"},
        {"subject": "008", "image": str(tmp_path / "b.nii"), "diagnosis": "NC"},
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("0.5", "0,5"),
        "My cohort, 2024\n\n" + CLEAN.replace("\n008", "\n,,,\n008"),
        "Subject, IMAGE ,CDR,Diagnosis\n007, a.nii ,0.50,mci\n008,b.nii,n/a,nc",
    ],
)
def test_text_as_people_save_it(text, expected, tmp_path):
    (tmp_path / "m.csv").write_bytes(text.encode())
    assert values(tmp_path / "m.csv") == expected


def test_a_workbook(expected, tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["Title"],
        ["subject", "image", "cdr", "diagnosis"],
        [7, "a.nii", 0.5, "MCI"],
        ["008", "b.nii", None, "CN"],
    ):
        book.active.append(row)
    book.active["A3"].number_format = "000"
    book.save(tmp_path / "m.xlsx")
    assert values(tmp_path / "m.xlsx") == expected


def test_every_bad_value_is_named_with_its_line(tmp_path):
    (tmp_path / "m.csv").write_text(CLEAN.replace("0.5", "0.7").replace("CN", "PD"))
    first, second = refusal(read_manifest, tmp_path / "m.csv").splitlines()
    assert "line 2: cdr '0.7'" in first and "line 3: diagnosis 'PD'" in second


@given(st.lists(st.text('=+-@,;"<é0a ', max_size=6).map(lambda text: f"{text}x".strip()), min_size=1, max_size=5))
def test_any_text_survives_a_table_and_none_becomes_a_formula(tmp_path_factory, subjects):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    write_table(path, ["subject"], [{"subject": subject} for subject in subjects])
    assert [row["subject"] for row in read_table(path, required=["subject"]).values()] == subjects
    assert not any(row["subject"][0] in "=+-@" for row in read_rows(path))


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError), atomic(tmp_path / "a") as partial:
        partial.write_text("ha")
        raise OSError("disk full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
