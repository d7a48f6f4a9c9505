"""A picture of a tissue map on its scan."""

import base64
import io

import nibabel as nib
import numpy as np
from monai.data import MetaTensor
from PIL import Image
from scipy import ndimage

#: RGB of background, GM, WM and CSF.
COLOURS = np.array([[0, 0, 0], [230, 120, 30], [250, 250, 250], [40, 130, 240]])
#: Sagittal, coronal and axial planes in atlas mm: the axis that is cut, and where. Two pass through the hippocampus.
_PLANES = ((0, -28), (1, -24), (2, 12))
_RANGES = (np.arange(-88, 88), np.arange(-122, 88))
_MARGIN_MM = 8


def overlay(head: MetaTensor, dseg: MetaTensor, to_scan: np.ndarray) -> str:
    """Three planes as a base64 JPEG. Only the cavity and a margin are drawn, so that no face is shown."""
    panels = []
    for axis, position in _PLANES:
        across, up = (other for other in range(3) if other != axis)
        rows = np.arange(88, -122, -1) if up == 1 else np.arange(112, -98, -1)
        points = np.full((len(rows), len(_RANGES[across]), 3), float(position))
        points[..., across], points[..., up] = _RANGES[across], rows[:, None]
        grey, codes = (_plane(image, to_scan, points, order) for image, order in ((head, 1), (dseg, 0)))
        grey = (grey / 1.2).clip(0, 1)[..., None] * 255
        tinted = np.where(codes[..., None] > 0, 0.65 * grey + 0.35 * COLOURS[codes], grey)
        panels.append(tinted * ndimage.maximum_filter(codes > 0, 2 * _MARGIN_MM + 1)[..., None])
    buffer = io.BytesIO()
    Image.fromarray(np.hstack(panels).astype(np.uint8)).save(buffer, "JPEG", quality=85, subsampling=0)
    return base64.b64encode(buffer.getvalue()).decode()


def _plane(image: MetaTensor, to_scan: np.ndarray, points: np.ndarray, order: int) -> np.ndarray:
    voxels = nib.affines.apply_affine(np.linalg.solve(image.affine.numpy(), to_scan), points)
    return ndimage.map_coordinates(image.as_tensor()[0].numpy(), np.moveaxis(voxels, -1, 0), order=order)
