"""The default segmentation network: a small U-Net at 2 mm, and a stage that sharpens its answer to 1 mm."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monai_ad.labels import Tissue


def _block(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv3d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs, momentum=0.02), nn.ReLU(True))


class _Level(nn.Module):
    """One step down a U-Net and back, added to its input."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        outer, inner = channels[:2]
        self.down = nn.Sequential(_block(outer, inner, 2), _block(inner, inner))
        self.deeper = _Level(channels[1:]) if len(channels) > 2 else _block(inner, inner)
        self.up = nn.ConvTranspose3d(inner, outer, 2, 2, bias=False)
        self.merge = _block(outer, outer)

    def forward(self, features: Tensor) -> Tensor:
        return self.merge(self.up(self.deeper(self.down(features))).add_(features))


def to_cells(volume: Tensor) -> Tensor:
    """(B, 1, X, Y, Z) to (B, 8, X/2, Y/2, Z/2): the eight voxels of each 2 mm cell become channels."""
    batch, _, x, y, z = volume.shape
    cells = volume.reshape(batch, x // 2, 2, y // 2, 2, z // 2, 2).permute(0, 1, 3, 5, 2, 4, 6)
    return cells.reshape(batch, x // 2, y // 2, z // 2, 8).permute(0, 4, 1, 2, 3)


class TissueNet(nn.Module):
    """Logits of the six ``Tissue`` classes for a normalised 1 mm head whose sides are multiples of 16.

    Every convolution runs on the 2 mm grid. The fine stage reads the eight 1 mm voxels of a cell as channels, beside
    the coarse probabilities, and corrects the coarse logits of each. It gives background and CSF the same correction,
    as painted heads say nothing about the cavity's edge.

    Args:
        channels: the widths of the U-Net's levels.
        fine_channels: the width of the fine stage.
    """

    #: Whether the training labels marked hippocampus and ventricles. If not, their volumes are withheld.
    knows_structures: Tensor
    #: Spreads five corrections over the six classes.
    spread: Tensor
    #: Trilinear enlargement as a transposed convolution, which a CPU runs several times as fast.
    trilinear: Tensor

    def __init__(self, *, channels: Sequence[int] = (16, 32, 64, 96), fine_channels: int = 32) -> None:
        super().__init__()
        classes, width = len(Tissue), channels[0]
        self.unet = nn.Sequential(
            _block(1, width), _block(width, width), _Level(channels), nn.Conv3d(width, classes, 1)
        )
        widths = [8 + classes, *[fine_channels] * 3]
        layers = [layer for pair in pairwise(widths) for layer in (nn.Conv3d(*pair, 3, padding=1), nn.ReLU(True))]
        self.fine = nn.Sequential(*layers)
        self.correction = nn.Conv3d(fine_channels, 8 * (classes - 1), 1, bias=False)
        nn.init.zeros_(self.correction.weight)
        spread = torch.eye(classes)[:, [tissue for tissue in Tissue if tissue not in (Tissue.BACKGROUND, Tissue.CSF)]]
        self.register_buffer("spread", torch.cat([spread, 1 - spread.sum(1, keepdim=True)], 1), persistent=False)
        taps = torch.tensor([0.25, 0.75, 0.75, 0.25])
        kernel = torch.einsum("ab,x,y,z->abxyz", torch.eye(classes), taps, taps, taps)
        self.register_buffer("trilinear", kernel, persistent=False)
        self.register_buffer("knows_structures", torch.tensor(True))

    def coarse(self, image: Tensor) -> Tensor:
        """Logits at 2 mm."""
        return self.unet(F.avg_pool3d(image, 2) - 0.5).float()

    def refine(self, image: Tensor, coarse: Tensor) -> Tensor:
        """The fine stage's own logits at 1 mm, from the image and the 2 mm logits of the same box."""
        correction = F.conv_transpose3d(self._features(image, coarse), self._weight(), stride=2)
        return F.interpolate(coarse, scale_factor=2.0, mode="trilinear") + correction

    def sharpen(self, image: Tensor, coarse: Tensor) -> Tensor:
        """The coarse logits at 1 mm, with half of the fine stage's detail but none of its mean over each cell.

        The fine stage learns mostly from painted heads. It knows where in a cell a border lies, but the coarse stage
        knows better how much of each tissue the labels of real heads put there.
        """
        features, weight = self._features(image, coarse), 0.5 * self._weight()
        mean = F.conv3d(features, weight.mean((2, 3, 4), keepdim=True).transpose(0, 1))
        detail = F.conv_transpose3d(features, weight, stride=2)
        padded = F.pad(coarse - mean, [1] * 6, mode="replicate")
        return F.conv_transpose3d(padded, self.trilinear, stride=2, padding=3).add_(detail)

    def _features(self, image: Tensor, coarse: Tensor) -> Tensor:
        return self.fine(torch.cat([4 * to_cells(image) - 2.5, 2 * coarse.softmax(1)], 1))

    def _weight(self) -> Tensor:
        """The transposed convolution from a cell's features to the corrections of its eight voxels."""
        weight = self.spread @ self.correction.weight.reshape(8, self.spread.shape[1], -1)
        return weight.permute(2, 1, 0).reshape(-1, self.spread.shape[0], 2, 2, 2)

    def forward(self, image: Tensor) -> Tensor:
        return self.sharpen(image, self.coarse(image))
