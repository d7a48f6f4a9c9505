"""Moving volumes between voxel grids. Filters along one axis are matrix products, which are fast on every device."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from monai.data import MetaTensor
from numpy.typing import ArrayLike
from torch import Tensor


def along(volume: Tensor, matrix: Tensor, axis: int) -> Tensor:
    """Apply ``matrix`` (new size x old size, or one such per leading item) to a spatial ``axis`` of ``volume``."""
    shape = list(volume.shape)
    size, shape[axis] = shape[axis], matrix.shape[-2]
    items = len(matrix) if matrix.ndim == 3 else 1
    matrix = matrix.to(volume, non_blocking=True).reshape(items, *matrix.shape[-2:])
    if axis % volume.ndim == volume.ndim - 1:
        return (volume.reshape(items, -1, size) @ matrix.mT).reshape(shape)
    trailing = int(np.prod(shape[axis % volume.ndim + 1 :]))
    return (matrix[:, None] @ volume.reshape(items, -1, size, trailing)).reshape(shape)


def interpolation_matrix(centres: Tensor, size: int, width: float = 1.0) -> Tensor:
    """Weights that average ``size`` voxels over boxes at ``centres``. A width of 1 is linear interpolation."""
    offsets = (centres[:, None] - torch.arange(size)).abs()
    weights = ((width + 1) / 2 - offsets).clamp(0, 1)
    weights = weights * (weights > 1e-3) * ((centres - (size - 1) / 2).abs() <= size / 2)[:, None]
    return (weights / weights.sum(1, keepdim=True).clamp_min(1e-6)).float()


def resample(volume: Tensor, source: np.ndarray, target: np.ndarray, shape: Sequence[int]) -> Tensor:
    """Resample ``volume`` (C, X, Y, Z) from the affine ``source`` onto the grid ``target``, ``shape``.

    Larger voxels get the mean of the smaller ones that they cover, and voxels outside the source get 0.
    """
    matrix = np.linalg.solve(source, target)
    linear = matrix[:3, :3]
    order = np.abs(linear).argmax(0)
    if sorted(order) != [0, 1, 2] or np.count_nonzero(np.abs(linear) > 1e-4) > 3:
        return _resample_oblique(volume, matrix, shape)
    volume = volume.permute(0, *(order + 1))
    steps = linear[order, range(3)]
    for axis in np.argsort(-np.abs(steps), kind="stable"):  # shrink first
        centres = torch.arange(shape[axis], dtype=torch.float64) * steps[axis] + matrix[order[axis], 3]
        volume = _resample_axis(volume, int(axis) + 1, centres, max(1.0, abs(steps[axis])))
    return volume


def _resample_axis(volume: Tensor, axis: int, centres: Tensor, width: float) -> Tensor:
    weights = interpolation_matrix(centres, volume.shape[axis], width)
    used = weights.any(0).nonzero()[:, 0].tolist() or [0]
    volume, weights = volume.narrow(axis, used[0], used[-1] + 1 - used[0]), weights[:, used[0] : used[-1] + 1]
    return volume if torch.equal(weights, torch.eye(len(centres))) else along(volume, weights, axis)


def _resample_oblique(volume: Tensor, matrix: np.ndarray, shape: Sequence[int]) -> Tensor:
    for axis, step in enumerate(np.linalg.norm(matrix[:3, :3], axis=1)):
        if step > 1.2:
            size = volume.shape[axis + 1]
            volume = along(volume, interpolation_matrix(torch.arange(size), size, step), axis + 1)
    x, y, z = (torch.arange(size, device=volume.device)[:, None] for size in shape)
    columns = torch.as_tensor(matrix[:3].T).to(volume)
    return sample(volume, (x * columns[0])[:, None, None] + (y * columns[1])[:, None] + (z * columns[2] + columns[3]))


def sample(volume: Tensor, points: Tensor, *, mode: str = "bilinear", padding: str = "zeros") -> Tensor:
    """Values of ``volume`` (C, X, Y, Z) at ``points`` (..., 3), which are voxel indices."""
    size = torch.tensor(volume.shape[1:]).to(points, non_blocking=True)
    grid = torch.addcmul(1 / size - 1, points, 2 / size)
    parts = math.gcd(points.numel() // 3, 16)  # a CPU shares only a batch's items between its cores
    volumes = volume.permute(0, 3, 2, 1).expand(parts, -1, -1, -1, -1)
    values = F.grid_sample(volumes, grid.reshape(parts, 1, 1, -1, 3), mode, padding, align_corners=False)
    return values.transpose(0, 1).reshape(len(volume), *points.shape[:-1])


def values_at(image: MetaTensor, points: np.ndarray, to_scan: np.ndarray, mode: str) -> Tensor:
    """The first channel of ``image`` at ``points``, which ``to_scan`` takes to the image's millimetres."""
    matrix = np.linalg.solve(image.affine.numpy(), to_scan)
    voxels = torch.from_numpy(points @ matrix[:3, :3].T + matrix[:3, 3]).float()
    return sample(image.as_tensor().float(), voxels, mode=mode)[0]


def shifted(affine: np.ndarray, start: ArrayLike, scale: float = 1.0) -> np.ndarray:
    """The affine of a grid with voxels ``scale`` times as large, whose first corner is that of voxel ``start``."""
    move = np.diag([scale, scale, scale, 1.0])
    move[:3, 3] = np.asarray(start) + (scale - 1) / 2
    return affine @ move


def covering_box(source: np.ndarray, shape: Iterable[int], target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start and stop, in voxels of ``target``, of the box that covers the grid ``source``, ``shape``."""
    corners = np.array(np.meshgrid(*[(-0.5, size - 0.5) for size in shape], 1)).reshape(4, -1)
    edges = (np.linalg.solve(target, source) @ corners)[:3] + 0.5
    return np.floor(edges.min(1) + 1e-3).astype(int), np.ceil(edges.max(1) - 1e-3).astype(int)
