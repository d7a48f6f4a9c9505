"""Scores of tissue maps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from monai_ad.labels import DSEG, Partial, Tissue

DICE_COLUMNS = ("dice_icv", "dice_gm", "dice_wm", "dice_csf")


def dice(first: np.ndarray, second: np.ndarray) -> float:
    """The Dice coefficient of two masks. Two empty masks agree."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(first & second) / total) if total else 1.0


def tissue_dice(dseg: np.ndarray, codes: np.ndarray) -> dict[str, float]:
    """The Dice of the cavity and of each tissue, against training ``codes``. Ignored voxels count on neither side."""
    scored = codes != Partial.IGNORE
    ours, truth = dseg[scored], np.array(DSEG, np.uint8)[codes[scored]]
    values = [dice(ours > 0, truth > 0), *(dice(ours == t, truth == t) for t in (Tissue.GM, Tissue.WM, Tissue.CSF))]
    return dict(zip(DICE_COLUMNS, values, strict=True))


def tissue_scores(rows: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    """The mean and the worst of each Dice over ``rows``."""
    means = {name: float(np.mean([row[name] for row in rows])) for name in DICE_COLUMNS}
    return means | {f"worst_{name}": min(row[name] for row in rows) for name in DICE_COLUMNS}
