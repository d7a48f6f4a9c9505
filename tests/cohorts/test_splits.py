from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_ad.cohorts.people import leaks, number_people, remember
from monai_ad.cohorts.splits import plan_fits
from tests.running import refusal


def scans(visits):
    return [
        {"subject": str(person), "person": person, "target": person % 2, "origin": f"{person}.{visit}"}
        for person, count in enumerate(visits)
        for visit in range(count)
    ]


def row(subject, digest=None, **more):
    return {"subject": subject, "digest": digest or subject, "origin": "here", "person": 0, **more}


@given(st.lists(st.integers(1, 3), min_size=10, max_size=40), st.integers(2, 5), st.integers(1, 3), st.integers(0, 99))
def test_folds_keep_people_whole_and_score_each_scan_once(visits, folds, repeats, seed):
    rows = scans(visits)
    *fits, final = plan_fits(rows, task="binary", folds=folds, repeats=repeats, seed=seed)
    assert final.train == rows
    assert Counter(row["origin"] for fit in fits for row in fit.test) == {row["origin"]: repeats for row in rows}
    for fit in fits:
        assert not {row["person"] for row in fit.train} & {row["person"] for row in fit.test}
        assert {row["target"] for row in fit.test} == {0, 1}


def test_a_split_column_is_followed_unless_it_divides_a_person():
    rows = [scan | {"split": "test" if scan["person"] < 2 else "train"} for scan in scans([2] * 8)]
    assert plan_fits(rows, task="binary")[0].test == rows[:4]
    rows[0]["split"] = "train"
    assert "is in both train and test" in refusal(plan_fits, rows, task="binary")


def test_a_class_that_is_too_small_is_named():
    assert "class pMCI: 0" in refusal(plan_fits, scans([1] * 20), task="stage")


def test_spellings_and_copies_are_one_person():
    rows = [row("007"), row("sub-007"), row("7"), row("x", "007"), row("007", "new", cohort="other")]
    rows += [row("OAS1_0001_MR1"), row("sub-OASIS10001")]
    assert number_people(rows) == [0, 0, 0, 0, 1, 2, 2]


@pytest.mark.parametrize(
    ("other", "refused"),
    [
        (row("01", "new", cohort="A"), True),
        (row("01", "new"), True),
        (row("01", "new", cohort="B"), False),
        (row("OAS2_0500"), True),
        (row("OAS1_0002"), False),
    ],
)
def test_ids_count_within_a_cohort(other, refused):
    assert bool(leaks([other], remember([row("sub-01", cohort="a"), row("OAS1_0001")]))) == refused
