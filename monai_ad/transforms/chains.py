"""The chains of transforms that the bundles' configs share."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from monai.transforms import Compose, CopyItemsd, DeleteItemsd, MapTransform
from torch import Tensor

from monai_ad.transforms.alignment import AlignToAtlasd
from monai_ad.transforms.atlas import load_atlas
from monai_ad.transforms.atlas_slices import CutSlicesd
from monai_ad.transforms.conform import ConformHeadd
from monai_ad.transforms.load import LoadScand
from monai_ad.transforms.plausibility import CheckPlausibled
from monai_ad.transforms.s3 import StripSkullS3d
from monai_ad.transforms.temporal_box import CutTemporalBoxd
from monai_ad.transforms.tissue_maps import KeepTissued, TissueMapd


class Inferd(MapTransform):
    """Put the output of ``network`` for ``image`` under ``pred``."""

    def __init__(self, *, network: torch.nn.Module, inferer: Callable) -> None:
        super().__init__("image")
        self.network, self.inferer = network, inferer

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        device = next(self.network.parameters()).device
        return {**data, "pred": self.inferer(data["image"][None].to(device), self.network)[0]}


def stripping(strip: str) -> list[MapTransform]:
    """The step that strips ``image`` before it is segmented. There is none if the network finds the cavity."""
    return [StripSkullS3d()] if strip == "s3" else []


def head_chain(*, axes: str | None = None, strip: str = "network") -> Compose:
    """From a path to a conformed head."""
    return Compose([LoadScand(axes=axes), ConformHeadd(), *stripping(strip)])


def tissue_chain(*, atlas: str) -> Compose:
    """From class probabilities to a checked tissue map, under ``pred`` and ``dseg``, and its volumes."""
    loaded = load_atlas(atlas)
    rename = [DeleteItemsd("pred"), CopyItemsd("dseg", names="pred")]
    return Compose([AlignToAtlasd(atlas=loaded), TissueMapd(), CheckPlausibled(atlas=loaded), *rename])


def cutter(*, architecture: str, **slicing: Any) -> MapTransform:
    """The transform that cuts a classifier's input. ``slicing`` is for ``CutSlicesd``."""
    return CutSlicesd(**slicing) if architecture == "slices" else CutTemporalBoxd()


def box_chain(
    *, segment: Callable | None, atlas: str, axes: str | None = None, cut: Callable | None = None, input: str = "whole"
) -> Compose:
    """From a path to the classifier's input. Without ``segment`` it takes only scans with a ``space``."""
    loaded = load_atlas(atlas)
    align = AlignToAtlasd(atlas=loaded)
    tissues = [segment, align, TissueMapd()] if segment else [align]
    last = [CheckPlausibled(atlas=loaded), cut or CutTemporalBoxd(), KeepTissued(input=input)]
    return Compose([head_chain(axes=axes), *tissues, *last]).flatten()


class TrainingBoxd(MapTransform):
    """What the cache keeps of a row: the classifier's whole input, and the tissue code of each of its pixels.

    Unless ``tissues`` are needed, scans with a ``space`` get there without a segmentation.
    """

    def __init__(
        self, *, segment: Callable, atlas: str, axes: str | None = None, cut: Any = None, tissues: bool = False
    ) -> None:
        super().__init__("image")
        steps = segment, segment if tissues else None
        self.raw, self.aligned = (box_chain(segment=step, atlas=atlas, axes=axes, cut=cut) for step in steps)
        self.kept = ("tissue", "covered") if tissues else ()

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Tensor]:
        for transform in (self.aligned if "space" in data else self.raw).transforms:
            data = transform(data)
        return {"image": data["image"].as_tensor(), **{key: data[key] for key in self.kept if key in data}}
