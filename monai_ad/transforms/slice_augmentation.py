"""Random flips, rotations, crops, elastic deformation and brightness for batches of 2D slices, in one resampling."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from monai.transforms import MapTransform, Randomizable
from monai.utils import convert_to_dst_type, convert_to_tensor
from torch import Tensor

#: The elastic field is drawn at this many points along each side, and is cubic between them.
CONTROL_POINTS = 8


@dataclass(kw_only=True)
class VarySlices:
    """A different random change for each item of a batch (B, C, H, W). The defaults change nothing.

    Args:
        flip: mirror half of the items along the last axis, which is left to right in our slices.
        degrees: the largest rotation.
        crop: the largest share of each side that a crop cuts off. The crop is enlarged to the full size.
        elastic: the standard deviation of the elastic displacement, as a share of the side.
        brightness: the largest relative change of the intensities.
    """

    flip: bool = False
    degrees: float = 0
    crop: float = 0
    elastic: float = 0
    brightness: float = 0

    def __call__(
        self, images: Tensor, labels: Tensor | None = None, generator: torch.Generator | None = None
    ) -> tuple[Tensor, Any]:
        """The changed images, and their ``labels`` moved with them."""
        if not any(vars(self).values()):
            return images, labels
        draws = (2 * torch.rand(6, len(images), generator=generator) - 1).to(images.device, non_blocking=True)
        grid = self._grid(images, draws, generator)
        moved = F.grid_sample(images, grid, "bilinear", "border", align_corners=False)
        if labels is not None:
            labels = F.grid_sample(labels.float(), grid, "nearest", "border", align_corners=False).to(labels.dtype)
        return moved * (1 + self.brightness * draws[5].view(-1, 1, 1, 1)), labels

    def _grid(self, images: Tensor, draws: Tensor, generator: torch.Generator | None) -> Tensor:
        count, _, height, width = images.shape
        angle, cut = (draws[0] * self.degrees).deg2rad(), self.crop * draws[1].abs()
        side = torch.where(draws[2] < 0, -1, 1) if self.flip else 1
        cos, sin = (1 - cut) * angle.cos(), (1 - cut) * angle.sin()
        rows = [side * cos, -sin * height / width, cut * draws[3], side * sin * width / height, cos, cut * draws[4]]
        across, down, shift = torch.stack(rows, 1).view(count, 2, 3, 1, 1).unbind(2)
        y, x = ((2 * torch.arange(size, device=images.device) + 1) / size - 1 for size in (height, width))
        grid = (across * x + shift) + down * y[:, None]
        if self.elastic:
            control = torch.randn(count, 2, CONTROL_POINTS, CONTROL_POINTS, generator=generator).to(
                images.device, non_blocking=True
            )
            grid += _cubic(height, images).T @ (2 * self.elastic * control) @ _cubic(width, images)
        return grid.permute(0, 2, 3, 1)


def _cubic(size: int, like: Tensor) -> Tensor:
    """The matrix that enlarges the control points of one axis to ``size``."""
    identity = torch.eye(CONTROL_POINTS, device=like.device)[None, None]
    return F.interpolate(identity, (CONTROL_POINTS, size), mode="bicubic", align_corners=True)[0, 0]


class RandVarySliced(Randomizable, MapTransform):
    """``VarySlices`` with ``limits`` for one image (C, H, W), and for its label map if ``label_key`` names one."""

    def __init__(self, key: str = "image", *, label_key: str | None = None, **limits: Any) -> None:
        MapTransform.__init__(self, [key, label_key] if label_key else [key])
        self.vary = VarySlices(**limits)

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        generator = torch.Generator().manual_seed(int(self.R.randint(2**31)))
        image, *label = (convert_to_tensor(data[key], torch.float32)[None] for key in self.keys)
        changed = self.vary(image, label[0] if label else None, generator)
        pairs = zip(self.keys, changed, (torch.float32, None), strict=False)
        return {**data, **{key: convert_to_dst_type(new[0], data[key], dtype)[0] for key, new, dtype in pairs}}
