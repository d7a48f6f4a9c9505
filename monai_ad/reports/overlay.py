"""Pictures of a tissue map and of a Grad-CAM map on their scan, which show no face."""

import base64
import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
from monai.data import MetaTensor
from PIL import Image
from scipy import ndimage

from monai_ad.transforms.atlas import SPACING_MM, Atlas

#: RGB of background, GM, WM and CSF.
COLOURS = np.array([[0, 0, 0], [230, 120, 30], [250, 250, 250], [40, 130, 240]])
#: RGB of negative and of positive heat.
HEAT_COLOURS = np.array([[20, 190, 220], [240, 50, 40]])
#: Heat has its full colour at these log odds, or at its peak if that is higher. Weak evidence so stays faint.
FULL_HEAT = 3
MARGIN_MM = 8
#: The side of the cells in which a scan is drawn when its mask and alignment cannot be trusted.
CELL_MM = 6
#: The sagittal, coronal and axial planes meet at this point of the atlas. Two pass through the hippocampus.
_CROSSING = np.array([-28, -24, 12])
_MIDDLE = np.array([0, -24, 12])
_COLUMNS, _ROWS = (np.arange(-84, 84), np.arange(-120, 90)), (np.arange(88, -122, -1), np.arange(112, -98, -1))


class Heat(NamedTuple):
    """A signed map's ``values`` (panels, H, W), their ``points`` in the atlas's mm, and each panel's name.

    A value is the log odds that the features would add if every place counted as this one does.
    """

    values: np.ndarray
    points: np.ndarray
    names: list[str]


class Overlays:
    """Draws a scan only where it lies near both its own mask and the atlas's cavity, so either may be wrong.

    If both may be, as in a scan that failed a check, it is drawn along its own axes in cells too coarse for a face.
    """

    def __init__(self, atlas: Atlas) -> None:
        self._distance = ndimage.distance_transform_edt(np.pad(atlas.maps[0].numpy(), 4) < 0.5, SPACING_MM)
        self._affine = atlas.affine @ nib.affines.from_matvec(np.eye(3), [-4] * 3)
        self._planes = [_plane(axis) for axis in range(3)]

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """The pictures of an evaluated scan: ``tissues``, and with its ``heat`` also ``grad_cam``."""
        trusted = data["status"] == "ok"
        to_scan = data["alignment"].to_scan if trusted else _centred(data["dseg"])
        panels = []
        for points in self._planes:
            grey, codes = self._cut(data, to_scan, points)
            panels.append(np.where(codes[..., None] > 0, 0.65 * grey + 0.35 * COLOURS[codes], grey))
        pixels = np.hstack(panels)
        pictures = {"tissues": _encode(pixels if trusted else _coarse(pixels)) | {"coarse": not trusted}}
        if trusted and "heat" in data:
            values, points, names = data["heat"]
            grey = 0.85 * np.stack([self._cut(data, to_scan, panel)[0] for panel in points])
            share = np.abs(values)[..., None] / max(np.abs(values).max(), FULL_HEAT)
            tinted = grey + 0.8 * share * (HEAT_COLOURS[(values > 0).astype(int)] - grey)
            tinted[:, :, [0, 1, -2, -1]] = 0
            pictures["grad_cam"] = _encode(np.hstack(tinted)) | {"panels": names}
        return pictures

    def _cut(self, data: Mapping[str, Any], to_scan: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The grey values (H, W, 1) and tissue codes at ``points``, both 0 wherever they may not be shown."""
        grey, codes = (
            _sample(data[key].as_tensor()[0].numpy(), np.linalg.solve(data[key].affine.numpy(), to_scan), points, order)
            for key, order in (("head", 1), ("dseg", 0))
        )
        reach = round(MARGIN_MM / np.linalg.norm(points[1, 1] - points[1, 2]))
        shown = ndimage.maximum_filter(codes > 0, 2 * reach + 1)
        shown &= _sample(self._distance, np.linalg.inv(self._affine), points, 1, outside=1e3) <= MARGIN_MM + 2
        return ((grey / 1.2).clip(0, 1) * shown)[..., None] * 255, codes * shown


def _plane(axis: int) -> np.ndarray:
    across, up = (other for other in range(3) if other != axis)
    rows, columns = _ROWS[up - 1], _COLUMNS[across]
    points = np.full((len(rows), len(columns), 3), float(_CROSSING[axis]))
    points[..., across], points[..., up] = columns, rows[:, None]
    return points


def _sample(volume: np.ndarray, matrix: np.ndarray, points: np.ndarray, order: int, outside: float = 0) -> np.ndarray:
    voxels = np.moveaxis(nib.affines.apply_affine(matrix, points), -1, 0)
    return ndimage.map_coordinates(volume, voxels, order=order, cval=outside)


def _centred(dseg: MetaTensor) -> np.ndarray:
    """The shift that takes the atlas's middle to the middle of the mask, or of the scan if the mask is empty."""
    inside = np.argwhere(dseg.as_tensor()[0, ::2, ::2, ::2].numpy())
    middle = 2 * inside.mean(0) if len(inside) else np.divide(dseg.shape[1:], 2)
    return nib.affines.from_matvec(np.eye(3), nib.affines.apply_affine(dseg.affine.numpy(), middle) - _MIDDLE)


def _coarse(pixels: np.ndarray) -> np.ndarray:
    cells = pixels.reshape(len(pixels) // CELL_MM, CELL_MM, -1, CELL_MM, 3).mean((1, 3))
    return cells.repeat(CELL_MM, 0).repeat(CELL_MM, 1)


def _encode(pixels: np.ndarray) -> dict[str, Any]:
    buffer = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(buffer, "WEBP", quality=80, method=2)
    return picture(base64.b64encode(buffer.getvalue()).decode(), "webp", pixels.shape[1], pixels.shape[0])


def picture(encoded: str, kind: str, width: int, height: int) -> dict[str, Any]:
    """The attributes of an ``img`` element that holds a base64 image."""
    return {"src": f"data:image/{kind};base64,{encoded}", "width": width, "height": height}
