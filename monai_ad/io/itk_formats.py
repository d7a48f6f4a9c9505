"""NRRD, MetaImage and DICOM, read through ITK. ITK takes seconds to load, so it is imported on first use."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from monai_ad.errors import InputError
from monai_ad.io.geometry import check_grid

_READERS = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO", ".mha": "MetaImageIO", ".mhd": "MetaImageIO"}
ITK_SUFFIXES = tuple(_READERS)
_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def _itk() -> Any:
    import itk

    itk.Object.GlobalWarningDisplayOff()
    return itk


def is_dicom(path: Path) -> bool:
    if path.suffix.lower() in (".dcm", ".ima"):
        return True
    with path.open("rb") as stream:
        return stream.read(132)[128:] == b"DICM"


def _header(path: str | Path) -> Any:
    header = getattr(_itk(), _READERS.get(Path(path).suffix.lower(), "GDCMImageIO")).New()
    header.SetFileName(str(path))
    header.ReadImageInformation()
    return header


def _grid(header: Any) -> tuple[list[int], np.ndarray]:
    """The sizes and the LPS affine in a header."""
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


def read_file(path: str | Path) -> tuple[np.ndarray, np.ndarray]:
    """The voxels and RAS affine of a volume in one file."""
    header = _header(path)
    sizes, affine = _grid(header)
    check_grid(sizes, affine)
    return _voxels(header), _LPS_TO_RAS @ affine


def read_series(files: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The voxels and RAS affine of a DICOM series, whose files may come in any order."""
    if len(files) == 1:
        return read_file(files[0])
    headers = [_header(file) for file in files]
    grids = [_grid(header) for header in headers]
    sizes, affine = grids[0]
    if any(other != sizes or not np.allclose(turned[:3, :2], affine[:3, :2], atol=1e-3) for other, turned in grids):
        raise InputError("the slices of this DICOM series differ in size or orientation")
    origins = np.array([own[:3, 3] for _, own in grids])
    order = np.argsort(origins @ affine[:3, 2])
    steps = np.linalg.norm(np.diff(origins[order], axis=0), axis=1)
    if steps.min() < 1e-3:
        raise InputError("this DICOM series has several images at one position: give one 3D volume")
    if steps.max() > 1.2 * steps.min():
        raise InputError(
            f"a DICOM slice is missing: a gap of {steps.max():.1f} mm among slices {steps.min():.1f} mm apart"
        )
    affine[:3, 2], affine[:3, 3] = (origins[order[-1]] - origins[order[0]]) / len(steps), origins[order[0]]
    check_grid([*sizes[:2], len(files), *sizes[2:]], affine)
    return np.concatenate([_voxels(headers[index]) for index in order], axis=2), _LPS_TO_RAS @ affine


def dicom_series(folder: Path) -> list[tuple[dict[str, str], list[str]]]:
    """The number and description, and the files, of each DICOM series directly in ``folder``."""
    finder = _itk().GDCMSeriesFileNames.New()
    finder.SetDirectory(str(folder))
    series = []
    for uid in finder.GetSeriesUIDs():
        files = list(finder.GetFileNames(uid))
        header = _header(files[0])
        tags, wanted = header.GetMetaDataDictionary(), {"number": "0020|0011", "description": "0008|103e"}
        series.append(({name: tags[tag].strip() if tags.HasKey(tag) else "" for name, tag in wanted.items()}, files))
    return series
