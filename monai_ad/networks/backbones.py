"""The one factory for 2D backbones."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
from torch import nn

from monai_ad.errors import InputError


def create_trunk(name: str, *, weights: str, stages: Sequence[int]) -> Any:
    """The layers of the timm model ``name`` up to the last of ``stages``, whose feature maps it returns.

    Args:
        name: a timm model, with or without a weight tag.
        weights: ``"imagenet"``, the path of a local file, or ``"none"`` for random weights.
        stages: indices into the model's feature maps.
    """
    if not timm.is_model(name):
        raise InputError(f"unknown backbone {name!r}: use a name from timm.list_models()")
    if getattr(timm.get_pretrained_cfg(name.partition(".")[0]), "fixed_input_size", False):
        raise InputError(f"the backbone {name} takes only one image size: use a convolutional model")
    pretrained = weights != "none"
    overlay = {"file": weights} if pretrained and weights != "imagenet" else None
    if overlay and not Path(weights).is_file():
        raise InputError(f"{weights}: no such file; weights must be imagenet, none or a file")
    try:
        if overlay:  # timm matches a file strictly only against the whole model
            timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay)
        trunk: nn.Module = timm.create_model(
            name, pretrained=pretrained, pretrained_cfg_overlay=overlay, features_only=True, out_indices=tuple(stages)
        )
    except Exception as error:  # the hub's client and timm's loaders share no narrower base
        if overlay:
            raise InputError(f"{weights}: does not hold the weights of {name}") from error
        if pretrained:
            raise InputError(f"the ImageNet weights of {name} cannot be had: give a local file as --weights") from error
        raise InputError(f"the backbone {name} does not offer the feature stages {list(stages)}") from error
    return trunk
