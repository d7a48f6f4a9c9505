"""The papers' transforms on a real head, beside the usual libraries."""

import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.transforms import Rand2DElastic
from scipy import ndimage
from skimage.exposure import equalize_adapthist
from sklearn.cluster import KMeans

from benchmarks.running import Line
from monai_ad.metrics.overlap import dice
from monai_ad.transforms.chains import head_chain
from monai_ad.transforms.contrast import enhance, stretch
from monai_ad.transforms.kmeans import kmeans_tissues
from monai_ad.transforms.s3 import octagon, s3_mask
from monai_ad.transforms.slice_augmentation import VarySlices


def _scipy_s3(voxels: np.ndarray) -> np.ndarray:
    """S3 as published, for axial 1 mm slices."""
    mask = np.zeros(voxels.shape, bool)
    for index in range(voxels.shape[2]):
        pixels = ndimage.median_filter(voxels[..., index], 3)
        initial = pixels.sum() / 256**2
        box = pixels[ndimage.find_objects(pixels > initial, 1)[0]]
        kept = pixels > box[(box >= initial) & (box <= box.mean())].mean()
        pieces, count = ndimage.label(ndimage.binary_opening(kept, octagon(13, np.ones(2))))
        largest = np.pad(pieces == np.bincount(pieces.ravel(), pieces.ravel() > 0).argmax(), 10) & (count > 0)
        closed = ndimage.binary_closing(largest, octagon(21, np.ones(2)))[10:-10, 10:-10]
        mask[..., index] = ndimage.binary_fill_holes(closed)
    return mask


def _sklearn_kmeans(voxels: np.ndarray) -> np.ndarray:
    model = KMeans(4, random_state=0).fit(voxels.reshape(-1, 1))
    return np.take([0, 3, 1, 2], model.cluster_centers_[:, 0].argsort().argsort())[model.labels_].reshape(voxels.shape)


def _race(name: str, ours: Callable, theirs: Callable, agreement: Callable[[Any, Any], str]) -> Line:
    match = agreement(ours(), theirs())
    own, other = (min(timeit.repeat(function, number=1, repeat=3)) for function in (ours, theirs))
    return Line(name, f"{1000 * own:.0f} ms, {other / own:.1f}x as fast; {match}", "2x", other >= 2 * own)


def _displacement(image: torch.Tensor) -> float:
    """The root mean square by which a ramp of one unit a pixel has moved, away from its edges."""
    return float((image - torch.arange(256.0))[..., 32:-32, 32:-32].square().mean().sqrt())


def measure(data: Path, work: Path) -> Iterator[Line]:
    head = head_chain()({"image": str(next(data.glob("heads/aomic*")))})["image"][0].numpy()[..., -110:-30]
    brain = head * s3_mask(head, np.eye(4))
    pads = [((256 - size) // 2, (257 - size) // 2) for size in brain.shape[:2]]
    slices = np.stack([stretch(np.pad(brain[..., index], pads)) for index in range(brain.shape[2])])
    yield _race(
        "CLAHE of 80 slices, against scikit-image",
        lambda: enhance(slices, 0.01),
        lambda: np.stack([equalize_adapthist(one, clip_limit=0.01) for one in slices]),
        lambda ours, theirs: f"r = {np.corrcoef(ours[slices > 0], theirs[slices > 0])[0, 1]:.3f} in the brain",
    )
    yield _race(
        "S3 of 80 slices, against scipy.ndimage",
        lambda: s3_mask(head, np.eye(4), per_slice=True),
        lambda: _scipy_s3(head),
        lambda ours, theirs: f"Dice {dice(ours, theirs):.4f}",
    )
    yield _race(
        "k-means of 80 slices, against scikit-learn",
        lambda: kmeans_tissues(brain),
        lambda: _sklearn_kmeans(brain),
        lambda ours, theirs: f"{np.mean((ours == theirs)[brain > 0]):.1%} of the brain's voxels agree",
    )
    ramps = torch.arange(256.0).expand(16, 1, 256, 256).contiguous()
    stock = Rand2DElastic((36, 36), (2.56, 2.56), prob=1).set_random_state(0)
    torch.manual_seed(0)
    yield _race(
        "Elastic deformation of 16 slices, against `Rand2DElastic`",
        lambda: VarySlices(elastic=0.01)(ramps)[0],
        lambda: torch.stack([stock(ramp) for ramp in ramps]),
        lambda ours, theirs: f"pixels move by {_displacement(ours):.1f} and {_displacement(theirs):.1f}",
    )
