"""The S3 skull stripping of Roy and Maji (ICAPR 2015)."""

from collections.abc import Mapping
from typing import Any

import cv2
import nibabel as nib
import numpy as np
from monai.config import KeysCollection
from scipy import ndimage

from monai_ad.transforms.voxelwise import VoxelTransform

OPENING_MM, CLOSING_MM = 13, 21
#: A slice's mean is taken over a square of this side, so that it does not depend on how much air was scanned.
FIELD_MM = 256


def s3_mask(voxels: np.ndarray, affine: np.ndarray, *, per_slice: bool = False) -> np.ndarray:
    """The brain in ``voxels`` (X, Y, Z), found in its axial slices.

    Each slice is median filtered, thresholded and opened with an octagon. The largest piece is closed with a larger
    octagon, and its holes are filled.

    Args:
        voxels: a T1 head.
        affine: gives the voxel sizes and the axial direction.
        per_slice: treat each slice by itself, as published, which loses a hemisphere near the vertex. By default
            the piece is chosen in 3D, and the closing also runs across the slices.
    """
    spacing = nib.affines.voxel_sizes(affine)
    axis = 2 if voxels.shape[2] == 1 else int(np.argmax(np.abs(affine[2, :3]) / spacing))
    slices = np.subtract(np.moveaxis(voxels, axis, 0), voxels.min(), dtype=np.float32, order="C")
    field = FIELD_MM**2 / np.delete(spacing, axis).prod()
    opening, closing = (octagon(width, np.delete(spacing, axis)) for width in (OPENING_MM, CLOSING_MM))
    opened = np.stack([cv2.morphologyEx(_threshold(one, field), cv2.MORPH_OPEN, opening) for one in slices])
    kept = np.stack([_largest(one) for one in opened]) if per_slice else _largest(opened)
    mask = np.stack([_close_and_fill(one, closing) for one in kept])
    if not per_slice:
        across = octagon(CLOSING_MM, np.array([spacing[axis], CLOSING_MM]))
        mask = _closed(mask.reshape(len(mask), -1), across).reshape(mask.shape)
    return np.moveaxis(mask > 0, 0, axis)


def octagon(width_mm: float, spacing: np.ndarray) -> np.ndarray:
    """The structuring element that is ``width_mm`` pixels wide at 1 mm."""
    radius = (width_mm - 1) / 2
    x, y = (np.abs(np.arange(-(reach := int(radius / step + 0.01)), reach + 1)) * step for step in spacing)
    return (x[:, None] + y <= radius * 2**0.5).astype(np.uint8)


def _threshold(pixels: np.ndarray, field: float) -> np.ndarray:
    """The pixels above the mean of those that lie between the slice's mean and the mean of the head's box."""
    pixels = cv2.medianBlur(pixels, 3)
    initial = pixels.sum() / field
    left, top, width, height = cv2.boundingRect((pixels > initial).view(np.uint8))
    box = pixels[top : top + height, left : left + width]
    between = box[(box >= initial) & (box <= box.mean())] if box.size else box
    return (pixels > (between.mean() if between.size else initial)).view(np.uint8)


def _largest(mask: np.ndarray) -> np.ndarray:
    pieces, count = ndimage.label(mask)
    return (pieces == np.bincount(pieces[mask > 0]).argmax()).view(np.uint8) if count else mask


def _closed(mask: np.ndarray, element: np.ndarray) -> np.ndarray:
    rows, columns = np.array(element.shape) // 2
    closed = cv2.morphologyEx(np.pad(mask, [(rows, rows), (columns, columns)]), cv2.MORPH_CLOSE, element)
    return closed[rows : rows + mask.shape[0], columns : columns + mask.shape[1]]


def _close_and_fill(mask: np.ndarray, element: np.ndarray) -> np.ndarray:
    if not mask.any():
        return mask
    framed = np.pad(_closed(mask, element), 1)
    cv2.floodFill(framed, None, (0, 0), (2,))
    return (framed[1:-1, 1:-1] != 2).view(np.uint8)


class StripSkullS3d(VoxelTransform):
    """Set everything outside ``s3_mask`` to the image's minimum. Data with a ``space`` is stripped already."""

    def __init__(self, keys: KeysCollection = "image", *, per_slice: bool = False, allow_missing_keys: bool = False):
        super().__init__(keys, allow_missing_keys)
        self.per_slice = per_slice

    def change(self, voxels: np.ndarray, affine: np.ndarray) -> np.ndarray:
        return np.where(s3_mask(voxels, affine, per_slice=self.per_slice), voxels, voxels.min())

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        return dict(data) if "space" in data else super().__call__(data)
