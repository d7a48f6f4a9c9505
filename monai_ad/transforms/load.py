"""The scan gate as a MONAI transform."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import MapTransform

from monai_ad.io.geometry import check_axes
from monai_ad.io.scans import name_of, read_scan
from monai_ad.transforms.resample import resample


class Grid(NamedTuple):
    """A voxel grid."""

    affine: np.ndarray
    shape: tuple[int, ...]

    def contains(self, voxels: np.ndarray, affine: np.ndarray) -> np.ndarray:
        """Which ``voxels`` (..., 3) of another grid, which has ``affine``, lie within this one."""
        points = nib.affines.apply_affine(np.linalg.solve(self.affine, affine), voxels)
        return np.asarray(((points >= -0.5) & (points <= np.subtract(self.shape, 0.5))).all(-1))


class LoadScand(MapTransform):
    """Replace the path under ``image`` with its voxels (1, X, Y, Z).

    It adds the scan's ``grid``, and ``notes`` on whatever was mended. A path under ``mask`` strips the scan.

    Args:
        axes: where the voxel axes truly point, such as ``"ASL"``, for files whose headers are wrong.
    """

    def __init__(self, *, axes: str | None = None) -> None:
        super().__init__("image")
        self.axes = check_axes(axes)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        source = data.get("files", data["image"])
        scan = read_scan(source, axes=self.axes)
        grid = Grid(scan.affine, scan.voxels.shape)
        voxels = torch.from_numpy(scan.voxels)[None]
        if "mask" in data:
            mask = read_scan(data["mask"], axes=self.axes)
            inside = resample(torch.from_numpy(mask.voxels > 0).float()[None], mask.affine, *grid) > 0.5
            voxels = torch.where(inside, voxels, voxels.min())
        meta = {"filename_or_obj": name_of(source), "original_affine": scan.affine, "spatial_shape": grid.shape}
        image = MetaTensor(voxels, affine=torch.from_numpy(scan.affine), meta=meta)
        return {**data, "image": image, "grid": grid, "notes": scan.notes}
