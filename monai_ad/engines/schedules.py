"""The share of the starting learning rate that a step uses. It depends on nothing that a checkpoint lacks."""

from collections.abc import Sequence

WARM_UP = 0.03
PATIENCE, CUT = 10, 0.1


def linear(done: float, decay_from: float) -> float:
    """Rise for the first 3% of the steps, hold until ``decay_from`` of them are done, and fall to zero."""
    return min(done / WARM_UP, 1, (1 - done) / (1 - decay_from))


def plateau(losses: Sequence[float]) -> float:
    """Fall tenfold whenever ten epochs have brought no new lowest loss."""
    share, best, waited = 1.0, float("inf"), 0
    for loss in losses:
        best, waited = (loss, 0) if loss < best else (best, waited + 1)
        if waited == PATIENCE:
            share, waited = share * CUT, 0
    return share
