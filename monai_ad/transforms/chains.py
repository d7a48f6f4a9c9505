"""The chains of transforms that the bundles' configs share."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from monai.transforms import Compose, CopyItemsd, DeleteItemsd, MapTransform
from torch import Tensor

from monai_ad.transforms.alignment import AlignToAtlasd
from monai_ad.transforms.atlas import load_atlas
from monai_ad.transforms.conform import ConformHeadd
from monai_ad.transforms.load import LoadScand
from monai_ad.transforms.plausibility import CheckPlausibled
from monai_ad.transforms.temporal_box import CutTemporalBoxd
from monai_ad.transforms.tissue_maps import TissueMapd


class Inferd(MapTransform):
    """Put the output of ``network`` for ``image`` under ``pred``."""

    def __init__(self, *, network: torch.nn.Module, inferer: Callable) -> None:
        super().__init__("image")
        self.network, self.inferer = network, inferer

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        device = next(self.network.parameters()).device
        return {**data, "pred": self.inferer(data["image"][None].to(device), self.network)[0]}


def head_chain(*, axes: str | None = None) -> Compose:
    """From a path to a conformed head."""
    return Compose([LoadScand(axes=axes), ConformHeadd()])


def tissue_chain(*, atlas: str) -> Compose:
    """From class probabilities to a checked tissue map, under ``pred`` and ``dseg``, and its volumes."""
    loaded = load_atlas(atlas)
    rename = [DeleteItemsd("pred"), CopyItemsd("dseg", names="pred")]
    return Compose([AlignToAtlasd(atlas=loaded), TissueMapd(), CheckPlausibled(atlas=loaded), *rename])


def box_chain(*, segment: Inferd | None, atlas: str, axes: str | None = None) -> Compose:
    """From a path to the classifier's input. Without ``segment`` it takes only scans with a ``space``."""
    loaded = load_atlas(atlas)
    align = AlignToAtlasd(atlas=loaded)
    tissues = [segment, align, TissueMapd()] if segment else [align]
    return Compose([*head_chain(axes=axes).transforms, *tissues, CheckPlausibled(atlas=loaded), CutTemporalBoxd()])


class TrainingBoxd(MapTransform):
    """A row's box alone, for the cache. Scans with a ``space`` need no segmentation to get there."""

    def __init__(self, *, segment: Inferd, atlas: str, axes: str | None = None) -> None:
        super().__init__("image")
        self.raw, self.aligned = (box_chain(segment=step, atlas=atlas, axes=axes) for step in (segment, None))

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Tensor]:
        for transform in (self.aligned if "space" in data else self.raw).transforms:
            data = transform(data)
        return {"image": data["image"].as_tensor()}
