"""The forward passes that differ from a plain call."""

from contextlib import nullcontext
from typing import Any

from monai.data import MetaTensor
from monai.inferers import Inferer
from torch import Tensor

from monai_ad.networks.precision import autocast


class BoxInferer(Inferer):
    """Run a network in the device's precision."""

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        with autocast(inputs.device):
            return network(inputs.as_tensor() if isinstance(inputs, MetaTensor) else inputs)


class PatchInferer(Inferer):
    """Run the coarse stage on whole patches, and the fine stage on the middle of those marked ``fine``.

    The fine stage needs little context, so a third of the voxels teach it as much for a third of the time.
    """

    def __call__(self, inputs: Tensor, network: Any, fine: Tensor) -> tuple:  # type: ignore[override]
        cells = inputs.shape[-1] // 2
        middle = slice(cells // 6, cells - cells // 6)
        window: tuple = (fine, slice(None), *[slice(2 * middle.start, 2 * middle.stop)] * 3)
        # oneDNN's bf16 weight gradients are wrong on maps of 2 x 2 x 2, as the deepest level of a 32 mm patch is.
        with autocast(inputs.device) if cells > 16 else nullcontext():
            coarse = network.coarse(inputs)
            if not fine.any():
                return coarse, None, window
            return coarse, network.refine(inputs[window], coarse.detach()[fine, :, middle, middle, middle]), window
