"""Each bundle's network, from its settings."""

from collections.abc import Sequence
from typing import Any

import torch

from monai_ad.errors import InputError
from monai_ad.networks.classifier import TemporalLobeClassifier
from monai_ad.networks.slice_classifier import SliceClassifier
from monai_ad.networks.tissue_net import TissueNet
from monai_ad.networks.unet2d import unet2d


def tissue_network(*, architecture: str, width: int) -> torch.nn.Module:
    return unet2d(width) if architecture == "unet2d" else TissueNet()


def classifier_network(
    *,
    architecture: str,
    task: str,
    backbone: str,
    stages: Sequence[int],
    input: str,
    covariates: str | None,
    context: bool,
    **paper: Any,
) -> torch.nn.Module:
    """The default classifier, or with the architecture ``slices`` the one that the ``paper`` settings describe."""
    if architecture != "slices":
        return TemporalLobeClassifier(
            task=task, backbone=backbone, stages=stages, input=input, covariates=covariates, context=context
        )
    if covariates:
        raise InputError("--covariates applies only to the default classifier, as the papers use the image alone")
    return SliceClassifier(task=task, backbone=backbone, **paper)
