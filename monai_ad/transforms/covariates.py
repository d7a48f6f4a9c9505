"""What a classifier may use beside the image."""

from collections.abc import Mapping
from typing import Any

import torch
from monai.transforms import MapTransform

from monai_ad.errors import InputError


class AddAged(MapTransform):
    """Add the effect of ``age`` to the logits under ``pred``, if ``network`` was trained with it."""

    def __init__(self, *, network: torch.nn.Module) -> None:
        super().__init__("pred")
        self.network = network

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        if (slope := getattr(self.network, "age_slope", None)) is None:
            return dict(data)
        if "age" not in data:
            raise InputError("this model needs an age: list the scan in a manifest with an age column")
        return {**data, "pred": data["pred"] + slope.to(data["pred"].device) * data["age"]}
