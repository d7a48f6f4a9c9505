"""Bringing any scanner's intensities to one scale."""

import nibabel as nib
import numpy as np

CEILING = 2.0


def head_scale(voxels: np.ndarray, affine: np.ndarray) -> tuple[float, float]:
    """The intensities of air and, roughly, of white matter, in a whole or stripped head.

    White matter is the 75th percentile of the 45 mm around the head's centre, which scalp fat does not reach.
    """
    spacing = nib.affines.voxel_sizes(affine)
    steps = np.maximum(1, np.rint(2 / spacing)).astype(int)
    sparse = voxels[:: steps[0], :: steps[1], :: steps[2]]
    air, bright = np.percentile(sparse, [1, 99])
    inside = sparse > min(sparse.mean(), air + 0.25 * (bright - air))
    if not inside.any():
        return float(voxels.min()), float(voxels.min()) + _span(voxels)
    positions = np.argwhere(inside) * steps * spacing
    distances = np.linalg.norm(positions - positions.mean(0), axis=1)
    central = sparse[inside][distances <= max(45, np.percentile(distances, 2))]
    return float(air), max(float(np.percentile(central, 75)), float(air) + 1e-6 * _span(sparse))


def _span(voxels: np.ndarray) -> float:
    """The range of intensities, or something above zero on their scale if they are constant."""
    return float(voxels.max()) - float(voxels.min()) or abs(float(voxels.max())) or 1.0


def normalise_head(voxels: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Scale a head so that air is 0 and white matter is near 1."""
    corner = voxels[0, 0, 0]
    sparse = voxels[::2, ::2, ::2]
    if np.mean(sparse == corner) > 0.3 and np.mean(sparse < corner) > 0.03:  # z-scored inside a mask, 0 outside it
        voxels = np.where(voxels == corner, voxels.min(), voxels)
    air, white = head_scale(voxels, affine)
    scaled = (voxels - np.float32(air)) / np.float32(white - air)
    return scaled.clip(0, CEILING, out=scaled)
