"""Bringing a head onto the grid and scale that the tissue network expects."""

from collections.abc import Mapping
from typing import Any

import nibabel as nib
import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import MapTransform

from monai_ad.transforms.intensity import normalise_head
from monai_ad.transforms.resample import covering_box, resample, shifted

MULTIPLE = 16
#: Voxel axes this close to the world's are kept, which spares the scan an interpolation.
MAX_TILT_DEGREES = 20
#: A slab is mirrored out to this thickness, so that the network does not take its faces for the edge of the brain.
MIN_EXTENT_MM = 32


class ConformHeadd(MapTransform):
    """Normalise ``image``, crop it to the head and resample it to 1 mm RAS with sides that are multiples of 16.

    The result is also kept under ``head``, for pictures.
    """

    def __init__(self) -> None:
        super().__init__("image")

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image = data["image"]
        voxels, affine = _canonical(image.as_tensor()[0].numpy(), image.affine.numpy())
        voxels, affine = _thickened(normalise_head(voxels, affine), affine)
        target, shape = _working_grid(*_head_box(voxels, affine))
        head = resample(torch.from_numpy(voxels)[None], affine, target, shape)
        head = MetaTensor(head.contiguous(), meta={**image.meta, "affine": torch.from_numpy(target)})
        return {**data, "image": head, "head": head}


def _canonical(voxels: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same voxels in RAS order, so that nothing later depends on how the file stored them."""
    turn = nib.io_orientation(affine)
    return nib.apply_orientation(voxels, turn), affine @ nib.orientations.inv_ornt_aff(turn, voxels.shape)


def _thickened(voxels: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lacking = MIN_EXTENT_MM / nib.affines.voxel_sizes(affine) - voxels.shape
    pads = np.ceil(lacking / 2).clip(0, MIN_EXTENT_MM).astype(int)
    if not pads.any():
        return voxels, affine
    return np.pad(voxels, [(pad, pad) for pad in pads], mode="symmetric"), shifted(affine, -pads)


def _head_box(voxels: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The grid of the planes that hold more than specks of signal, with a margin of 4 mm."""
    spacing = nib.affines.voxel_sizes(affine)
    signal = voxels > 0.4
    starts, stops = [], []
    for axis, step in enumerate(spacing):
        counts = np.count_nonzero(signal, axis=tuple({0, 1, 2} - {axis}))
        planes = np.flatnonzero(counts >= 0.005 * counts.max())
        starts.append(max(0, planes[0] - round(4 / step)))
        stops.append(min(len(counts), planes[-1] + 1 + round(4 / step)))
    return shifted(affine, starts), np.subtract(stops, starts)


def _working_grid(box: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """A 1 mm grid around ``box``. Its 2 mm cells are the voxels of a 2 mm scan, and its voxels those of a 1 mm scan."""
    spacing = nib.affines.voxel_sizes(box)
    axes = box[:3, :3] / spacing
    if np.diag(axes).min() < np.cos(np.radians(MAX_TILT_DEGREES)) or not np.allclose(
        axes.T @ axes, np.eye(3), atol=0.01
    ):
        axes = np.eye(3)
    else:
        axes = axes * np.where(np.abs(spacing - spacing.round()) < 0.01, spacing / spacing.round().clip(1), 1)
    grid = nib.affines.from_matvec(axes, nib.affines.apply_affine(box, [-0.5] * 3) + axes.sum(1) / 2)
    start, stop = covering_box(box, shape, grid)
    size = -(-(stop - start) // MULTIPLE) * MULTIPLE
    return shifted(grid, start - (size - (stop - start)) // 4 * 2), size.tolist()
