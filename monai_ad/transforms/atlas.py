"""The ICBM152 atlas at 4 mm, and where other atlases lie in it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from monai_ad.io.weights import load_tensors, save_tensors
from monai_ad.transforms.resample import resample, shifted

SPACING_MM = 4

#: Millimetres of OASIS's T88 space to millimetres of ICBM152. ``benchmarks/fit_t88.py`` derives it.
T88_TO_ICBM152 = np.array(
    [
        [1.019, 0, 0, -1.288],
        [0, 1.08, 0.023, 4.741],
        [0, -0.025, 0.995, 0.256],
        [0, 0, 0, 1],
    ]
)
TO_ICBM152 = {"ICBM152": np.eye(4), "T88": T88_TO_ICBM152}


class Atlas(NamedTuple):
    """The fractions of cranial cavity, GM and WM (3, X, Y, Z), with their affine."""

    maps: Tensor
    affine: np.ndarray


def load_atlas(path: str | Path) -> Atlas:
    tensors = load_tensors(path)
    return Atlas(tensors["maps"] / 255, tensors["affine"].numpy())


def make_atlas(path: str | Path) -> None:
    """Write the atlas file that the bundles carry, from nilearn's copy of ICBM152 2009a."""
    from nilearn import datasets  # slow to import, and needed only here

    images = datasets.load_mni152_brain_mask(), datasets.load_mni152_gm_template(), datasets.load_mni152_wm_template()
    maps = torch.stack([torch.from_numpy(image.get_fdata(dtype=np.float32)) for image in images])
    affine = shifted(images[0].affine, (0, 0, -12), SPACING_MM)
    maps = resample(maps, images[0].affine, affine, (49, 58, 49))
    save_tensors(Path(path), {"maps": (maps * 255).round().byte().contiguous(), "affine": torch.from_numpy(affine)})
