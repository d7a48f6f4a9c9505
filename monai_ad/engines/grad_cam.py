"""Grad-CAM for both classifiers, from the forward pass that gives the prediction."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import nibabel as nib
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monai_ad.networks.classifier import TemporalLobeClassifier
from monai_ad.networks.slice_classifier import SliceClassifier
from monai_ad.reports.overlay import Heat
from monai_ad.transforms.atlas import T88_TO_ICBM152
from monai_ad.transforms.atlas_slices import CutSlicesd
from monai_ad.transforms.chains import Inferd
from monai_ad.transforms.temporal_box import BOX_AFFINE, BOX_SHAPE

#: A picture holds this many of a paper's slices, at this size.
MAX_SLICES, SLICE_PIXELS = 4, 140


def explained(infer: Inferd, before: Sequence[Callable]) -> Callable:
    """``infer``, which also adds ``heat`` if its network is a classifier. ``before`` are the steps that feed it."""
    network = infer.network
    if isinstance(network, TemporalLobeClassifier):
        return GradCamd(infer, network.trunk, lambda maps: _in_box(maps, network))
    cut = next((step for step in before if isinstance(step, CutSlicesd)), None)
    if isinstance(network, SliceClassifier) and cut and (layer := _last_stage(network.trunk)):
        channels = -1 if getattr(network.trunk, "output_fmt", "") == "NHWC" else 1
        return GradCamd(infer, layer, lambda maps: _in_slices(maps, cut), channels=channels)
    return infer


class GradCamd:
    """Run ``infer``, and add the ``heat`` of ``layer``'s feature maps for the log odds against the first class.

    The heat is gradient times activation, summed over the channels and with its sign. Gradients are not averaged over
    places, as a head may weigh each place differently. Under global pooling that is Grad-CAM as first published.
    Gradients are recorded only from ``layer`` on. A layer that gives no 2D maps adds nothing.

    Args:
        infer: puts the logits under ``pred``.
        layer: a module of its network.
        place: takes each stage's heat (images, 1, H, W) to the atlas.
        channels: the axis of the layer's channels.
    """

    def __init__(
        self, infer: Inferd, layer: nn.Module, place: Callable[[list[Tensor]], Heat], *, channels: int = 1
    ) -> None:
        self.infer, self.layer, self.place, self.channels = infer, layer, place, channels

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        stages: list[Tensor] = []

        def record(module: nn.Module, inputs: Any, output: Any) -> Any:
            maps = output if isinstance(output, list) else [output]
            if not all(isinstance(one, Tensor) and one.ndim == 4 for one in maps):
                return output
            torch.set_grad_enabled(True)
            stages[:] = [one.detach().requires_grad_() for one in maps]
            copies = [stage.clone() for stage in stages]  # the next layer may work in place
            return copies if isinstance(output, list) else copies[0]

        with torch.no_grad(), self.layer.register_forward_hook(record):
            data = self.infer(data)
            if not stages:
                return data
            slopes = torch.autograd.grad(data["pred"][1:].logsumexp(0) - data["pred"][0], stages)
        products = (slope.float() * stage.detach() for slope, stage in zip(slopes, stages, strict=True))
        heat = self.place([product.sum(self.channels)[:, None].cpu() for product in products])
        return {**data, "pred": data["pred"].detach(), "heat": heat}


def _last_stage(trunk: Any) -> nn.Module | None:
    """The module that ends a backbone's last stage. For AlexNet it is the last convolution's ReLU."""
    if trunk.pretrained_cfg["architecture"] == "alexnet":
        return trunk.features[-2]
    if isinstance(getattr(trunk, "norm", None), nn.LayerNorm):  # before it, each place's heat adds up to 0
        return trunk.norm
    stages = getattr(trunk, "feature_info", None)
    return dict(trunk.named_modules()).get(stages[-1]["module"]) if stages else None


def _spread(maps: list[Tensor], size: int) -> Tensor:
    """The stages' heat together as images (N, size, size), whose mean is the total of all stages."""
    parts = [F.interpolate(one, (size, size), mode="bilinear") * one.numel() for one in maps]
    return torch.stack(parts).sum(0)[:, 0]


def _in_box(maps: list[Tensor], network: TemporalLobeClassifier) -> Heat:
    """Put the squares back where the network cut them from, and give the box's three slices at 0.5 mm."""
    box = torch.zeros(BOX_SHAPE)
    voxels = network.sides(torch.arange(box.numel()).view(1, 1, *BOX_SHAPE))[0, :, 0, :, 2::3]
    box.view(-1)[voxels] = _spread(maps, voxels.shape[1]).unflatten(0, (2, 3)).flip(2).permute(0, 3, 1, 2)
    grid = torch.cat([box[None], torch.from_numpy(np.indices(BOX_SHAPE)).float()])[:, :, 2::3].permute(2, 0, 3, 1)
    panels = F.interpolate(grid.flip(2), scale_factor=2.0, mode="bilinear").permute(0, 2, 3, 1).numpy()
    points = nib.affines.apply_affine(BOX_AFFINE, panels[..., 1:])
    return _heat(panels[..., 0], points, [("coronal", one[0, 0, 1]) for one in points])


def _in_slices(maps: list[Tensor], cut: CutSlicesd) -> Heat:
    """The slices with the most heat, in their own order."""
    values = _spread(maps, SLICE_PIXELS)
    shown = sorted(values.abs().sum((1, 2)).argsort(descending=True)[:MAX_SLICES].tolist())
    points = F.interpolate(torch.from_numpy(cut.points[shown]).movedim(3, 1), values.shape[1:], mode="bilinear")
    return _heat(values[shown].numpy(), points.movedim(1, 3).numpy(), [cut.slices[index] for index in shown])


def _heat(values: np.ndarray, t88: np.ndarray, slices: list[tuple[str, float]]) -> Heat:
    names = [f"{plane} {position:.0f}" for plane, position in slices]
    return Heat(values, nib.affines.apply_affine(T88_TO_ICBM152, t88), names)
