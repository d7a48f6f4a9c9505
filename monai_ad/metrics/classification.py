"""Scores of class probabilities."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

BOOTSTRAP_DRAWS = 2000


def auc(truth: np.ndarray, probability: np.ndarray) -> float:
    """The area under the ROC curve, as the mean of each class against the rest. It is NaN with only one class.

    ``probability`` is (repeats, scans, classes), and the result is the mean over repeats.
    """
    present = np.unique(truth)
    if len(present) < 2:
        return float("nan")
    member = truth[:, None] == present
    positives = member.sum(0)
    rank_sums = (rankdata(probability[..., present], axis=1) * member).sum(1)
    return float(np.mean((rank_sums - positives * (positives + 1) / 2) / (positives * (len(truth) - positives))))


def auc_interval(truth: np.ndarray, probability: np.ndarray, people: np.ndarray, *, seed: int = 0) -> list[float]:
    """The 95% percentile interval of ``auc``, from resampling people with all their scans."""
    order = np.argsort(people, kind="stable")
    _, starts, counts = np.unique(people[order], return_index=True, return_counts=True)
    draws, rng = [], np.random.default_rng(seed)
    for _ in range(BOOTSTRAP_DRAWS):
        drawn = rng.integers(len(starts), size=len(starts))
        ends = counts[drawn].cumsum()
        scans = order[np.arange(ends[-1]) + np.repeat(starts[drawn] - ends + counts[drawn], counts[drawn])]
        draws.append(auc(truth[scans], probability[:, scans]))
    return np.nanpercentile(draws, [2.5, 97.5]).tolist()


def classification_scores(truth: np.ndarray, probability: np.ndarray, people: np.ndarray) -> dict[str, Any]:
    """All scores of ``probability`` (repeats, scans, classes), averaged over repeats. Undefined ones are None."""
    repeats, _, classes = probability.shape
    confusion = np.zeros((classes, classes))
    np.add.at(confusion, (truth, probability.argmax(2)), 1)
    confusion /= repeats
    present = np.unique(truth)
    ranked = len(present) > 1
    return {
        "auc": auc(truth, probability) if ranked else None,
        "auc_interval": auc_interval(truth, probability, people) if ranked else None,
        "auc_per_repeat": [auc(truth, one[None]) for one in probability] if ranked else None,
        "balanced_accuracy": float(np.mean(confusion[present, present] / confusion[present].sum(1))),
        "accuracy": float(confusion.trace() / len(truth)),
        "brier": float(((probability - np.eye(classes)[truth]) ** 2).sum(2).mean() / 2),
        "confusion_matrix": confusion.tolist(),
    }
