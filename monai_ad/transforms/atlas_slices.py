"""The papers' classifiers' input: whole 2D slices at fixed places in T88 space."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.engines import PrepareBatch
from monai.transforms import MapTransform

from monai_ad.errors import Implausible, InputError
from monai_ad.transforms.atlas import T88_TO_ICBM152
from monai_ad.transforms.contrast import enhance
from monai_ad.transforms.resample import values_at
from monai_ad.transforms.s3 import StripSkullS3d
from monai_ad.transforms.slice_augmentation import VarySlices

FIELD_MM = 200
#: The middle of the brain, and the half axes of an ellipsoid within it.
_CENTRE, _CORE_MM = np.array([1.5, -18, 10]), np.array([50, 65, 45])
#: For each plane: the axis that it cuts, and those along its rows and columns.
PLANES = {"sagittal": (0, 2, 1), "coronal": (1, 2, 0), "axial": (2, 1, 0)}
MIN_IN_VIEW = 0.5

#: The positions of each plane's slices, in mm.
Slices = Mapping[str, Sequence[float]]


def listed(slices: Slices) -> list[tuple[str, float]]:
    """The plane and position of each slice, in the order of the network's channels."""
    try:
        pairs = [(plane, float(position)) for plane in PLANES for position in slices.get(plane, ())]
    except (AttributeError, TypeError, ValueError):
        pairs = []
    if not pairs or set(slices) - set(PLANES):
        raise InputError(f"slices must give a list of positions in mm for some of {', '.join(PLANES)}, not {slices}")
    return pairs


class CutSlicesd(MapTransform):
    """Replace ``image`` with stripped slices (slices, size, size) of the conformed ``head``, each scaled to 0 to 1.

    It adds the ``tissue`` codes of their pixels, and which slices the scan has ``covered``.

    Args:
        slices: where to cut.
        size: the pixels along a slice's side of 200 mm.
        strip: ``s3``, or ``network`` to keep what the tissue map holds.
        clahe: the clip limit of CLAHE, or 0 for linear stretching alone.
        need_all: raise ``Implausible`` for a scan that misses a slice.
    """

    def __init__(self, *, slices: Slices, size: int, strip: str, clahe: float, need_all: bool = True) -> None:
        super().__init__("image")
        self.slices, self.strip, self.clahe, self.need_all = listed(slices), strip, clahe, need_all
        side = (np.arange(size) - (size - 1) / 2) * FIELD_MM / size
        self.points = np.tile(_CENTRE, (len(self.slices), size, size, 1))
        for points, (plane, position) in zip(self.points, self.slices, strict=True):
            cut, rows, columns = PLANES[plane]
            points[..., cut] = position
            points[..., rows] -= side[:, None]
            points[..., columns] += side
        self.core = (((self.points - _CENTRE) / _CORE_MM) ** 2).sum(-1) < 1

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        to_scan = data["alignment"].to_scan @ T88_TO_ICBM152
        in_view = data["grid"].contains(self.points, to_scan)
        covered = (in_view & self.core).sum((1, 2)) >= MIN_IN_VIEW * self.core.sum((1, 2))
        covered &= in_view.any((1, 2))
        if not (covered.all() if self.need_all else covered.any()):
            plane, position = self.slices[int(covered.argmin())]
            raise Implausible(f"the scan does not cover the {plane} slice at {position:g} mm in T88")
        tissue = values_at(data["dseg"], self.points, to_scan, "nearest").byte()
        head = StripSkullS3d("head")(data)["head"] if self.strip == "s3" else data["head"]
        kept = in_view if self.strip == "s3" or "space" in data else (tissue > 0).numpy()
        image = enhance(values_at(head, self.points, to_scan, "bilinear").numpy() * kept, self.clahe)
        return {**data, "image": MetaTensor(image), "tissue": tissue, "covered": torch.from_numpy(covered)}


class SliceBatch(PrepareBatch):
    """Draw ``per_scan`` slices from each scan of a batch, and vary them on the training device."""

    def __init__(self, *, vary: VarySlices, per_scan: int = 1) -> None:
        self.vary, self.per_scan = vary, per_scan
        #: The slices that may be drawn.
        self.used: Any = slice(None)

    def __call__(self, batchdata: Any, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
        stacks = batchdata["image"][:, self.used]
        scans = torch.arange(len(stacks))[:, None]
        drawn = torch.rand(stacks.shape[:2]).argsort(1)[:, : self.per_scan]
        if drawn.numel() == 1:  # batch norm needs two
            drawn = drawn.expand(1, 2)
        images, _ = self.vary(stacks[scans, drawn].flatten(0, 1)[:, None].to(device, non_blocking=True).float())
        return images, batchdata["target"].repeat_interleave(drawn.shape[1]).to(device, non_blocking=True)
