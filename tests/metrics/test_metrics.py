import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.metrics import compute_hausdorff_distance
from scipy import ndimage, optimize, stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

from monai_ad.labels import Partial
from monai_ad.metrics.classification import Predictions, classification_scores
from monai_ad.metrics.delong import delong, holm
from monai_ad.metrics.overlap import hausdorff95, tissue_agreement


def sample(seed, classes, count=41):
    rng = np.random.default_rng(seed)
    truth = np.arange(count) % classes
    votes = rng.integers(1, 5, (count, classes)) + np.eye(classes)[truth]
    return truth, votes / votes.sum(1, keepdims=True)


def scores_of(truth, probability, people=None, repeat=None):
    people = np.arange(len(truth)) if people is None else people
    return classification_scores(Predictions(truth, probability, people, 0 * truth if repeat is None else repeat))


@pytest.mark.parametrize(("seed", "classes"), [(0, 2), (1, 2), (2, 3), (3, 4)])
def test_scores_agree_with_scikit_learn(seed, classes):
    truth, probability = sample(seed, classes)
    scores, called, member = scores_of(truth, probability), probability.argmax(1), np.eye(classes)[truth]
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(member, probability))
    assert scores["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(truth, called))
    assert scores["confusion_matrix"] == metrics.confusion_matrix(truth, called).tolist()
    assert scores["brier"] == pytest.approx(metrics.brier_score_loss(truth, probability, scale_by_half=True))
    expected = metrics.precision_recall_fscore_support(truth, called, average="weighted")[:3]
    assert [scores[f"weighted_{name}"] for name in ("precision", "sensitivity", "f1")] == pytest.approx(expected)
    taken = slice(classes == 2, None)
    curves = [metrics.roc_curve(*pair)[:2] for pair in zip(member.T[taken], probability.T[taken], strict=True)]
    crossings = [optimize.brentq(lambda x, c=c: 1 - x - np.interp(x, *c), 0, 1) for c in curves]
    assert scores["eer"] == pytest.approx(np.mean(crossings))
    observed, predicted = calibration_curve(member[:, taken].ravel(), probability[:, taken].ravel(), n_bins=10)
    assert (scores["calibration"]["observed"], scores["calibration"]["predicted"]) == (
        pytest.approx(observed),
        pytest.approx(predicted),
    )


@pytest.mark.parametrize(
    ("counts", "published"),
    [
        ([[7, 1], [1, 23]], (93.75, 93.75, 93.75, 89.58, 93.75)),
        ([[6, 2], [1, 23]], (90.62, 90.62, 90.43, 80.21, 90.41)),
        ([[8, 0], [7, 17]], (78.12, 78.12, 88.33, 92.71, 79.58)),
        ([[8, 0, 0, 0], [0, 8, 0, 0], [0, 2, 6, 0], [0, 0, 0, 8]], (93.75, 93.75, 95.00, 97.92, 93.65)),
    ],
)
def test_rows_of_ghaffaris_table_2_follow_from_counts_of_their_32_people(counts, published):
    truth, called = np.repeat(np.indices(np.shape(counts)).reshape(2, -1), np.ravel(counts), 1)
    scores = scores_of(truth, np.eye(len(counts))[called])
    names = ["accuracy", *(f"weighted_{name}" for name in ("sensitivity", "precision", "specificity", "f1"))]
    assert [100 * scores[name] for name in names] == pytest.approx(published, abs=0.01)
    assert len(counts) > 2 or scores["fpr"] == counts[0][1] / 8


def test_repeat_scans_and_repeats_do_not_narrow_the_intervals():
    truth, probability = sample(0, 2)
    once = scores_of(truth, probability)
    more = scores_of(np.tile(truth, 4), np.tile(probability, (4, 1)), np.tile(np.arange(41), 4), np.arange(164) // 82)
    for name in ("auc_interval", "accuracy_interval"):
        assert more[name] == pytest.approx(once[name])
    error = np.sqrt(once["accuracy"] * (1 - once["accuracy"]) / 41)
    assert np.ptp(once["accuracy_interval"]) == pytest.approx(2 * 1.96 * error, rel=0.15)


def test_one_class_has_no_auc_but_a_whole_confusion_matrix():
    scores = scores_of(np.zeros(3, int), np.full((3, 4), 0.25))
    assert scores["auc"] is scores["eer"] is None and np.shape(scores["confusion_matrix"]) == (4, 4)


@given(st.integers(0, 999))
def test_delong_agrees_with_its_definition_over_all_pairs(seed):
    (truth, first), (_, second) = sample(seed, 2), sample(seed + 1, 2)
    wins = np.array([(np.sign(p[truth == 1, 1, None] - p[truth == 0, 1]) + 1) / 2 for p in (first, second)])
    covariance = np.cov(wins.mean(2)) / wins.shape[1] + np.cov(wins.mean(1)) / wins.shape[2]
    aucs, error = wins.mean((1, 2)), np.sqrt([1, -1] @ covariance @ [1, -1])
    expected = (*aucs, error, 2 * stats.norm.sf(np.ptp(aucs) / error))
    assert delong(truth == 1, first[:, 1], second[:, 1]) == pytest.approx(expected)
    assert delong(truth == 1, first[:, 1], 2 * first[:, 1]).p == 1


def test_holms_correction():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@given(st.integers(0, 999))
def test_the_hausdorff_distance_agrees_with_monai(seed):
    masks = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, 20, 20, 12)), (0, 2, 2, 1)) > 0.02
    expected = compute_hausdorff_distance(
        *torch.from_numpy(masks)[:, None, None], True, percentile=95, spacing=(1, 1, 3)
    )
    assert hausdorff95(*masks, np.diag([1, 1, 3, 1])) == pytest.approx(expected.item(), abs=1e-4)


def test_ignored_voxels_count_on_neither_side():
    scores = tissue_agreement(np.array([[[1, 1, 2, 1]]]), np.array([[[4, 2, 2, Partial.IGNORE]]]), np.eye(4))
    assert [scores[f"dice_{name}"] for name in ("icv", "gm", "wm", "csf")] == pytest.approx([1, 2 / 3, 2 / 3, 1])
    assert scores["volume_similarity_gm"] == pytest.approx(2 / 3) and scores["hd95_csf"] is None
