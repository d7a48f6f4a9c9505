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
    white = np.percentile(central, 75)
    return float(air), float(white) if white > air else float(air) + _span(voxels)


def _span(voxels: np.ndarray) -> float:
    """The range of intensities, or something above zero on their scale if they are constant."""
    return float(voxels.max()) - float(voxels.min()) or abs(float(voxels.max())) or 1.0


def normalise_head(voxels: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Scale a head so that air is 0 and white matter is near 1."""
    corner = voxels[0, 0, 0]
    sparse = voxels[::2, ::2, ::2]
    if np.mean(sparse == corner) > 0.3 and np.mean(sparse < corner) > 0.03:  # z-scored inside a mask, 0 outside it
        voxels = np.where(voxels == corner, voxels.min(), voxels)
    elif (floor := _air_above_padding(sparse[::2, ::2, ::2])) is not None:
        voxels = np.maximum(voxels, floor)
    air, white = head_scale(voxels, affine)
    scaled = (voxels - np.float32(air)) / np.float32(white - air)
    return scaled.clip(0, CEILING, out=scaled)


def _air_above_padding(sample: np.ndarray) -> float | None:
    """The level of air, if the volume is padded with a value far below it. A stripped brain has no such air."""
    padding = sample.min()
    rest = sample[sample > padding]
    if not 0 < rest.size < 0.995 * sample.size:
        return None
    air, bright = np.percentile(rest, [5, 99])
    near = 0.1 * (bright - air)
    return float(air) if air - padding > near and np.mean(rest <= air + near) > 0.35 else None
