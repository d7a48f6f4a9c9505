"""T1-like images painted from whole-head label maps, so that training sees 1 mm detail and atrophic anatomy."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from monai_ad.errors import InputError
from monai_ad.io.label_maps import read_codes, recode
from monai_ad.labels import Partial, Tissue
from monai_ad.transforms.corruption import blur, smooth_noise, uniform
from monai_ad.transforms.resample import shifted


class Material(NamedTuple):
    """What a group of FreeSurfer and SynthSeg codes is trained as, and how bright it may be.

    Brightness is on a scale where CSF is 0, cortex is 1 and white matter is 2.
    """

    codes: tuple[int, ...]
    target: int
    low: float
    high: float
    texture: float = 0.1


MATERIALS = {
    "air": Material((0,), Tissue.BACKGROUND, -1, -1, 0),
    "white matter": Material((2, 41, 85), Tissue.WM, 2, 2),
    "cerebellar white matter": Material((7, 46), Tissue.WM, 1.7, 2.05),
    "brain stem": Material((16, 28, 60), Tissue.WM, 1.6, 2, 0.2),
    "lesion": Material((25, 57), Tissue.WM, 0.7, 1.8, 0.3),
    "perivascular space": Material((30, 62), Tissue.WM, 0.3, 1.3),
    "cortex": Material((3, 42), Tissue.GM, 1, 1, 0.15),
    "cerebellar cortex": Material((8, 47), Tissue.GM, 0.9, 1.25, 0.3),
    "thalamus": Material((10, 49), Tissue.GM, 1.35, 1.8, 0.2),
    "caudate": Material((11, 50, 26, 58), Tissue.GM, 1.05, 1.4),
    "putamen": Material((12, 51), Tissue.GM, 1.2, 1.6),
    "pallidum": Material((13, 52), Tissue.GM, 1.6, 1.95),
    "amygdala": Material((18, 54), Tissue.GM, 0.95, 1.2),
    "hippocampus": Material((17, 53), Tissue.HIPPOCAMPUS, 0.95, 1.2, 0.2),
    "ventricle": Material((4, 5, 14, 15, 43, 44, 72), Tissue.VENTRICLE, 0, 0, 0.03),
    "choroid plexus": Material((136, 137, 163, 164), Tissue.VENTRICLE, 0.1, 1, 0.4),
    "csf": Material((24,), Tissue.CSF, 0, 0.2, 0.2),
    "rim": Material((), Partial.RIM, 0, 0.2, 0.2),
    "dura": Material((), Tissue.BACKGROUND, -0.2, 1, 0.5),
    "vessel": Material((202, 214), Tissue.BACKGROUND, 0, 2, 0.5),
    "eye": Material((206,), Tissue.BACKGROUND, 0, 0.4),
    "muscle": Material((208, 209, 230), Tissue.BACKGROUND, 0.5, 1.5, 0.5),
    "soft tissue": Material((207,), Tissue.BACKGROUND, 0.8, 3.5, 1.5),
    "skin": Material((211,), Tissue.BACKGROUND, 0.5, 3.5, 1),
    "spinal cord": Material((212,), Partial.IGNORE, 1.3, 2),
    "bone": Material((215,), Tissue.BACKGROUND, -0.6, 0.1, 0.2),
    "marrow": Material((216,), Tissue.BACKGROUND, 0.2, 3, 1),
}
_INDEX = {name: index for index, name in enumerate(MATERIALS)}
_TARGET, _LOW, _HIGH, _TEXTURE = torch.tensor([material[1:] for material in MATERIALS.values()]).T

#: The maps' outer CSF takes in the dura, which IXI's masks leave out. Its first 1.5 mm are painted as dura, and
#: from there to 4 mm either answer is accepted.
DURA_MM, RIM_MM = 1.5, 4.0


def read_label_maps(folder: str | Path | None) -> list[dict[str, Tensor]]:
    """The whole-head label maps in ``folder``, as indices into ``MATERIALS`` with their affines."""
    if folder is None:
        return []
    paths = sorted(Path(folder).glob("*.nii*"))
    if not paths:
        raise InputError(f"{folder}: holds no NIfTI label maps")
    return [_read_label_map(path) for path in paths]


def _read_label_map(path: Path) -> dict[str, Tensor]:
    codes, affine = read_codes(path)
    table = {code: _INDEX[name] for name, material in MATERIALS.items() for code in material.codes}
    head = ndimage.find_objects(codes > 0, 1)[0]
    materials = recode(codes[head], table, path=path, expected="the codes of SynthSeg's training maps")
    inside = materials <= _INDEX["csf"]
    inside &= materials != _INDEX["air"]
    box = ndimage.find_objects(inside, 1)[0]
    depth = ndimage.distance_transform_edt(np.pad(inside[box], 1))[1:-1, 1:-1, 1:-1]
    csf = materials[box] == _INDEX["csf"]
    materials[box][csf & (depth <= RIM_MM)] = _INDEX["rim"]
    materials[box][csf & (depth <= DURA_MM)] = _INDEX["dura"]
    return {
        "label": torch.from_numpy(np.ascontiguousarray(materials)),
        "affine": torch.from_numpy(shifted(affine, [part.start for part in head])),
        "centres": torch.from_numpy(np.argwhere(inside[::4, ::4, ::4]) * 4).float(),
    }


def paint(materials: Tensor) -> tuple[Tensor, Tensor]:
    """A T1-like image and its training codes from one patch of materials (1, 1, X, Y, Z)."""
    materials = _atrophy(materials)
    tables = (_TARGET, torch.lerp(_LOW, _HIGH, torch.rand(len(MATERIALS))), _TEXTURE)
    target, brightness, texture = (one.to(materials.device, non_blocking=True).take(materials) for one in tables)
    grain = smooth_noise(brightness, 3) * uniform(0.2, 0.9) + smooth_noise(brightness, 12) * uniform(0.2, 0.9)
    brightness = torch.addcmul(brightness, texture, grain)
    grey = uniform(0.5, 0.78)
    csf = grey * uniform(0.15, 0.62)
    image = grey + (brightness - 1) * torch.where(brightness < 1, grey - csf, 1 - grey)
    image = blur(image.clamp_min(0) * (materials != _INDEX["air"]), uniform(0.45, 0.8))
    # Anatomists, and the MUSE labels after them, draw the cortex across sulci that are too narrow to resolve.
    narrow = blur(((target == Tissue.GM) | (target == Tissue.WM)).float(), 1.0) > 0.45
    # They also leave out the tips of white matter that are too thin to draw.
    tips = (target == Tissue.WM) & (blur((materials == _INDEX["cortex"]).float(), 1.0) > 0.45)
    return image, torch.where(tips | (narrow & (target == Tissue.CSF)), Tissue.GM, target).long()


def _atrophy(materials: Tensor) -> Tensor:
    """In some patches, let the ventricles or the sulci eat up to a millimetre or so into the tissue beside them."""
    if torch.rand(()) > 0.4:
        return materials
    fluid = _INDEX["ventricle" if torch.rand(()) < 0.5 else "csf"]
    near = blur((materials == fluid).float(), 1.0)
    eaten = near > (0.35 + 0.15 * smooth_noise(near, 25)).clamp_min(0.12)
    return torch.where(eaten & (materials > _INDEX["air"]) & (materials < _INDEX["ventricle"]), fluid, materials)
