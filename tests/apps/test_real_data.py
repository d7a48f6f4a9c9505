import pytest

from benchmarks.tissue import manual_dice
from tests.running import monai_ad, read_rows, refusal


def test_raw_heads(data, tmp_path):
    monai_ad("predict", data / "heads", "--output", tmp_path)
    rows = {row["subject"]: row for row in read_rows(tmp_path / "results.csv")}
    assert [row["status"] for row in rows.values()] == ["ok"] * 5
    first, second = (rows[f"OAS1_0179_MR1_mpr-{run}_anon"] for run in (1, 2))
    brains = [float(row["gm_ml"]) + float(row["wm_ml"]) for row in (first, second)]
    assert brains[0] == pytest.approx(brains[1], rel=0.015)
    assert rows["aomic_sub-0001_orig"]["prediction"] == "normal"


def test_agreement_with_manual_labels_does_not_slip(data, tmp_path):
    gm, wm = manual_dice(data, tmp_path)
    assert gm > 0.915 and wm > 0.925


def test_the_shipped_classifier_knows_its_people(data, tmp_path):
    lines = refusal(monai_ad, "evaluate", data / "oasis1-coronal/manifest.csv", "--output", tmp_path)
    assert len(lines.splitlines()) == 150
