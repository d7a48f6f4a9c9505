"""Cross-entropy plus Dice for labels that are fractional, partial or ignored."""

import torch
from torch import Tensor, nn

from monai_ad.labels import ADMITS, Partial, Tissue
from monai_ad.networks.tissue_net import to_cells


class TissueLoss(nn.Module):
    """The loss of both stages of ``TissueNet`` against 1 mm training codes.

    A voxel's likelihood is the summed probability of the classes that its code admits. Each class's Dice counts the
    voxels that are known to be in it or known not to be.
    """

    def __init__(self, *, dice_weight: float = 0.3) -> None:
        super().__init__()
        self.dice_weight = dice_weight
        self.admits = torch.tensor([[float(tissue in ADMITS[code]) for tissue in Tissue] for code in sorted(ADMITS)])
        self.known = 1 - self.admits + torch.eye(*self.admits.shape)

    def forward(self, outputs: tuple[Tensor, Tensor | None, tuple], label: Tensor) -> Tensor:
        coarse, fine, window = outputs
        loss = self._stage(coarse, to_cells(label))
        return loss if fine is None else loss + self._stage(fine, label[window])

    def _stage(self, logits: Tensor, codes: Tensor) -> Tensor:
        """``codes`` holds one channel for each labelled voxel that a voxel of ``logits`` covers."""
        probability = logits.float().transpose(0, 1).contiguous().flatten(1).softmax(0)
        codes = codes.transpose(0, 1).flatten(1)
        share = probability.new_zeros(len(ADMITS), codes.shape[1])
        share.scatter_add_(0, codes, probability.new_full((), 1 / len(codes)).expand(codes.shape))
        self.admits, self.known = self.admits.to(probability), self.known.to(probability)
        likelihood = self.admits @ probability
        entropy = -(share * (likelihood + 1e-7).log()).sum() / share[: Partial.IGNORE].sum().clamp_min(1)
        truth = share[: len(Tissue)]
        predicted = probability * (self.known.T @ share)
        dice = (2 * (probability * truth).sum(1) + 20) / (predicted.sum(1) + truth.sum(1) + 20)
        return entropy + self.dice_weight * (1 - dice).mean()
