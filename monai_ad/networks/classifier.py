"""The default classifier: a linear score over backbone features and tissue maps of both medial temporal lobes."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monai_ad.io.weights import load_weights
from monai_ad.labels import Tissue, classes_of
from monai_ad.networks.backbones import create_trunk
from monai_ad.networks.tissue_net import TissueNet


class TemporalLobeClassifier(nn.Module):
    """Class logits for boxes (B, 1, 96, 10, 64) cut by ``CutTemporalBoxd``.

    A frozen tissue network segments the box. A 32 mm square around each hippocampus is taken from the image and the
    tissue maps, with the left side mirrored. Three blocks of features come from it, each averaged over both sides:
    the backbone's feature maps of three 3 mm slices on a 4 x 4 grid, the tissue maps on a 4 mm grid, and the share of
    hippocampus in hippocampus plus temporal horn. A box that holds only one tissue is not segmented again: it gives
    the first block, and itself on the 4 mm grid.

    Args:
        task: decides the classes.
        backbone: a timm model.
        stages: which of the backbone's feature maps are used.
        input: ``whole``, or the one tissue that the boxes hold.
        covariates: ``age`` adds ``age_slope``, the change in each logit for a year of age.
        context: a whole box gives two more blocks: the hippocampus's volume, and the tissue maps of the entire box,
            folded at the midline, on an 8 mm grid.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        *,
        task: str = "binary",
        backbone: str = "resnet18.a1_in1k",
        stages: Sequence[int] = (3,),
        input: str = "whole",
        covariates: str | None = None,
        context: bool = False,
    ) -> None:
        super().__init__()
        self.segmenter = TissueNet().requires_grad_(False).eval()
        self.backbone, self.stages, self.whole = backbone, list(stages), input == "whole"
        self.trunk = create_trunk(backbone, weights="none", stages=stages)
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(self.trunk.pretrained_cfg[name]).view(1, 3, 1, 1))
        self.tissues = [int(t) for t in (Tissue.GM, Tissue.WM, Tissue.CSF, Tissue.HIPPOCAMPUS, Tissue.VENTRICLE)]
        #: The sizes of the feature blocks, which the head's fit weights equally.
        self.blocks = [16 * sum(self.trunk.feature_info.channels()), *([4 * 128, 1] if self.whole else [128])]
        self.context = context and self.whole
        self.blocks += [1, 4 * 48] * self.context
        if covariates:
            self.register_buffer("age_slope", torch.zeros(len(classes_of(task))))
        self.head = nn.Linear(sum(self.blocks), len(classes_of(task)))
        nn.init.zeros_(self.head.weight)

    def start_from(self, *, weights: str, segmenter: str) -> "TemporalLobeClassifier":
        """Load the weights that training starts from: the backbone's (see ``create_trunk``) and the segmenter's."""
        self.trunk = create_trunk(self.backbone, weights=weights, stages=self.stages)
        if self.whole:
            load_weights(self.segmenter, segmenter)
        return self

    def train(self, mode: bool = True) -> "TemporalLobeClassifier":
        super().train(mode)
        self.segmenter.eval()
        return self

    def features(self, box: Tensor) -> Tensor:
        """The feature blocks of each box, side by side."""
        if not self.whole:
            tissue = self.sides(box)[:, :, 0].clamp(0, 1.25) / 1.25
            return torch.cat([self._encode(tissue), self._grid(tissue.mean(1, keepdim=True))], 1).float()
        padded = F.pad(box, [0, 0, 3, 3, 0, 0], mode="reflect")
        maps = self.segmenter.refine(padded, self.segmenter.coarse(padded)).softmax(1)[:, self.tissues, :, 3:13]
        white = (box * maps[:, 1:2]).sum((2, 3, 4), keepdim=True) / (maps[:, 1:2].sum((2, 3, 4), keepdim=True) + 1)
        image, gm, wm, csf, hippocampus, horn = self.sides(torch.cat([box / white.clamp_min(0.1), maps], 1)).unbind(2)
        brain = (image * (gm + wm + hippocampus)).clamp(0, 1.25) / 1.25
        tissues = torch.stack([gm, csf, hippocampus, horn], 2).mean(1)
        volumes = tissues.sum((2, 3, 4)) + 1
        occupancy = volumes[:, 2:3] / (volumes[:, 2:3] + volumes[:, 3:4])
        blocks = [self._encode(brain), self._grid(tissues), occupancy]
        if self.context:
            folded = (maps[:, :, :48] + maps[:, :, 48:].flip(2))[:, [0, 2, 3, 4]] / 2
            blocks += [volumes[:, 2:3] / 1000, F.avg_pool3d(folded, (12, 10, 12), (8, 10, 8), (2, 0, 2)).flatten(1)]
        return torch.cat(blocks, 1).float()

    def sides(self, box: Tensor) -> Tensor:
        """The squares (B, side, C, X, Y, Z) around the right and the mirrored left hippocampus."""
        return torch.stack([box[:, :, 60:92, :, 16:48], box[:, :, 4:36, :, 16:48].flip(2)], 1)

    def _grid(self, maps: Tensor) -> Tensor:
        return F.avg_pool3d(maps, (6, 5, 6), (4, 5, 4), (1, 0, 1)).flatten(1)

    def _encode(self, sides: Tensor) -> Tensor:
        """Backbone features of (B, side, X, Y, Z), averaged over sides and slices."""
        slices = sides[:, :, :, 1:].unflatten(3, (3, 3)).mean(4).permute(0, 1, 3, 4, 2).flip(3).reshape(-1, 1, 32, 32)
        stages = self.trunk((F.interpolate(slices, scale_factor=2.0, mode="bilinear") - self.mean) / self.std)
        pooled = torch.cat([F.adaptive_avg_pool2d(stage, 4).flatten(1) for stage in stages], 1)
        return pooled.reshape(sides.shape[0], 6, -1).mean(1)

    def forward(self, box: Tensor) -> Tensor:
        return self.logits(self.features(box))

    def logits(self, features: Tensor) -> Tensor:
        return (features[:, None] * self.head.weight).sum(2) + self.head.bias  # stays in fp32 under autocast
