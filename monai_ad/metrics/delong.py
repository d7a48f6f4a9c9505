"""DeLong's test of two AUCs that were measured on the same people."""

from typing import NamedTuple

import numpy as np
from scipy.stats import norm, rankdata


class Comparison(NamedTuple):
    """Two AUCs, the standard error of their difference, and its two-sided p value."""

    first_auc: float
    second_auc: float
    standard_error: float
    p: float


def delong(member: np.ndarray, first: np.ndarray, second: np.ndarray) -> Comparison:
    """Compare two scores of independent people, at least two of whom are in the class and two are not.

    It uses the ranks of Sun and Xu (2014), so time grows as n log n.
    """
    scores = np.stack([first, second])
    ranks = rankdata(scores, axis=1)
    inside, outside = (
        (ranks[:, side] - rankdata(scores[:, side], axis=1)) / np.count_nonzero(~side) for side in (member, ~member)
    )
    aucs = inside.mean(1)
    error = np.sqrt(sum(np.var(part[0] - part[1], ddof=1) / part.shape[1] for part in (inside, outside)))
    difference = abs(aucs[0] - aucs[1])
    p = 2 * norm.sf(difference / error) if error > 1e-12 else difference < 1e-12
    return Comparison(float(aucs[0]), float(aucs[1]), float(error), float(p))


def holm(p: np.ndarray) -> np.ndarray:
    """``p`` adjusted for the number of tests, by Holm's method."""
    order = np.argsort(p)
    return np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)[order.argsort()]
