"""The optimiser that a config names."""

from typing import Any

import torch

from monai_ad.networks.muon import Muon
from monai_ad.networks.slice_classifier import SliceClassifier

MOMENTUM = 0.9


def create_optimizer(
    name: str, network: Any, *, learning_rate: float, weight_decay: float, head_factor: float = 1
) -> torch.optim.Optimizer:
    """``adam`` with decoupled weight decay, ``sgd`` with momentum, or ``muon``."""
    sliced = isinstance(network, SliceClassifier)
    parameters = network.parameter_groups(learning_rate, head_factor) if sliced else network.parameters()
    if name == "muon":
        return Muon(parameters, learning_rate, betas=(0.9, 0.99), weight_decay=weight_decay)
    if name == "sgd":
        return torch.optim.SGD(parameters, learning_rate, MOMENTUM, weight_decay=weight_decay, fused=True)
    return torch.optim.AdamW(parameters, learning_rate, weight_decay=weight_decay, fused=True)
