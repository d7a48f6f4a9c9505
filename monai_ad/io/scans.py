"""The one gate through which every scan and label map is read."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from monai_ad.errors import InputError
from monai_ad.io import itk_formats
from monai_ad.io.dicom import is_dicom, only_t1_series
from monai_ad.io.dicom_frames import read_series
from monai_ad.io.geometry import check_grid, with_axes

NIBABEL_SUFFIXES = (".nii.gz", ".nii", ".hdr", ".img", ".mgz", ".mgh", ".mnc", ".mnc.gz")
SUFFIXES = (*NIBABEL_SUFFIXES, *itk_formats.ITK_SUFFIXES)

#: The true axes of OASIS's pairs of files, which their headers do not give: in scanner space, and in the atlas's.
_OASIS_AXES = {
    "ASL": re.compile(r"(OAS1_\d{4}_MR\d_mpr(-\d+_anon|_n\d+_anon_sbj_111)|mpr-\d+\.nifti)\.(hdr|img)"),
    "LAS": re.compile(r"OAS1_\d{4}_MR\d_mpr_n\d+_anon_111_t88_\w+\.(hdr|img)"),
}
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
        names = _listing(path.parent, path.parent.stat().st_mtime_ns)
        start, stop = (bisect_left(names, path.stem + mark) for mark in "./")  # the slash follows the dot in ASCII
        return [path.with_name(name) for name in names[start:stop]]
    return [path]


@lru_cache(maxsize=4)
def _listing(folder: Path, changed: int) -> list[str]:
    """Kept until the folder changes, as listing it for each of its pairs would take quadratic time."""
    return sorted(file.name for file in folder.iterdir())


def read_scan(source: Source, *, axes: str | None = None) -> Scan:
    """Read a scan, or raise an ``InputError`` that names it.

    Args:
        source: what to read.
        axes: where the three voxel axes truly point, such as ``"ASL"``, for a file whose header is wrong.
    """
    with _named(source):
        scan = _read(source)
        if axes:
            scan.affine = with_axes(scan.affine, axes)
            scan.notes = []
        _clean(scan)
    return scan


def check_scan(path: str) -> None:
    """Raise what ``read_scan`` would for a missing file, or for a bad header in one of nibabel's formats."""
    with _named(path):
        if _is_nibabels(Path(path)):
            _open(Path(path))


@contextmanager
def _named(source: Source) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name_of(source)}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:  # each format's library has its own errors for a damaged file
        lines = str(error).strip().splitlines() or [type(error).__name__]
        cause = lines[-1 if isinstance(error, RuntimeError) else 0]  # ITK starts with its own source line
        raise InputError(f"{name_of(source)}: damaged or not an image ({cause.strip()})") from error


def _read(source: Source) -> Scan:
    if not isinstance(source, str | Path):
        return Scan(*read_series(source))
    path = Path(source)
    if _is_nibabels(path):
        image, shape, affine, notes = _open(path)
        return Scan(image.get_fdata(dtype=np.float32).reshape(shape), affine, notes)
    if path.is_dir():
        return Scan(*read_series(only_t1_series(path)))
    if path.suffix.lower() in (".mnc", *itk_formats.ITK_SUFFIXES):
        return Scan(*itk_formats.read_file(path))
    if not is_dicom(path):
        raise InputError(f"not a known kind of scan: use DICOM, {', '.join(SUFFIXES)}")
    return Scan(*read_series([str(path)]))


def _is_nibabels(path: Path) -> bool:
    """Whether nibabel reads ``path``, which must exist. MINC 2 is HDF5, for which it would need h5py."""
    if not path.exists():
        raise InputError("no such file")
    if path.is_dir() or not path.name.lower().endswith(NIBABEL_SUFFIXES):
        return False
    with path.open("rb") as stream:
        return stream.read(4) != b"\x89HDF"


def _open(path: Path) -> tuple[Any, tuple[int, ...], np.ndarray, list[str]]:
    """An image whose voxels are not read yet, with its checked shape, its affine and the notes on that."""
    image: Any = nib.load(path, mmap=False)
    affine, notes = _affine(image, path)
    shape = check_grid(image.shape, affine)
    if image.get_data_dtype().kind not in "iuf":
        raise InputError("holds colour or complex voxels, not a magnitude image")
    return image, shape, affine, notes


def _affine(image: Any, path: Path) -> tuple[np.ndarray, list[str]]:
    header, affine, notes = image.header, image.affine, []
    oriented = not isinstance(header, nib.AnalyzeHeader) or path.with_suffix(".mat").exists()  # SPM's
    if isinstance(header, nib.Nifti1Header):
        oriented = bool(header["sform_code"] or header["qform_code"])
        sizes_agree = np.allclose(nib.affines.voxel_sizes(affine), header["pixdim"][1:4], rtol=0.01)
        if header["sform_code"] and header["qform_code"] and not sizes_agree:
            affine = header.get_qform()
            notes.append("the sform contradicts the voxel sizes, so the qform was used")
        elif header["sform_code"] and header["qform_code"] and np.linalg.det(affine @ header.get_qform()) < 0:
            notes.append("the sform and qform disagree on left and right, and the sform was used")
        unit = _MM_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)
        affine = np.diag([unit, unit, unit, 1.0]) @ affine
    if axes := next((axes for axes, names in _OASIS_AXES.items() if names.fullmatch(path.name)), None):
        affine = with_axes(affine, axes)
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
