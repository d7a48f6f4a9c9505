"""The papers' classifiers: a 2D backbone and a dense head, with one answer for all of a scan's slices."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monai_ad.errors import InputError
from monai_ad.labels import classes_of
from monai_ad.networks.backbones import create_encoder
from monai_ad.networks.freezing import frozen_layers, use_elu


class SliceClassifier(nn.Module):
    """The logarithm of the mean class probabilities of slices (B, slices, H, W) with values from 0 to 1.

    Args:
        task: decides the classes.
        backbone: a timm model, or ``alexnet``.
        frozen: the last of the layers that never change, batch-norm statistics included. See ``frozen_layers``.
        activation: ``elu`` puts ELU in place of ReLU in every layer that is trained.
        hidden: the widths of the head's hidden layers.
        dropout: follows each of them.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, *, task: str, backbone: str, frozen: str, activation: str, hidden: Sequence[int], dropout: float
    ) -> None:
        super().__init__()
        self.backbone, self.trunk = backbone, create_encoder(backbone, weights="none")
        config = self.trunk.pretrained_cfg
        self.side: int = config["input_size"][-1] if config.get("fixed_input_size") else 0
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(config[name]).view(1, 3, 1, 1))
        self.frozen = sorted(frozen_layers(self.trunk, frozen))
        for name in self.frozen:
            self.trunk.get_submodule(name).requires_grad_(False)
        if activation == "elu":
            use_elu(self.trunk, but=set(self.frozen))
        widths = [getattr(self.trunk, "head_hidden_size", None) or self.trunk.num_features, *hidden]
        unit = nn.ELU if activation == "elu" else nn.ReLU
        layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), unit(), nn.Dropout(dropout))]
        self.hidden, self.head = nn.Sequential(*layers), nn.Linear(widths[-1], len(classes_of(task)))

    def start_from(self, *, weights: str, **unused: Any) -> "SliceClassifier":
        """Load the backbone's first weights. See ``create_trunk``."""
        if weights != "none":
            self.trunk.load_state_dict(create_encoder(self.backbone, weights=weights).state_dict())
        return self

    def train(self, mode: bool = True) -> "SliceClassifier":
        super().train(mode)
        for name in self.frozen:
            self.trunk.get_submodule(name).eval()
        return self

    def parameter_groups(self, rate: float, head_factor: float) -> list[dict[str, Any]]:
        """The parameters that are trained, with the new layers' learning rate ``head_factor`` times the rest's."""
        old = [parameter for parameter in self.trunk.parameters() if parameter.requires_grad]
        new = [*self.hidden.parameters(), *self.head.parameters()]
        return [{"params": old, "lr": rate}, {"params": new, "lr": rate * head_factor}]

    def check_size(self, size: int) -> None:
        try:
            with torch.no_grad():
                self.eval()(self.mean.new_zeros(1, 1, size, size))
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"the backbone {self.backbone} cannot take slices of {size} x {size} pixels") from error

    def forward(self, slices: Tensor) -> Tensor:
        images = slices.flatten(0, 1).unsqueeze(1)
        if self.side > 0:
            images = F.interpolate(images, [self.side, self.side], mode="bilinear")
        images = ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        logits = self.head(self.hidden(self.trunk(images))).float().reshape(slices.shape[0], slices.shape[1], -1)
        return logits.log_softmax(2).logsumexp(1).log_softmax(1)
