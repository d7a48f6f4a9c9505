"""Fitting the classifier's last layer: a ridge score for severity, calibrated on people that the score did not see."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge


def fit_head(
    views: np.ndarray,
    severity: np.ndarray,
    targets: np.ndarray,
    held_out: Sequence[np.ndarray],
    *,
    blocks: Sequence[int],
    ridge: float,
    invariance: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The weight and bias of a linear layer from features to calibrated class logits.

    One score is fitted for each mask in ``held_out``, without those scans. A logistic regression on the held-out
    scans' scores turns a score into logits, and the layer holds the mean of the scores.

    Args:
        views: features (scans, views, features). The first view of a scan is the scan as it is.
        severity: what the score is fitted to, for each scan.
        targets: the class of each scan.
        held_out: masks over the scans that do not overlap.
        blocks: the sizes of the feature blocks. Each block is scaled to the same total variance.
        ridge: the penalty on the weights, for features whose total variance is 1.
        invariance: how much more than in plain augmentation a score is penalised for differing between views.
    """
    means = views.mean(1, keepdims=True)
    variances = np.split(means[:, 0].var(0), np.cumsum(blocks)[:-1])
    scale = np.repeat([(len(blocks) * block.sum() + 1e-12) ** -0.5 for block in variances], blocks).astype(np.float32)
    samples = (means + invariance**0.5 * (views - means)) * scale
    count, lines, scores = views.shape[1], [], []
    for out in held_out:
        model = Ridge(ridge * count, copy_X=False).fit(np.concatenate(samples[~out]), np.repeat(severity[~out], count))
        lines.append(np.append(model.coef_ * scale, model.intercept_))
        scores.append(views[out, 0] @ lines[-1][:-1] + lines[-1][-1])
    slope, bias = _calibrate(np.concatenate(scores), np.concatenate([targets[out] for out in held_out]))
    line = np.mean(lines, 0)
    return np.outer(slope, line[:-1]), slope * line[-1] + bias


def _calibrate(scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's logit as a line in the score."""
    spread = scores.std() + 1e-6
    model = LogisticRegression().fit(scores[:, None] / spread, targets)
    slope, bias = model.coef_[:, 0] / spread, model.intercept_
    return (slope, bias) if len(slope) > 1 else (np.append(0, slope), np.append(0, bias))
