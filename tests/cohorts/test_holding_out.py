import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_ad.cohorts.splits import plan_fits
from tests.running import refusal


def scans(people, classes=2):
    return [{"person": n // 2, "target": n // 2 % classes, "origin": str(n)} for n in range(2 * people)]


def sides(fit):
    return [{row["person"] for row in rows} for rows in (fit.train, fit.validation, fit.test)]


@given(st.integers(30, 90), st.sampled_from([0, 3]), st.integers(1, 3), st.integers(0, 99))
def test_training_validation_and_test_share_nobody_and_leave_nobody_out(people, folds, repeats, seed):
    for fit in plan_fits(scans(people), task="binary", folds=folds, repeats=repeats, validation_share=0.1, seed=seed):
        train, validation, test = sides(fit)
        assert sorted([*train, *validation, *test]) == list(range(people))
        assert len(validation) == pytest.approx(0.1 * people, abs=1.5)


def test_the_papers_shares():
    (fit,) = plan_fits(scans(100), task="binary", test_share=0.1, validation_share=0.1)
    assert list(map(len, sides(fit))) == [80, 10, 10]
    for share in (0.4, 0.5, 0.6):
        fits = plan_fits(scans(100), task="binary", train_share=share, repeats=3)
        assert [len(sides(fit)[0]) for fit in fits] == [100 * share] * 3
        assert len({frozenset(sides(fit)[2]) for fit in fits}) == 3 and fits[-1].name == "final"


def test_a_split_columns_validation_rows_choose_the_epoch():
    rows = [row | {"split": ("test", "validation", "train", "train")[row["person"] // 2]} for row in scans(8)]
    assert sides(plan_fits(rows, task="binary", validation_share=0.1)[0]) == [{4, 5, 6, 7}, {2, 3}, {0, 1}]


def test_a_class_of_two_is_named_with_the_task_that_merges_it():
    rows = scans(30, 3) + [{"person": person, "target": 3, "origin": "x"} for person in (30, 31)]
    assert "class 2: 2; --task cdr3" in refusal(plan_fits, rows, task="cdr", train_share=0.6)
