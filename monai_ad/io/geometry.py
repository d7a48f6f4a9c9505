"""Checks and corrections of a voxel grid, made from the header alone."""

import math
from collections.abc import Sequence

import nibabel as nib
import numpy as np

from monai_ad.errors import InputError

MAX_VOXELS = 400_000_000  # three times a 0.5 mm head
MAX_EXTENT_MM = 520
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def check_grid(shape: Sequence[int], affine: np.ndarray) -> tuple[int, ...]:
    """The three spatial sizes of a grid that could hold a head. Any other grid is an error."""
    sizes = tuple(int(size) for size in shape)
    described = " x ".join(map(str, sizes))
    if len(sizes) < 3 or min(sizes[:3]) < 2:
        raise InputError(f"a 2D image ({described}), not a volume")
    if math.prod(sizes[3:]) != 1:
        raise InputError(f"a 4D series ({described}): give one 3D volume")
    if math.prod(sizes) > MAX_VOXELS:
        raise InputError(f"{described} voxels is over the limit of {MAX_VOXELS:,}")
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InputError("the header's voxel sizes or orientation are not valid")
    extent = (nib.affines.voxel_sizes(affine) * sizes[:3]).max()
    if extent > MAX_EXTENT_MM:
        raise InputError(f"a field of view of {extent:.0f} mm is over the limit of {MAX_EXTENT_MM} mm")
    return sizes[:3]


def check_axes(axes: str | None) -> str | None:
    """``axes`` in capitals, if it holds one letter each of L/R, P/A and I/S."""
    if axes is None:
        return None
    letters = str(axes).upper()
    if sorted("LRPAIS".find(letter) // 2 for letter in letters) != [0, 1, 2]:
        raise InputError(f"axes {axes!r} must hold one letter each of L/R, P/A and I/S, as in ASL")
    return letters


def with_axes(affine: np.ndarray, axes: str) -> np.ndarray:
    """``affine`` with its voxel sizes kept and its axes pointing towards ``axes``."""
    codes = tuple(check_axes(axes) or "")
    if nib.aff2axcodes(affine) == codes:
        return affine
    result = np.diag([0.0, 0.0, 0.0, 1.0])
    for column, (row, sign) in enumerate(nib.orientations.axcodes2ornt(codes)):
        result[int(row), column] = sign * nib.affines.voxel_sizes(affine)[column]
    return result
