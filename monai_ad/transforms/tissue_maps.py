"""From class probabilities to a tissue map on the scan's own grid, and its volumes."""

from collections.abc import Mapping
from typing import Any

import nibabel as nib
import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import MapTransform
from torch import Tensor

from monai_ad.labels import DSEG, INPUTS, Tissue
from monai_ad.transforms.load import Grid
from monai_ad.transforms.resample import covering_box, resample, shifted


class TissueMapd(MapTransform):
    """Turn the probabilities under ``pred`` into ``dseg``, a map of BIDS tissue codes on the scan's ``grid``.

    It adds ``volumes`` in ml, counted on that map. The ``alignment`` tells left from right.
    """

    def __init__(self) -> None:
        super().__init__("pred")

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        probability, grid = data["pred"], data["grid"]
        turn = nib.io_orientation(grid.affine)
        upright = Grid(grid.affine @ nib.orientations.inv_ornt_aff(turn, grid.shape), _turned(grid.shape, turn))
        start, stop = covering_box(probability.affine.numpy(), probability.shape[1:], upright.affine)
        start = start.clip(0, np.subtract(upright.shape, 1))
        stop = stop.clip(start + 1, upright.shape)
        box = shifted(upright.affine, start)
        classes = most_likely(resample(probability.as_tensor()[1:], probability.affine.numpy(), box, stop - start))
        dseg = np.zeros(grid.shape, np.uint8, order="F")
        nib.apply_orientation(dseg, turn)[*map(slice, start, stop)] = np.array(DSEG, np.uint8)[classes]
        volumes = _volumes(classes, box, data["alignment"].to_scan, structures=probability.meta["knows_structures"])
        meta = {"original_affine": grid.affine, "spatial_shape": grid.shape}
        return {
            **data,
            "dseg": MetaTensor(dseg[None], affine=torch.from_numpy(grid.affine), meta=meta),
            "volumes": volumes,
        }


class KeepTissued(MapTransform):
    """Blank ``image`` wherever the codes under ``tissue`` are not those of ``input``: gm, wm, csf or whole."""

    def __init__(self, key: str = "image", *, input: str) -> None:
        super().__init__(key)
        self.code = INPUTS[input]

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        kept = {key: data[key] * (data["tissue"] == int(self.code)) for key in self.keys if self.code}
        return {**data, **kept}


def _turned(shape: tuple[int, ...], turn: np.ndarray) -> tuple[int, ...]:
    return tuple(shape[axis] for axis in turn[:, 0].argsort())


def most_likely(foreground: Tensor) -> np.ndarray:
    """The class of each voxel, from the probabilities of all classes but the background.

    The cavity is decided first, then the tissue, then the structure, so that close relatives do not split their vote.
    """
    gm, wm, csf, hippocampus, ventricle = foreground
    grey, fluid = gm + hippocampus, csf + ventricle
    grey_class = (hippocampus > gm).byte() * (Tissue.HIPPOCAMPUS - Tissue.GM) + Tissue.GM
    fluid_class = (ventricle > csf).byte() * (Tissue.VENTRICLE - Tissue.CSF) + Tissue.CSF
    classes = torch.where(grey >= fluid, grey_class, fluid_class).masked_fill_(
        wm > torch.maximum(grey, fluid), Tissue.WM
    )
    return classes.mul_(grey.add_(fluid).add_(wm) > 0.5).cpu().numpy()


def _volumes(classes: np.ndarray, affine: np.ndarray, to_scan: np.ndarray, *, structures: bool) -> dict[str, float]:
    count = {tissue: np.count_nonzero(classes == int(tissue)) for tissue in Tissue}
    voxels = {
        "gm_ml": count[Tissue.GM] + count[Tissue.HIPPOCAMPUS],
        "wm_ml": count[Tissue.WM],
        "csf_ml": count[Tissue.CSF] + count[Tissue.VENTRICLE],
        "icv_ml": classes.size - count[Tissue.BACKGROUND],
    }
    if structures:
        hippocampus = np.transpose(np.unravel_index(np.flatnonzero(classes == int(Tissue.HIPPOCAMPUS)), classes.shape))
        left = np.count_nonzero(nib.affines.apply_affine(np.linalg.pinv(to_scan) @ affine, hippocampus)[:, 0] < 0)
        voxels["left_hippocampus_ml"], voxels["right_hippocampus_ml"] = left, len(hippocampus) - left
        voxels["ventricles_ml"] = count[Tissue.VENTRICLE]
    voxel_ml = abs(np.linalg.det(affine[:3, :3])) / 1000
    return {name: round(float(number * voxel_ml), 3) for name, number in voxels.items()}
