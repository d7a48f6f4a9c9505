"""Whether a mask and an alignment can be trusted."""

from collections.abc import Mapping
from typing import Any

import nibabel as nib
import numpy as np
import torch
from monai.transforms import MapTransform

from monai_ad.errors import Implausible
from monai_ad.transforms.alignment import correlation
from monai_ad.transforms.atlas import Atlas
from monai_ad.transforms.resample import resample

ICV_ML = (700, 2600)
MIN_FIT = 0.55
MAX_STRETCH = 1.35
#: Heads lie within this many degrees of their usual pose, which is pitched back a little. Swapped axes give 90.
MAX_TURN_DEGREES = 65
USUAL_PITCH_DEGREES = 10
#: A cavity that reaches this share of its largest section within 4 mm of its end was cut there. Whole: under 0.3.
MAX_FACE = 0.5
MIN_IN_VIEW = 0.9
#: With less of the brain than this in view, whole-brain volumes would be too small.
WHOLE_IN_VIEW = 0.99
MIN_FIT_IN_SPACE = 0.1


class CheckPlausibled(MapTransform):
    """Raise ``Implausible`` unless the scan looks like a T1 brain that fits the atlas.

    A scan with a ``space`` only has to resemble the atlas where it lies. Any scan that misses part of the brain
    loses its ``volumes``.
    """

    def __init__(self, *, atlas: Atlas) -> None:
        super().__init__("image")
        self.atlas = atlas
        self.brain = (atlas.maps[0] > 0.9).nonzero().numpy()

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        placed = data["alignment"].to_scan @ self.atlas.affine
        seen = data["grid"].contains(self.brain, placed)
        if "space" in data:
            self._check_space(data, placed, self.brain[seen])
        else:
            _check_head(data, float(seen.mean()))
        if seen.mean() >= WHOLE_IN_VIEW:
            return dict(data)
        note = f"no volumes, as the scan covers {np.floor(100 * seen.mean()):.0f}% of the brain"
        return {**data, "volumes": {}, "notes": [*data["notes"], note]}

    def _check_space(self, data: Mapping[str, Any], placed: np.ndarray, voxels: np.ndarray) -> None:
        _, gm, wm = self.atlas.maps
        image = resample(data["image"].as_tensor(), data["image"].affine.numpy(), placed, gm.shape)[0]
        where = tuple(torch.from_numpy(voxels).T)
        if correlation(image[where], (0.6 * gm + wm)[where]) < MIN_FIT_IN_SPACE:
            raise Implausible(f"does not look like a T1 brain in {data['space']} space: check the space column")


def _check_head(data: Mapping[str, Any], in_view: float) -> None:
    icv, (to_scan, fit) = data["volumes"]["icv_ml"], data["alignment"]
    left, scales, right = np.linalg.svd(to_scan[:3, :3])
    turn = left @ right @ nib.eulerangles.euler2mat(x=-np.radians(USUAL_PITCH_DEGREES))
    turned = np.trace(turn) < 1 + 2 * np.cos(np.radians(MAX_TURN_DEGREES))
    if min(nib.affines.voxel_sizes(data["grid"].affine) * data["grid"].shape) < 60:
        raise Implausible(
            "a slab, not a whole head; if it is aligned to an atlas, list it in a manifest with its space"
        )
    if not ICV_ML[0] <= icv <= ICV_ML[1]:
        raise Implausible(f"a cranial cavity of {icv:.0f} ml is not that of a whole adult T1 head")
    if fit < MIN_FIT or turned or scales[0] > MAX_STRETCH * scales[2] or np.linalg.det(to_scan) <= 0:
        raise Implausible(
            f"does not fit the atlas (r = {fit:.2f}): not a whole T1 head, or its axes are wrong (--axes)"
        )
    if in_view < MIN_IN_VIEW:
        raise Implausible(f"the scan covers only {in_view:.0%} of the brain")
    if _largest_face(data["dseg"].as_tensor()[0].numpy(), data["grid"].affine) > MAX_FACE:
        raise Implausible("the brain ends in a flat cut: part of the image is blank")


def _largest_face(dseg: np.ndarray, affine: np.ndarray) -> float:
    """The largest section of the cavity near an end that lies inside the grid, as a share of its largest of all."""
    shares = [0.0]
    for axis, step in enumerate(nib.affines.voxel_sizes(affine)):
        areas = np.count_nonzero(np.moveaxis(dseg, axis, 0)[:, ::3, ::3], axis=(1, 2))
        for side in (areas, areas[::-1]):
            if start := np.argmax(side > 0.02 * areas.max()):
                shares.append(side[start : start + 1 + int(4 / step)].max() / areas.max())
    return max(shares)
