"""NRRD, MetaImage, MINC 2 and compressed DICOM, through ITK. It takes seconds to load, so it waits until needed."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from monai_ad.io.geometry import LPS_TO_RAS, check_grid

_READERS = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO", ".mha": "MetaImageIO", ".mhd": "MetaImageIO"}
ITK_SUFFIXES = tuple(_READERS)


def _itk() -> Any:
    import itk

    itk.Object.GlobalWarningDisplayOff()
    return itk


def _header(path: str | Path, reader: str) -> Any:
    header = getattr(_itk(), reader).New()
    header.SetFileName(str(path))
    header.ReadImageInformation()
    return header


def _grid(header: Any) -> tuple[list[int], np.ndarray]:
    """The sizes and the affine in a header."""
    sizes = [header.GetDimensions(axis) for axis in range(header.GetNumberOfDimensions())]
    if header.GetNumberOfComponents() > 1:
        sizes.append(header.GetNumberOfComponents())
    if header.GetNumberOfDimensions() < 3:
        return sizes[:2], np.eye(4)
    columns = [np.multiply(header.GetDirection(axis)[:3], header.GetSpacing(axis)) for axis in range(3)]
    return sizes, nib.affines.from_matvec(np.transpose(columns), [header.GetOrigin(axis) for axis in range(3)])


def _voxels(header: Any) -> np.ndarray:
    itk = _itk()
    reader = itk.ImageFileReader[itk.Image[itk.F, 3]].New(FileName=header.GetFileName(), ImageIO=header)
    reader.Update()
    return itk.array_from_image(reader.GetOutput()).T


def read_file(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The voxels and RAS affine of a volume in one file. ITK gives LPS, except for MINC, which it leaves in RAS."""
    minc = path.suffix.lower() == ".mnc"
    header = _header(path, "MINCImageIO" if minc else _READERS[path.suffix.lower()])
    sizes, affine = _grid(header)
    check_grid(sizes, affine)
    return _voxels(header), affine if minc else LPS_TO_RAS @ affine


def read_stored(path: str) -> np.ndarray:
    """The values in a DICOM file before rescaling. ITK scales every frame as the first, which is undone."""
    header = _header(path, "GDCMImageIO")
    return (_voxels(header) - header.GetRescaleIntercept()) / header.GetRescaleSlope()
