"""A DICOM series as a volume. Each frame is placed by its own position, whether or not it has a file to itself."""

import warnings
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
import pydicom

from monai_ad.errors import InputError
from monai_ad.io import itk_formats
from monai_ad.io.dicom import read_dicom
from monai_ad.io.geometry import LPS_TO_RAS, check_grid


class _Frame(NamedTuple):
    file: str
    number: int
    size: tuple[int, int]
    #: One step along a row and one down a column (3, 2), and the first pixel's centre, in LPS.
    steps: np.ndarray
    origin: np.ndarray
    slope: float
    intercept: float


def read_series(files: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The voxels and RAS affine of a DICOM series, whose files and frames may come in any order."""
    with warnings.catch_warnings(action="ignore"):
        frames = _unique_frames(files)
        places, affine = _placed(frames)
        voxels = np.empty(check_grid([*frames[0].size, len(frames)], affine), np.float32, order="F")
        for file, group in groupby(zip(frames, places, strict=True), key=lambda pair: pair[0].file):
            stored = _stored(file)
            for frame, place in group:
                voxels[:, :, place] = stored[:, :, frame.number] * frame.slope + frame.intercept
    return voxels, LPS_TO_RAS @ affine


def _unique_frames(files: Sequence[str]) -> list[_Frame]:
    """The frames of ``files``, without those of a second copy of a file."""
    found: dict[tuple, list[_Frame]] = {}
    for file in files:
        header = read_dicom(file, stop_before_pixels=True)
        if not header.get("Rows") or header.get("SamplesPerPixel", 1) != 1:
            raise InputError("holds no greyscale DICOM image")
        frames = [_frame(file, header, number) for number in range(int(header.get("NumberOfFrames") or 1))]
        found.setdefault((header.get("SOPInstanceUID") or file, *frames[0].origin), frames)
    return [frame for frames in found.values() for frame in frames]


def _frame(file: str, header: pydicom.Dataset, number: int) -> _Frame:
    own, shared = header.get("PerFrameFunctionalGroupsSequence", []), header.get("SharedFunctionalGroupsSequence", [])

    def value(sequence: str, tag: str) -> Any:
        """An enhanced file keeps ``tag`` in a sequence, for each frame or for all."""
        items = [item for group in (*own[number : number + 1], *shared) for item in group.get(sequence, [])]
        return next((item.get(tag) for item in (*items, header) if item.get(tag) not in (None, "")), None)

    origin = value("PlanePositionSequence", "ImagePositionPatient")
    axes = value("PlaneOrientationSequence", "ImageOrientationPatient")
    spacing = value("PixelMeasuresSequence", "PixelSpacing")
    if not (origin and axes and spacing) or (number and not own):
        raise InputError("the DICOM header does not give each slice's position, orientation and pixel size")
    steps = np.array(axes, float).reshape(2, 3).T * np.array(spacing, float)[::-1]
    slope, intercept = (value("PixelValueTransformationSequence", tag) for tag in ("RescaleSlope", "RescaleIntercept"))
    size = header.Columns, header.Rows
    return _Frame(file, number, size, steps, np.array(origin, float), float(slope or 1), float(intercept or 0))


def _placed(frames: list[_Frame]) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's place in the volume, and the volume's LPS affine."""
    first = frames[0]
    if len(frames) == 1:
        raise InputError("a 2D image, not a volume: give the folder of the whole DICOM series")
    if any(frame.size != first.size or not np.allclose(frame.steps, first.steps, atol=1e-2) for frame in frames):
        raise InputError("the slices of this DICOM series differ in size or orientation")
    origins = np.array([frame.origin for frame in frames])
    order = np.argsort(origins @ np.cross(*first.steps.T))
    gaps = np.linalg.norm(np.diff(origins[order], axis=0), axis=1)
    if gaps.min() < 1e-3:
        raise InputError("this DICOM series has several images at one position: give one 3D volume")
    if gaps.max() > 1.2 * gaps.min():
        raise InputError(
            f"a DICOM slice is missing: a gap of {gaps.max():.1f} mm among slices {gaps.min():.1f} mm apart"
        )
    start, step = origins[order[0]], (origins[order[-1]] - origins[order[0]]) / len(gaps)
    return np.argsort(order), nib.affines.from_matvec(np.column_stack([first.steps, step]), start)


def _stored(file: str) -> np.ndarray:
    """A file's values before rescaling (column, row, frame). ITK has the JPEG decoders that pydicom lacks."""
    image = read_dicom(file)
    if "PixelData" not in image:
        raise ValueError("a file ends before its pixels")
    if not pydicom.pixels.get_decoder(image.file_meta.TransferSyntaxUID).is_available:
        return itk_formats.read_stored(file)
    return image.pixel_array.reshape(-1, image.Rows, image.Columns).T
