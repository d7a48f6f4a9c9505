"""The one gate through which every scan and label map is read."""

import re
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from monai_ad.errors import InputError
from monai_ad.io import itk_formats
from monai_ad.io.dicom import only_t1_series
from monai_ad.io.geometry import check_grid, with_axes

NIBABEL_SUFFIXES = (".nii.gz", ".nii", ".hdr", ".img", ".mgz", ".mgh")
SUFFIXES = (*NIBABEL_SUFFIXES, *itk_formats.ITK_SUFFIXES)

#: OASIS-1 and OASIS-2 files in scanner space, whose Analyze headers hide that the axes are ASL.
_OASIS_NATIVE = re.compile(r"(OAS1_\d{4}_MR\d_mpr(-\d_anon|_n\d_anon_sbj_111)|mpr-\d\.nifti)\.(hdr|img)")
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns

#: A file, a folder with one DICOM series, or the files of a DICOM series.
Source = str | Path | Sequence[str]


@dataclass
class Scan:
    """A 3D image: finite float32 voxels, a voxel-to-RAS affine in mm, and what was mended on the way in."""

    voxels: np.ndarray
    affine: np.ndarray
    notes: list[str] = field(default_factory=list)


def name_of(source: Source) -> str:
    """The path by which messages refer to ``source``."""
    return str(source if isinstance(source, str | Path) else Path(source[0]).parent)


def scans_among(names: Collection[str]) -> list[str]:
    """The files of a folder that are scans. A header stands for its pair of files."""
    scans = {name for name in names if name.lower().endswith(SUFFIXES)}
    return sorted(name for name in scans if not (name.endswith(".img") and f"{name[:-4]}.hdr" in scans))


def files_of(source: Source) -> list[Path]:
    """The files that hold the header and voxels of ``source``."""
    if not isinstance(source, str | Path):
        return [Path(file) for file in source]
    path = Path(source)
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.is_file())
    if path.suffix in (".hdr", ".img", ".mhd", ".nhdr") and path.exists():
        return sorted(file for file in path.parent.iterdir() if file.name.startswith(f"{path.stem}."))
    return [path]


def read_scan(source: Source, *, axes: str | None = None) -> Scan:
    """Read a scan, or raise an ``InputError`` that names it.

    Args:
        source: what to read.
        axes: where the three voxel axes truly point, such as ``"ASL"``, for a file whose header is wrong.
    """
    try:
        scan = _read(source)
        if axes:
            scan.affine = with_axes(scan.affine, axes)
            scan.notes = []
        _clean(scan)
    except InputError as error:
        raise InputError(f"{name_of(source)}: {error}") from error
    except (OSError, EOFError, zlib.error, ImageFileError, HeaderDataError, RuntimeError, ValueError) as error:
        lines = str(error).strip().splitlines() or [type(error).__name__]
        cause = lines[-1 if isinstance(error, RuntimeError) else 0]  # ITK starts with its own source line
        raise InputError(f"{name_of(source)}: damaged or not an image ({cause.strip()})") from error
    return scan


def _read(source: Source) -> Scan:
    if not isinstance(source, str | Path):
        return Scan(*itk_formats.read_series(source))
    path = Path(source)
    if not path.exists():
        raise InputError("no such file")
    if path.is_dir():
        return Scan(*itk_formats.read_series(only_t1_series(path)))
    if not path.name.lower().endswith(NIBABEL_SUFFIXES):
        if path.suffix.lower() not in itk_formats.ITK_SUFFIXES and not itk_formats.is_dicom(path):
            raise InputError(f"not a known kind of scan: use DICOM, {', '.join(SUFFIXES)}")
        return Scan(*itk_formats.read_file(path))
    image: Any = nib.load(path, mmap=False)
    affine, notes = _affine(image, path)
    shape = check_grid(image.shape, affine)
    if image.get_data_dtype().kind not in "iuf":
        raise InputError("holds colour or complex voxels, not a magnitude image")
    return Scan(image.get_fdata(dtype=np.float32).reshape(shape), affine, notes)


def _affine(image: Any, path: Path) -> tuple[np.ndarray, list[str]]:
    header, affine, notes = image.header, image.affine, []
    oriented = not isinstance(header, nib.AnalyzeHeader)
    if isinstance(header, nib.Nifti1Header):
        oriented = bool(header["sform_code"] or header["qform_code"])
        sizes_agree = np.allclose(nib.affines.voxel_sizes(affine), header["pixdim"][1:4], rtol=0.01)
        if header["sform_code"] and header["qform_code"] and not sizes_agree:
            affine = header.get_qform()
            notes.append("the sform contradicts the voxel sizes, so the qform was used")
        unit = _MM_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)
        affine = np.diag([unit, unit, unit, 1.0]) @ affine
    if _OASIS_NATIVE.fullmatch(path.name):
        affine = with_axes(affine, "ASL")
    elif not oriented:
        notes.append("the header gives no orientation, so LAS was assumed (see --axes)")
    return affine, notes


def _clean(scan: Scan) -> None:
    """Turn non-finite voxels into background, and refuse a blank image."""
    finite = np.isfinite(scan.voxels)
    if count := finite.size - np.count_nonzero(finite):
        scan.voxels[~finite] = scan.voxels.min(where=finite, initial=0 if count == finite.size else np.inf)
        scan.notes.append(f"{count} NaN or infinite voxels were treated as background")
    if scan.voxels.min() == scan.voxels.max():
        raise InputError("the image is blank")
