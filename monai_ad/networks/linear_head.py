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
    covariates: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weight and bias of a linear layer from features to calibrated class logits, and the covariates' weights.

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
        covariates: values (scans, any number) that join the score in the logistic regression.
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
    order = np.concatenate([np.flatnonzero(out) for out in held_out])
    slopes, bias = _calibrate(np.column_stack([np.concatenate(scores), covariates[order]]), targets[order])
    line = np.mean(lines, 0)
    return np.outer(slopes[:, 0], line[:-1]), slopes[:, 0] * line[-1] + bias, slopes[:, 1:]


def _calibrate(values: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's logit as a linear function of ``values`` (scans, columns)."""
    centre, spread = values.mean(0), values.std(0) + 1e-6
    model = LogisticRegression().fit((values - centre) / spread, targets)
    slopes = model.coef_ / spread
    bias = model.intercept_ - slopes @ centre
    return (slopes, bias) if len(slopes) > 1 else (np.vstack([0 * slopes, slopes]), np.append(0, bias))
