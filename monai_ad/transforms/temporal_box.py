"""The classifier's input: coronal slices through both hippocampi, in T88 space."""

from collections.abc import Mapping
from typing import Any

import nibabel as nib
import numpy as np
import torch
from monai.data import MetaTensor
from monai.engines import PrepareBatch
from monai.transforms import MapTransform
from torch import Tensor

from monai_ad.errors import Implausible
from monai_ad.labels import Tissue
from monai_ad.transforms import corruption as random
from monai_ad.transforms.atlas import T88_TO_ICBM152
from monai_ad.transforms.intensity import CEILING
from monai_ad.transforms.resample import resample, sample, values_at

#: Voxels of the box to millimetres of T88, whose midline is at x = 1.5. The slices lie at y = -33 to -24.
BOX_AFFINE = nib.affines.from_matvec(np.eye(3), [-46, -33, -42])
BOX_SHAPE = (96, 10, 64)


class CutTemporalBoxd(MapTransform):
    """Replace ``image`` with the stripped, aligned box of the conformed ``head``, and add its ``tissue`` codes."""

    def __init__(self) -> None:
        super().__init__("image")

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        head, affine = data["head"], data["alignment"].to_scan @ T88_TO_ICBM152 @ BOX_AFFINE
        voxels = np.moveaxis(np.indices(BOX_SHAPE), 0, -1)
        if data["grid"].contains(voxels, affine).mean() < 0.8:
            raise Implausible("the scan does not cover the hippocampi (y = -33 to -24 mm in T88)")
        box = resample(head.as_tensor(), head.affine.numpy(), affine, BOX_SHAPE)
        if "space" not in data:
            cavity = 1 - data["pred"].as_tensor()[Tissue.BACKGROUND, None]
            box = box * resample(cavity, data["pred"].affine.numpy(), affine, BOX_SHAPE).cpu()
        tissue = {"tissue": values_at(data["dseg"], voxels, affine, "nearest")[None].byte()} if "dseg" in data else {}
        return {**data, **tissue, "image": MetaTensor(box.contiguous(), affine=torch.from_numpy(affine))}


def vary_boxes(boxes: Tensor) -> Tensor:
    """What another scanner and another alignment might have made of ``boxes`` (B, 1, X, Y, Z)."""
    centre = (torch.tensor(BOX_SHAPE) - 1) / 2
    offsets = torch.stack(torch.meshgrid(*map(torch.arange, BOX_SHAPE), indexing="ij"), -1) - centre
    moved = []
    for box in boxes:
        linear = random.random_linear(degrees=(2, 3, 1), zoom=0.03, stretch=0.03)
        points = offsets @ linear.T + centre + random.uniform(-1.5, 1.5, 3)
        moved.append(sample(box, points.to(box.device), padding="border"))
    boxes = torch.stack(moved)
    fluid = random.per_item(boxes, 0, 0.25, prob=0.4)  # other sequences draw CSF brighter
    boxes = random.lose_resolution(fluid * (boxes > 0) + (1 - fluid) * boxes, prob=0.4, max_sigma=1.3)
    boxes = random.vary_intensity(boxes, gamma=0.25, bias=0.1, gain=0.15)
    return random.add_noise(boxes, max_std=0.15).clamp_max(CEILING)


class BoxBatch(PrepareBatch):
    """Move a batch of boxes and their classes to the training device, and vary the boxes there."""

    def __call__(self, batchdata: Any, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
        return vary_boxes(batchdata["image"].to(device)), batchdata["target"].to(device)
