"""Scores of tissue maps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from monai_ad.labels import DSEG, Partial, Tissue

_TISSUES = {"gm": Tissue.GM, "wm": Tissue.WM, "csf": Tissue.CSF}
DICE_COLUMNS = ("dice_icv", *(f"dice_{name}" for name in _TISSUES))
TISSUE_COLUMNS = (*DICE_COLUMNS, *(f"{score}_{name}" for score in ("hd95", "volume_similarity") for name in _TISSUES))


def dice(first: np.ndarray, second: np.ndarray) -> float:
    """The Dice coefficient of two masks. Two empty masks agree."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(first & second) / total) if total else 1.0


def volume_similarity(first: np.ndarray, second: np.ndarray) -> float:
    """1 - |A - B| / (A + B) for the volumes of two masks."""
    one, other = int(np.count_nonzero(first)), int(np.count_nonzero(second))
    return 1 - abs(one - other) / max(one + other, 1)


def hausdorff95(first: np.ndarray, second: np.ndarray, affine: np.ndarray) -> float | None:
    """The larger 95th percentile of the mm from one mask's surface voxels to the other's. None if a mask is empty."""
    if not first.any() or not second.any():
        return None
    box = ndimage.find_objects(first | second, 1)[0]
    surfaces = [mask[box] & ~ndimage.binary_erosion(mask[box]) for mask in (first, second)]
    percentiles = []
    for own, other in (surfaces, surfaces[::-1]):
        apart, targets = (np.argwhere(mask) @ affine[:3, :3].T for mask in (own & ~other, other))
        distances = KDTree(targets, balanced_tree=False).query(apart, workers=-1)[0]
        percentiles.append(np.percentile(np.append(distances, np.zeros(np.count_nonzero(own & other))), 95))
    return float(max(percentiles))


def tissue_agreement(dseg: np.ndarray, codes: np.ndarray, affine: np.ndarray) -> dict[str, float | None]:
    """The ``TISSUE_COLUMNS`` of ``dseg`` against training ``codes``. Ignored voxels count on neither side."""
    scored = codes != Partial.IGNORE
    ours, truth = dseg * scored, np.array(DSEG, np.uint8)[codes] * scored
    scores: dict[str, float | None] = {"dice_icv": dice(ours > 0, truth > 0)}
    for name, tissue in _TISSUES.items():
        masks = ours == int(tissue), truth == int(tissue)
        scores[f"dice_{name}"], scores[f"hd95_{name}"] = dice(*masks), hausdorff95(*masks, affine)
        scores[f"volume_similarity_{name}"] = volume_similarity(*masks)
    return scores


def tissue_scores(rows: Sequence[Mapping[str, Any]]) -> dict[str, float | None]:
    """The mean of each score over ``rows``, or None if one of them lacks it, and the worst of each Dice."""
    columns = {name: [row.get(name) for row in rows] for name in TISSUE_COLUMNS}
    means = {name: None if None in values else float(np.mean(np.array(values))) for name, values in columns.items()}
    return means | {f"worst_{name}": min(row[name] for row in rows) for name in DICE_COLUMNS}
