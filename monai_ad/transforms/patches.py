"""Training batches for the tissue network: random 1 mm patches of real and synthetic heads."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import nibabel as nib
import numpy as np
import torch
from monai.engines import PrepareBatch
from monai.transforms import MapTransform
from torch import Tensor

from monai_ad.errors import InputError
from monai_ad.io.label_maps import read_tissues
from monai_ad.io.scans import read_scan
from monai_ad.labels import DSEG, Partial, Tissue
from monai_ad.transforms import corruption as random
from monai_ad.transforms.intensity import CEILING, normalise_head
from monai_ad.transforms.resample import sample
from monai_ad.transforms.synthesis import paint, read_label_maps

#: Labels on larger voxels than this cannot teach the 1 mm stage.
FINE_LABEL_MM = 1.5


class LoadLabelledHeadd(MapTransform):
    """Read ``image`` and ``label`` into a normalised head, its training codes, ``affine`` and patch ``centres``."""

    def __init__(self, *, axes: str | None = None) -> None:
        super().__init__(("image", "label"))
        self.axes = axes

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Tensor]:
        scan = read_scan(data["image"], axes=self.axes)
        label = labels_on_grid(data["label"], scan.voxels.shape, scan.affine, axes=self.axes)
        centres = np.argwhere(label > 0)
        return {
            "image": torch.from_numpy(normalise_head(scan.voxels, scan.affine)).half().contiguous(),
            "label": torch.from_numpy(label).contiguous(),
            "affine": torch.from_numpy(scan.affine),
            "centres": torch.from_numpy(centres[:: len(centres) // 20_000 + 1]).float(),
        }


def labels_on_grid(path: str, shape: Sequence[int], affine: np.ndarray, *, axes: str | None = None) -> np.ndarray:
    """The training codes of the tissue map at ``path``, in the axis order of its scan."""
    label, own = read_tissues(path, axes=axes)
    turn = nib.orientations.ornt_transform(nib.io_orientation(own), nib.io_orientation(affine))
    own = own @ nib.orientations.inv_ornt_aff(turn, label.shape)
    label = nib.apply_orientation(label, turn)
    if label.shape != tuple(shape) or not np.allclose(own, affine, atol=0.05):
        raise InputError(f"{path}: the label map is not on the grid of its scan")
    return np.ascontiguousarray(label)


class PatchBatch(PrepareBatch):
    """Turn a list of heads into a batch of augmented patches, on the training device.

    Args:
        size_mm: the side of a patch, a multiple of 16.
        label_maps: a folder of whole-head label maps from which to paint more patches.
        synthetic: how many painted patches join each batch.
    """

    def __init__(self, *, size_mm: int = 96, label_maps: str | None = None, synthetic: int = 1) -> None:
        self.size, self.folder, self.synthetic = size_mm, label_maps, synthetic if label_maps else 0

    @cached_property
    def maps(self) -> list[dict[str, Tensor]]:
        return read_label_maps(self.folder)

    def __call__(self, batchdata: Any, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
        painted = [self.maps[int(torch.randint(len(self.maps), ()))] for _ in range(self.synthetic)]
        for head in painted:
            head["label"] = head["label"].to(device)
        heads = [*batchdata, *painted]
        images, labels = zip(*(self._patch(head, device) for head in heads), strict=True)
        image = random.lose_resolution(torch.cat(images), prob=0.25, max_sigma=1.0)
        image = random.add_noise(random.vary_intensity(image, gamma=0.35, bias=0.2, gain=0.25), max_std=0.1)
        label = torch.cat(labels)
        for item in _chosen(len(heads), 0.25):
            image[item], label[item] = _strip(image[item], label[item])
        for item in _chosen(len(heads), 0.1):
            image[item], label[item] = _mirror_slab(image[item]), _mirror_slab(label[item])
        fine = torch.tensor([bool(head["affine"][:3, :3].norm(dim=0).median() < FINE_LABEL_MM) for head in heads])
        return image.clamp_max(CEILING), label, (fine,), {}

    def _patch(self, head: Mapping[str, Tensor], device: Any) -> tuple[Tensor, Tensor]:
        moved = "image" not in head or bool(torch.rand(()) < 0.7)
        points = self._points(head, device, moved=moved)
        label = sample(head["label"][None].to(device, non_blocking=True).float(), points, mode="nearest")[None].long()
        if "image" not in head:
            return paint(label)
        # Unblurred 2 mm voxels are what the coarse stage sees of a 1 mm scan, so some patches keep them.
        mode = "bilinear" if torch.rand(()) < (0.6 if moved else 0.3) else "nearest"
        image = sample(head["image"][None].to(device, non_blocking=True).float(), points, mode=mode)[None]
        return _vary_contrast(image, label), label

    def _points(self, head: Mapping[str, Tensor], device: Any, *, moved: bool) -> Tensor:
        """Where in ``head`` each voxel of a patch lies. A patch that is not ``moved`` keeps to the head's lattice."""
        to_voxels = head["affine"][:3, :3].inverse().float()
        centre = head["centres"][torch.randint(len(head["centres"]), ())]
        if torch.rand(()) < 0.12:  # the neck, the face and the air must be seen too
            centre = torch.rand(3) * torch.tensor(head["label"].shape)
        side = torch.linspace(-1, 1, 5) * (self.size - 1) / 2
        control = torch.cartesian_prod(side, side, side)
        control[:, 0] *= 1 if torch.rand(()) < 0.5 else -1
        if moved:
            control = control @ random.random_linear(degrees=(25, 15, 15), zoom=0.12, stretch=0.07).T
            control += torch.randn_like(control) * random.uniform(0, 2.5) + torch.rand(3)
        control = control @ to_voxels.T + centre.round() + 0.5 * (not moved) + 1e-2
        control = control.T.reshape(3, 5, 5, 5).to(device, non_blocking=True)
        return random.enlarge(control, [self.size] * 3).permute(1, 2, 3, 0)


def _chosen(count: int, chance: float) -> list[slice]:
    return [slice(index, index + 1) for index, draw in enumerate(torch.rand(count).tolist()) if draw < chance]


def _vary_contrast(image: Tensor, label: Tensor) -> Tensor:
    """Mimic other sequences: darker fluid and bone, and brighter or dimmer fat outside the skull."""
    if torch.rand(()) < 0.6:
        floor = random.uniform(0, 0.3)
        image = torch.maximum((image - floor) / (1 - floor), image * 0.3)
    if torch.rand(()) < 0.5:
        outside = random.blur((label == Tissue.BACKGROUND).float(), 2.0) ** 4
        image = image * (1 + outside * image.clamp_max(1) * random.uniform(-0.4, 1.5))
    return image


def _mirror_slab(patch: Tensor) -> Tensor:
    """Fill a patch with reflections of its ten middle coronal slices, as the network sees a slab."""
    size = patch.shape[-2]
    turns = (torch.arange(size, device=patch.device) - size // 2 + 5) % 20
    return patch.index_select(-2, torch.minimum(turns, 19 - turns) + size // 2 - 5)


def _strip(image: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
    """Cut the head away as stripping tools do, anywhere from the brain's surface to a little outside the cavity."""
    tissue = torch.tensor(DSEG).to(label, non_blocking=True).take(label)
    brain = (tissue == Tissue.GM) | (tissue == Tissue.WM) | (label == Tissue.VENTRICLE)
    region = brain if torch.rand(()) < 0.5 else (tissue > 0) & (label != Partial.IGNORE)
    kept = brain | (random.blur(region.float(), 1.5) > random.uniform(0.15, 0.8))
    return image * kept, label * kept
