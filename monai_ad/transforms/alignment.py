"""Affine alignment of tissue maps to the atlas, by Gauss-Newton steps."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
import torch
from monai.transforms import MapTransform
from torch import Tensor

from monai_ad.transforms.atlas import SPACING_MM, TO_ICBM152, Atlas
from monai_ad.transforms.corruption import blur
from monai_ad.transforms.load import Grid
from monai_ad.transforms.resample import resample, sample, shifted

#: The cavity leads, because it does not shrink with age or disease.
_WEIGHTS = torch.tensor([1.0, 0.5, 0.5])[:, None]
_START_PITCHES = (-30, 0, 30)


class Alignment(NamedTuple):
    """``to_scan`` takes atlas millimetres to the scan's. ``fit`` is the correlation of the two white matter maps."""

    to_scan: np.ndarray
    fit: float | None


def align(probability: Tensor, affine: np.ndarray, atlas: Atlas, view: Grid) -> Alignment:
    """Align the 1 mm class probabilities (6, X, Y, Z) of a brain to ``atlas``.

    The atlas is cut to the scan's field of ``view``, so that a brain which the scan cuts off is not squeezed to fit.
    """
    grid = shifted(affine, [-3 * SPACING_MM] * 3, SPACING_MM)
    shape = [size // SPACING_MM + 7 for size in probability.shape[1:]]
    _, gm, wm, csf, hippocampus, ventricle = resample(probability, affine, grid, shape).cpu()
    seen = torch.from_numpy(view.contains(np.moveaxis(np.indices(shape), 0, -1), grid)).float()
    maps = torch.stack([gm + wm + csf + hippocampus + ventricle, gm + hippocampus, wm, seen])
    (centre, volume), (atlas_centre, atlas_volume) = _moments(maps[0], grid), _moments(atlas.maps[0], atlas.affine)
    starts = []
    for pitch in np.radians(_START_PITCHES):
        linear = nib.eulerangles.euler2mat(x=pitch) * (volume / atlas_volume) ** (1 / 3)
        starts.append(nib.affines.from_matvec(linear, centre - linear @ atlas_centre))
    rough = _Level(maps, grid, atlas, sigma=1.5, stride=3)
    best = min((rough.solve(start, steps=15) for start in starts), key=rough.cost)
    fine = _Level(maps, grid, atlas, sigma=0.7, stride=2)
    to_scan = fine.solve(best, steps=15)
    warped = fine.warp(to_scan)
    inside = fine.target[0] * warped[3] > 0.9
    return Alignment(to_scan, correlation(warped[2, inside], fine.target[2, inside]))


def correlation(first: Tensor, second: Tensor) -> float:
    """Pearson's r, or 0 where it is not defined."""
    return float(torch.cosine_similarity(first - first.mean(), second - second.mean(), dim=0).nan_to_num())


def _moments(fraction: Tensor, affine: np.ndarray) -> tuple[np.ndarray, float]:
    weights = fraction.flatten().numpy() + 1e-6
    centre = np.indices(fraction.shape).reshape(3, -1) @ weights / weights.sum()
    return nib.affines.apply_affine(affine, centre), float(weights.sum())


class _Level:
    """The least-squares problem at one smoothness. The Jacobian is the atlas's, so it is computed once."""

    def __init__(self, maps: Tensor, affine: np.ndarray, atlas: Atlas, *, sigma: float, stride: int) -> None:
        self.maps, self.to_voxels = blur(maps[None], sigma)[0], np.linalg.inv(affine)
        smooth = blur(atlas.maps[None], sigma)[0]
        voxels = (smooth[0, ::stride, ::stride, ::stride] > 0.01).nonzero() * stride
        self.points = torch.cat([voxels, torch.ones(len(voxels), 1)], 1) @ torch.from_numpy(atlas.affine.T).float()
        self.target = smooth[:, *voxels.T]
        slopes = torch.stack(torch.gradient(smooth, spacing=SPACING_MM, dim=(1, 2, 3)), -1)[:, *voxels.T]
        jacobian = (_WEIGHTS[..., None, None] * slopes[..., None] * self.points[:, None]).reshape(-1, 12).double()
        self.solver = torch.linalg.solve(jacobian.T @ jacobian, jacobian.T)

    def warp(self, to_scan: np.ndarray) -> Tensor:
        """The cavity, GM, WM and field of view of the scan, at the atlas's points."""
        points = self.points @ torch.from_numpy((self.to_voxels @ to_scan)[:3].T).float()
        return sample(self.maps, points, padding="border")

    def residual(self, to_scan: np.ndarray) -> Tensor:
        warped = self.warp(to_scan)
        return (_WEIGHTS * (warped[:3] - self.target * warped[3])).flatten().double()

    def cost(self, to_scan: np.ndarray) -> float:
        return float(self.residual(to_scan).square().mean())

    def solve(self, to_scan: np.ndarray, *, steps: int) -> np.ndarray:
        for _ in range(steps):
            change = np.eye(4)
            change[:3] -= (self.solver @ self.residual(to_scan)).reshape(3, 4).numpy()
            to_scan = to_scan @ change
        return to_scan


class AlignToAtlasd(MapTransform):
    """Add the ``alignment`` of the probabilities under ``pred``. A scan with a ``space`` is aligned already."""

    def __init__(self, *, atlas: Atlas) -> None:
        super().__init__("pred")
        self.atlas = atlas

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        if "space" in data:
            return {**data, "alignment": Alignment(np.linalg.inv(TO_ICBM152[data["space"]]), None)}
        return {
            **data,
            "alignment": align(data["pred"].as_tensor(), data["pred"].affine.numpy(), self.atlas, data["grid"]),
        }
