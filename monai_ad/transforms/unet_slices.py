"""The 2D U-Net's input: standardised slices of a conformed head, for training and inference alike."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
import torch
from monai.data import MetaTensor
from monai.engines import PrepareBatch
from monai.transforms import MapTransform
from scipy import ndimage
from torch import Tensor

from monai_ad.errors import InputError
from monai_ad.labels import DSEG
from monai_ad.transforms.contrast import enhance
from monai_ad.transforms.patches import labels_on_grid
from monai_ad.transforms.resample import resample
from monai_ad.transforms.slice_augmentation import VarySlices

FIELD_MM = 256
SLAB_MM = 60


class Stack(NamedTuple):
    """Slices (N, size, size), with the affine of that grid and the scan's own slice thickness in mm."""

    slices: Tensor
    affine: np.ndarray
    thickness: float


def cut_stack(head: MetaTensor, *, size: int, clahe: float) -> Stack:
    """The slices of ``head`` that are not blank, each enhanced and then standardised to mean 0 and variance 1.

    They are axial, except that a slab is cut in its own plane.
    """
    voxels, affine = head.as_tensor().reshape(1, *head.shape[-3:]).cpu(), head.affine.reshape(4, 4).cpu().numpy()
    original = np.asarray(head.meta["original_affine"]).reshape(4, 4)
    order = nib.io_orientation(original)[:, 0].argsort()
    spacing = nib.affines.voxel_sizes(original)[order]
    extents = spacing * np.ravel(head.meta["spatial_shape"])[order]
    cut = int(extents.argmin()) if extents.min() < SLAB_MM else 2
    columns, rows = (axis for axis in range(3) if axis != cut)
    box = ndimage.find_objects((voxels[0] > 0).numpy(), 1)[0] or [slice(0, 1)] * 3
    step, grid = FIELD_MM / size, np.diag([0.0, 0, 0, 1])
    grid[cut, 0], grid[rows, 1], grid[columns, 2] = 1, step, step
    grid[:3, 3] = [(part.start + part.stop) // 2 - (FIELD_MM + 1 - step) / 2 for part in box]
    grid[cut, 3] = box[cut].start
    slices = resample(voxels, np.eye(4), grid, (box[cut].stop - box[cut].start, size, size))[0]
    slices = torch.from_numpy(enhance(slices.contiguous().numpy(), clahe))
    spread, mean = torch.std_mean(slices, (1, 2), keepdim=True)
    return Stack((slices - mean) / spread.clamp_min(1e-3), affine @ grid, float(spacing[cut]))


class LoadLabelledSlicesd(MapTransform):
    """Read ``image`` through ``chain`` into U-Net slices, and ``label`` into their ``dseg`` codes.

    A scan with thick slices gives one slice for each of its own.
    """

    def __init__(self, *, chain: Callable, size: int, clahe: float, axes: str | None = None) -> None:
        super().__init__(("image", "label"))
        self.chain, self.size, self.clahe, self.axes = chain, size, clahe, axes

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Tensor]:
        loaded = self.chain(data)
        grid, stack = loaded["grid"], cut_stack(loaded["image"], size=self.size, clahe=self.clahe)
        codes = np.array(DSEG, np.uint8)[labels_on_grid(data["label"], grid.shape, grid.affine, axes=self.axes)]
        matrix = np.linalg.solve(grid.affine, stack.affine)
        label = ndimage.affine_transform(
            codes + 1, matrix, output_shape=stack.slices.shape, order=0, mode="grid-constant"
        )
        step = max(1, round(stack.thickness))
        kept = np.flatnonzero(label.any((1, 2)))[step // 2 :: step]
        if not len(kept):
            raise InputError(f"{data['image']}: stripping left no brain")
        return {"image": stack.slices[kept].half(), "label": torch.from_numpy(label[kept].clip(1) - 1)}


class LabelledSliceBatch(PrepareBatch):
    """Stack the chosen ``slice`` of each head in a list, and vary the batch on the training device."""

    def __init__(self, *, vary: VarySlices) -> None:
        self.vary = vary

    def __call__(self, batchdata: Any, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
        image, label = (
            torch.stack([head[key][head["slice"]] for head in batchdata])[:, None].to(device, non_blocking=True)
            for key in ("image", "label")
        )
        return self.vary(image.float(), label)
