"""A picture of what each layer of a slice classifier makes of one slice."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from monai_ad.reports.figures import figure

CHANNELS = 8


def layer_outputs(network: Any, image: Tensor) -> dict[str, Tensor]:
    """The output for ``image`` of each stage of the backbone, or each of AlexNet's layers, and of each dense layer."""
    stages = getattr(network.trunk, "feature_info", [])
    names = {f"trunk.{stage['module']}" for stage in getattr(stages, "info", stages)}
    outputs: dict[str, Tensor] = {}
    hooks = [
        module.register_forward_hook(lambda _, __, output, name=name: outputs.update({name: output[0].float().clone()}))
        for name, module in network.named_modules()
        if name in names or (isinstance(module, nn.Conv2d | nn.Linear) and not (names and name.startswith("trunk.")))
    ]
    with torch.no_grad():
        network(image)
    for hook in hooks:
        hook.remove()
    return {name.removeprefix("trunk."): output.cpu() for name, output in outputs.items()}


def write_features(path: Path, network: Any, image: Tensor) -> None:
    """One row for each layer: its most varied channels, or all of a dense layer's values."""
    outputs = {"input": image[0].cpu(), **layer_outputs(network, image)}
    heights = [1 if output.ndim == 3 else 0.3 for output in outputs.values()]
    with figure(path, CHANNELS + 1.2, sum(heights) * 1.1) as drawing:
        rows = drawing.subplots(len(outputs), height_ratios=heights)
        for axes, (name, output) in zip(rows, outputs.items(), strict=True):
            picture = torch.atleast_2d(output)
            if output.ndim == 3:
                chosen = output[output.flatten(1).std(1, correction=0).argsort(descending=True)[:CHANNELS]]
                chosen = chosen - chosen.amin((1, 2), keepdim=True)
                picture = torch.hstack(list(chosen / chosen.amax((1, 2), keepdim=True).clamp_min(1e-9)))
            axes.imshow(picture, cmap="gray", aspect="equal" if output.ndim == 3 else "auto", interpolation="nearest")
            axes.set(xticks=[], yticks=[], frame_on=False, anchor="W")
            axes.set_ylabel(name, rotation=0, ha="right", va="center")
