import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from monai_ad.labels import Partial
from monai_ad.metrics.classification import auc, auc_interval, classification_scores
from monai_ad.metrics.overlap import tissue_dice


def sample(seed, classes, count=40):
    rng = np.random.default_rng(seed)
    truth = np.arange(count) % classes
    votes = rng.integers(1, 5, (count, classes)) + np.eye(classes)[truth]
    return truth, votes / votes.sum(1, keepdims=True)


@given(st.integers(0, 999), st.integers(2, 4))
def test_auc_agrees_with_scikit_learn(seed, classes):
    truth, probability = sample(seed, classes)
    expected = metrics.roc_auc_score(np.eye(classes)[truth], probability)
    assert auc(truth, probability[None]) == pytest.approx(expected)


def test_the_other_scores_agree_with_scikit_learn():
    truth, probability = sample(0, 2, 41)
    scores = classification_scores(truth, probability[None], np.arange(41))
    assert scores["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(truth, probability.argmax(1)))
    assert scores["brier"] == pytest.approx(metrics.brier_score_loss(truth, probability[:, 1]))
    assert scores["confusion_matrix"] == metrics.confusion_matrix(truth, probability.argmax(1)).tolist()


def test_repeat_scans_do_not_narrow_the_interval():
    truth, probability = sample(0, 2)
    once = auc_interval(truth, probability[None], np.arange(40))
    assert auc_interval(np.tile(truth, 3), np.tile(probability, (1, 3, 1)), np.tile(np.arange(40), 3)) == pytest.approx(
        once
    )


def test_one_class_has_no_auc_but_a_whole_confusion_matrix():
    scores = classification_scores(np.zeros(3, int), np.full((1, 3, 4), 0.25), np.arange(3))
    assert scores["auc"] is None and np.shape(scores["confusion_matrix"]) == (4, 4)


def test_ignored_voxels_count_on_neither_side():
    scores = tissue_dice(np.array([1, 1, 2, 1]), np.array([4, 2, 2, Partial.IGNORE]))
    assert scores == pytest.approx({"dice_icv": 1, "dice_gm": 2 / 3, "dice_wm": 2 / 3, "dice_csf": 1})
