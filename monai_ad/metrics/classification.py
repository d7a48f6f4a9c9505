"""Scores of class probabilities, with intervals from resampling people."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

BOOTSTRAP_DRAWS, DRAWS_AT_ONCE = 2000, 100
CALIBRATION_BINS = 10


class Predictions(NamedTuple):
    """The true class, class probabilities, person and repeat of each held-out scan."""

    truth: np.ndarray
    probability: np.ndarray
    person: np.ndarray
    repeat: np.ndarray

    def where(self, chosen: np.ndarray) -> "Predictions":
        return Predictions(*(column[chosen] for column in self))

    def repeats(self) -> Iterator["Predictions"]:
        return (self.where(self.repeat == repeat) for repeat in np.unique(self.repeat))

    @property
    def positives(self) -> range:
        """The classes that are taken against the rest: the second of two, or each of more."""
        classes = self.probability.shape[1]
        return range(classes == 2, classes)


def roc(member: np.ndarray, score: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and true positive rates (draws, thresholds), for each row of ``weights`` (draws, scans)."""
    order = np.argsort(-score, kind="stable")
    ends = np.flatnonzero(np.diff(score[order], append=-1.0))
    false, true = (
        np.pad((weights * side)[:, order].cumsum(1)[:, ends], [(0, 0), (1, 0)]) for side in (~member, member)
    )
    return false / false[:, -1:], true / true[:, -1:]


def roc_curves(scored: Predictions) -> dict[int, np.ndarray]:
    """The curve (2, thresholds) of each class that has one, over the scans of all repeats together."""
    members = {index: scored.truth == index for index in scored.positives}
    return {
        index: np.concatenate(roc(member, scored.probability[:, index], np.ones((1, len(member)))))
        for index, member in members.items()
        if 0 < member.sum() < len(member)
    }


def _equal_error(false: np.ndarray, true: np.ndarray) -> np.ndarray:
    """The false positive rate where the curve's straight pieces make it equal to the false negative rate."""
    gap, draws = false + true - 1, np.arange(len(false))
    after = (gap >= 0).argmax(1)
    share = gap[draws, after] / (gap[draws, after] - gap[draws, after - 1])
    return false[draws, after] + share * (false[draws, after - 1] - false[draws, after])


def confusion(scored: Predictions, weights: np.ndarray) -> np.ndarray:
    """Counts (draws, true class, predicted class)."""
    classes = scored.probability.shape[1]
    cells = np.eye(classes**2)[scored.truth * classes + scored.probability.argmax(1)]
    return (weights @ cells).reshape(-1, classes, classes)


def class_rates(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Each class's rates against the rest. A class that is never predicted has a precision of 0."""
    hits, members, called = counts.diagonal(0, -2, -1), counts.sum(-1), counts.sum(-2)
    fpr = (called - hits) / (members.sum(-1, keepdims=True) - members)
    return {
        "precision": np.nan_to_num(hits / called),
        "sensitivity": hits / members,
        "specificity": 1 - fpr,
        "f1": np.nan_to_num(2 * hits / (members + called)),
        "fpr": fpr,
    }


def _scores(scored: Predictions, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Each score of one repeat, for each row of ``weights``."""
    counts = confusion(scored, weights)
    rates, shares = class_rates(counts), counts.sum(2) / weights.sum(1, keepdims=True)
    fpr, member = rates.pop("fpr"), np.eye(counts.shape[1], dtype=bool)[scored.truth]
    curves = [roc(member[:, index], scored.probability[:, index], weights) for index in scored.positives]
    return {
        "auc": np.nanmean([np.trapezoid(true, false) for false, true in curves], 0),
        "balanced_accuracy": np.nanmean(rates["sensitivity"], 1),
        "accuracy": counts.trace(0, 1, 2) / weights.sum(1),
        **{f"weighted_{name}": np.where(shares > 0, shares * rate, 0).sum(1) for name, rate in rates.items()},
        "fpr": np.nanmean(fpr[:, scored.positives], 1),
        "eer": np.nanmean([_equal_error(*curve) for curve in curves], 0),
        "brier": weights @ ((scored.probability - member) ** 2).sum(1) / 2 / weights.sum(1),
    }


def _mean_scores(scored: Predictions, draws: np.ndarray) -> dict[str, np.ndarray]:
    """The means over repeats, where ``draws`` (draws, people) says how often each person counts."""
    repeats = [_scores(one, draws[:, one.person].astype(float)) for one in scored.repeats()]
    return {name: np.nanmean([one[name] for one in repeats], 0) for name in repeats[0]}


def _intervals(scored: Predictions, people: int) -> dict[str, np.ndarray]:
    """95% percentile intervals, from resampling people with all their scans and repeats."""
    rng, parts = np.random.default_rng(0), []
    for _ in range(BOOTSTRAP_DRAWS // DRAWS_AT_ONCE):
        draws = [np.bincount(rng.integers(people, size=people), minlength=people) for _ in range(DRAWS_AT_ONCE)]
        parts.append(_mean_scores(scored, np.array(draws)))
    return {name: np.nanpercentile(np.concatenate([part[name] for part in parts]), [2.5, 97.5]) for name in parts[0]}


def calibration(scored: Predictions) -> dict[str, np.ndarray]:
    """For each tenth of the probability scale that is used: its mean probability, observed share and count."""
    probability = scored.probability[:, scored.positives].ravel()
    member = (scored.truth[:, None] == scored.positives).ravel()
    bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], probability)
    count, predicted, observed = (np.bincount(bins, values)[np.unique(bins)] for values in (None, probability, member))
    return {"predicted": predicted / count, "observed": observed / count, "count": count}


def classification_scores(scored: Predictions) -> dict[str, Any]:
    """All scores, as means over repeats, in plain lists and numbers. Those that are not defined are None."""
    people, numbers = np.unique(scored.person, return_inverse=True)
    scored, once = scored._replace(person=numbers), np.ones((1, len(people)))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # an absent class gives NaN
        scores = {name: value[0] for name, value in _mean_scores(scored, once).items()}
        scores |= {f"{name}_interval": value for name, value in _intervals(scored, len(people)).items()}
        repeats = [_mean_scores(one, once) for one in scored.repeats()]
        counts = confusion(scored, np.ones((1, len(scored.truth))))[0] / len(repeats)
        rates, curve = class_rates(counts), calibration(scored)
    for name in ("auc", "accuracy"):
        scores[f"{name}_per_repeat"] = np.concatenate([one[name] for one in repeats])
    scores["calibration_error"] = np.average(abs(curve["predicted"] - curve["observed"]), weights=curve["count"])
    plain = {name: None if np.isnan(value).all() else _plain(value) for name, value in scores.items()}
    return plain | {
        "confusion_matrix": counts.tolist(),
        "per_class": {name: _plain(rate) for name, rate in rates.items()},
        "calibration": {name: values.tolist() for name, values in curve.items()},
    }


def _plain(values: Any) -> Any:
    return np.where(np.isnan(values), np.array(None), values).tolist()
