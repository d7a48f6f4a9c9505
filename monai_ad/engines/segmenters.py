"""The ways from a conformed head to class probabilities: the 3D network, the 2D U-Net and k-means.

Each is an inferer that returns the probabilities of the six ``Tissue`` classes, so that alignment, maps, volumes and
checks are the same for all.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from monai.data import MetaTensor
from monai.inferers import Inferer
from monai.transforms import Compose
from scipy import ndimage
from torch import Tensor

from monai_ad.io.weights import load_weights
from monai_ad.labels import Tissue
from monai_ad.networks.architectures import tissue_network
from monai_ad.networks.coarse_to_fine import CoarseToFineInferer
from monai_ad.networks.precision import autocast, place
from monai_ad.transforms.chains import Inferd, stripping
from monai_ad.transforms.kmeans import kmeans_tissues
from monai_ad.transforms.resample import covering_box, resample, shifted
from monai_ad.transforms.unet_slices import cut_stack

SLICES_AT_ONCE = 4


def tissue_inferer(*, architecture: str, strip: str, size: int, clahe: float, method: str = "network") -> Inferer:
    network = SliceInferer(size=size, clahe=clahe) if architecture == "unet2d" else CoarseToFineInferer()
    return KMeansInferer(cavity=None if strip == "s3" else network) if method == "kmeans" else network


def load_segmenter(path: str, *, settings: Mapping[str, Any], device: str | None) -> Compose:
    """The transform that puts a head's class probabilities under ``pred``, with the weights at ``path``.

    ``settings`` are those in which the segmenter differs from the shipped one.
    """
    own: Any = {"architecture": "unet3d", "strip": "network", "width": 0, "size": 0, "clahe": 0, **settings}
    network = load_weights(tissue_network(architecture=own["architecture"], width=own.pop("width")), path)
    return Compose([*stripping(own["strip"]), Inferd(network=place(network, device), inferer=tissue_inferer(**own))])


class SliceInferer(Inferer):
    """Run the 2D U-Net on each slice of one head."""

    def __init__(self, *, size: int, clahe: float) -> None:
        self.size, self.clahe = size, clahe

    def __call__(self, inputs: Any, network: Any, *args: Any, **kwargs: Any) -> MetaTensor:
        stack, affine = cut_stack(inputs, size=self.size, clahe=self.clahe), _affine(inputs)
        with torch.no_grad(), autocast(inputs.device):
            parts = stack.slices[:, None].to(inputs.device).split(SLICES_AT_ONCE)
            tissues = torch.cat([network(part).float().softmax(1)[:, 1:] for part in parts]).transpose(0, 1)
        start, stop = covering_box(stack.affine, stack.slices.shape, affine)
        start, stop = start.clip(0), stop.clip(max=inputs.shape[2:])
        return _probabilities(resample(tissues, stack.affine, shifted(affine, start), stop - start), affine, start)


class KMeansInferer(Inferer):
    """Cluster the voxels of one head within the cavity that another inferer finds, or of a stripped head.

    Voxels of the background's cluster that lie within the brain are CSF.
    """

    def __init__(self, *, cavity: Callable | None) -> None:
        self.cavity = cavity

    def __call__(self, inputs: Any, network: Any, *args: Any, **kwargs: Any) -> MetaTensor:
        voxels, affine = inputs.as_tensor()[0, 0].cpu().numpy(), _affine(inputs)
        inside = voxels > 0
        if self.cavity:
            found = self.cavity(inputs, network)
            cavity = resample(1 - found.as_tensor()[0, :1], _affine(found), affine, voxels.shape)
            inside = cavity[0].cpu().numpy() > 0.5
        box = ndimage.find_objects(inside, 1)[0] or (slice(0, 1),) * 3
        codes = kmeans_tissues(voxels[box] * inside[box])
        inside = inside[box] if self.cavity else ndimage.binary_fill_holes(codes)
        codes[inside & (codes == Tissue.BACKGROUND)] = Tissue.CSF
        tissues = torch.from_numpy(np.stack([codes == code for code in (Tissue.GM, Tissue.WM, Tissue.CSF)])).float()
        return _probabilities(tissues, affine, [part.start for part in box])


def _affine(image: Any) -> np.ndarray:
    return image.affine.reshape(4, 4).cpu().numpy()


def _probabilities(tissues: Tensor, affine: np.ndarray, start: Any) -> MetaTensor:
    """All six classes from GM, WM and CSF, in the box of the grid ``affine`` that begins at ``start``."""
    classes = F.pad(tissues, [0] * 6 + [1, 2])
    classes[Tissue.BACKGROUND] = 1 - tissues.sum(0)
    return MetaTensor(classes[None], affine=torch.from_numpy(shifted(affine, start)), meta={"knows_structures": False})
