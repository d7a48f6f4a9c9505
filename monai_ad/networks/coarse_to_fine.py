"""Inference with the tissue network, confined to the brain."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from monai.data import MetaTensor
from monai.inferers import Inferer
from scipy import ndimage
from torch import Tensor

from monai_ad.labels import Tissue
from monai_ad.networks.precision import autocast

#: Added to a logit, this settles it.
_CERTAIN = 30.0


class CoarseToFineInferer(Inferer):
    """Run the 2 mm stage on one conformed head, and the 1 mm stage on the box around its cranial cavity.

    The result holds the class probabilities (1, 6, X, Y, Z) of that box, with the box's affine.
    """

    def __call__(self, inputs: Any, network: Any, *args: Any, **kwargs: Any) -> MetaTensor:
        image = inputs.as_tensor()
        with torch.no_grad(), autocast(image.device):
            coarse = network.coarse(image)
            box = _keep_one_cavity(coarse[0])
            voxels = [slice(2 * part.start, 2 * part.stop) for part in box]
            logits = network.sharpen(image[..., *voxels], coarse[..., *box])
        affine = inputs.affine.reshape(4, 4).clone()
        affine[:3, 3] += affine[:3, :3] @ affine.new_tensor([part.start for part in voxels])
        meta = {"knows_structures": bool(network.knows_structures)}
        return MetaTensor(_within_cavity(logits, coarse[..., *box]), affine=affine, meta=meta)


def _within_cavity(fine: Tensor, coarse: Tensor) -> Tensor:
    """The fine stage's tissues within the coarse stage's cavity, where whatever is not brain is CSF.

    Only the coarse stage has learnt the cavity's edge from real heads.
    """
    outside = F.interpolate(coarse.softmax(1)[:, :1].contiguous(), scale_factor=2.0, mode="trilinear")
    probability = fine.contiguous().softmax(1, torch.float32)
    probability[:, Tissue.CSF] += probability[:, Tissue.BACKGROUND]
    probability.mul_(1 - outside)[:, :1] = outside
    return probability


def _keep_one_cavity(logits: Tensor) -> list[slice]:
    """Change ``logits`` so that the cavity is one piece without holes, and return the box around it."""
    inside = (logits[1:].logsumexp(0) > logits[Tissue.BACKGROUND]).cpu().numpy()
    pieces, count = ndimage.label(inside)
    if count == 0:
        return [slice(0, 1)] * 3
    cavity = pieces == np.bincount(pieces[inside]).argmax()
    box = [
        slice(max(0, part.start - 2), min(size, part.stop + 2))
        for part, size in zip(ndimage.find_objects(cavity, 1)[0], inside.shape, strict=True)
    ]
    cavity = np.pad(cavity[*box], 1)
    surroundings = ndimage.label(~cavity)[0]
    holes = ~cavity & (surroundings != surroundings[0, 0, 0])
    far = ~ndimage.maximum_filter(cavity | holes, 3)
    change = (far.astype(np.float32) - holes)[1:-1, 1:-1, 1:-1] * _CERTAIN
    logits[Tissue.BACKGROUND][tuple(box)] += torch.from_numpy(change).to(logits)
    return box
