"""The one factory for 2D backbones."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import nn

from monai_ad.errors import InputError

_ALIASES = {"xception": "legacy_xception", "inceptionv3": "inception_v3"}


def create_trunk(name: str, *, weights: str, stages: Sequence[int]) -> Any:
    """The layers of the timm model ``name`` up to the last of ``stages``, whose feature maps it returns.

    Args:
        name: a timm model, with or without a weight tag.
        weights: ``"imagenet"``, the path of a local file, or ``"none"`` for random weights.
        stages: indices into the model's feature maps.
    """
    name = _known(name)
    if name == "alexnet" or getattr(timm.get_pretrained_cfg(name.partition(".")[0]), "fixed_input_size", False):
        raise InputError(f"the backbone {name} takes only one image size: use a convolutional model, or a --preset")
    with _loading(name, weights, f"does not offer the feature stages {list(stages)}") as source:
        return timm.create_model(name, features_only=True, out_indices=tuple(stages), **source)


def create_encoder(name: str, *, weights: str) -> Any:
    """A timm model, or ``alexnet``, without its last layer. It gives ``head_hidden_size`` features for each image."""
    name = _known(name)
    with _loading(name, weights, "cannot be built") as source:
        return _alexnet(weights) if name == "alexnet" else timm.create_model(name, num_classes=0, **source)


def _alexnet(weights: str) -> nn.Module:
    model = torchvision.models.alexnet(weights="IMAGENET1K_V1" if weights == "imagenet" else None)
    if weights == "none":
        for layer in model.modules():  # torch's default start fades out over seven layers, so this is VGG's
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
            elif isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=0.01)
    elif weights != "imagenet":
        model.load_state_dict(timm.models.load_state_dict(weights))
    model.head_hidden_size = model.classifier.pop(-1).in_features
    model.pretrained_cfg = {"architecture": "alexnet", "mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD}
    return model


def _known(name: str) -> str:
    name = _ALIASES.get(str(name).lower(), str(name).lower())
    if name != "alexnet" and not timm.is_model(name):
        raise InputError(f"unknown backbone {name!r}: use alexnet or a name from timm.list_models()")
    return name


def _check_fills(name: str, source: dict[str, Any]) -> None:
    """timm matches some files loosely, so load this one twice: whatever stayed random then differs."""
    first, second = (timm.create_model(name, num_classes=0, **source).parameters() for _ in range(2))
    if not all(map(torch.equal, first, second)):
        raise KeyError("some weights are missing")


@contextmanager
def _loading(name: str, weights: str, otherwise: str) -> Iterator[dict[str, Any]]:
    """Yield timm's arguments for ``weights``, and say why they could not be loaded if the block fails."""
    local = weights not in ("imagenet", "none")
    if local and not Path(weights).is_file():
        raise InputError(f"{weights}: no such file; weights must be imagenet, none or a file")
    source: Any = {"pretrained": weights != "none", "pretrained_cfg_overlay": {"file": weights} if local else None}
    try:
        if local and name != "alexnet":
            _check_fills(name, source)
        yield source
    except Exception as error:  # the hub's client and timm's loaders share no narrower base
        if local:
            raise InputError(f"{weights}: does not hold the weights of {name}") from error
        if weights == "imagenet":
            raise InputError(f"the ImageNet weights of {name} cannot be had: give a local file as --weights") from error
        raise InputError(f"the backbone {name} {otherwise}") from error
