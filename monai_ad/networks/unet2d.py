"""The standard 2D U-Net of Ronneberger et al. (2015), with padding and batch norm, and its loss."""

import torch
from monai.networks.nets import BasicUNet
from torch import Tensor, nn

from monai_ad.labels import Partial

CLASSES = 4


def unet2d(width: int = 64) -> nn.Module:
    """Logits of background, GM, WM and CSF for slices (B, 1, H, W). ``width`` doubles on each of four steps down."""
    features = [width * factor for factor in (1, 2, 4, 8, 16, 1)]
    return BasicUNet(2, 1, CLASSES, features, act=("relu", {"inplace": True}), norm="batch", bias=False)


class DiceCrossEntropy(nn.Module):
    """The mean soft Dice loss of the classes over a batch, plus cross-entropy. Ignored pixels count in neither."""

    def forward(self, logits: Tensor, label: Tensor) -> Tensor:
        truth = (label == torch.arange(CLASSES, device=label.device).view(1, -1, 1, 1)).float()
        log_probability = logits.float().contiguous().log_softmax(1)
        probability = log_probability.exp() * (label != Partial.IGNORE)
        overlap, total = ((probability * truth).sum((0, 2, 3)), (probability + truth).sum((0, 2, 3)))
        entropy = -(truth * log_probability).sum() / truth.sum().clamp_min(1)
        return entropy + (1 - (2 * overlap + 1) / (total + 1)).mean()
