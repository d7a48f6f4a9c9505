"""The papers' contrast enhancement of 2D slices."""

import cv2
import numpy as np
from monai.config import KeysCollection

from monai_ad.transforms.voxelwise import VoxelTransform

CLAHE_TILES = 8


def stretch(voxels: np.ndarray) -> np.ndarray:
    """Linear contrast stretching, y = (x - min) / (max - min). A constant image becomes 0."""
    low, high = voxels.min(), voxels.max()
    return (voxels - low) / (high - low or 1)


def clahe(pixels: np.ndarray, clip_limit: float) -> np.ndarray:
    """Contrast-limited adaptive histogram equalisation of one slice, in 256 levels and 8 x 8 tiles, onto 0 to 1.

    ``clip_limit`` is the largest share of a tile that one level may hold, as in scikit-image. The slice's lowest
    level stays 0, so that what was stripped stays empty.
    """
    levels = cv2.convertScaleAbs(stretch(pixels), alpha=255)
    equalised = cv2.createCLAHE(256 * clip_limit, (CLAHE_TILES, CLAHE_TILES)).apply(levels)
    return stretch((equalised * (levels > 0)).astype(np.float32))


def enhance(slices: np.ndarray, clip_limit: float) -> np.ndarray:
    """Each of ``slices`` (N, H, W) stretched to 0 to 1, with CLAHE unless ``clip_limit`` is 0."""
    return np.stack([clahe(one, clip_limit) if clip_limit else stretch(one) for one in slices])


class StretchContrastd(VoxelTransform):
    """Stretch each channel linearly to 0 to 1."""

    def change(self, voxels: np.ndarray, affine: np.ndarray) -> np.ndarray:
        return stretch(voxels)


class Clahed(VoxelTransform):
    """Apply ``clahe`` to each channel, or to each slice along a volume's last axis."""

    def __init__(self, keys: KeysCollection = "image", *, clip_limit: float = 0.01, allow_missing_keys: bool = False):
        super().__init__(keys, allow_missing_keys)
        self.clip_limit = clip_limit

    def change(self, voxels: np.ndarray, affine: np.ndarray) -> np.ndarray:
        return enhance(np.ascontiguousarray(voxels.transpose(2, 0, 1)), self.clip_limit).transpose(1, 2, 0)
