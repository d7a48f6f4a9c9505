"""Label maps in, as whole numbers and as training codes."""

from pathlib import Path

import numpy as np

from monai_ad.errors import InputError
from monai_ad.io.scans import read_scan
from monai_ad.labels import SCHEMES


def read_codes(path: str | Path, *, axes: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The integer codes and the affine of a label map. Near-integers are rounded."""
    scan = read_scan(path, axes=axes)
    codes = np.rint(scan.voxels)
    if np.abs(codes - scan.voxels).max() > 0.05 or codes.min() < 0 or codes.max() > np.iinfo(np.uint16).max:
        raise InputError(f"{path}: a label map must hold whole numbers from 0 to 65535")
    return codes.astype(np.uint16), scan.affine


def codes_in(codes: np.ndarray) -> set[int]:
    return set(np.flatnonzero(np.bincount(codes.ravel("K"))).tolist())


def recode(codes: np.ndarray, table: dict[int, int], *, path: str | Path, expected: str) -> np.ndarray:
    """Look every voxel up in ``table``. A code that it lacks is an error."""
    if unknown := sorted(codes_in(codes) - set(table)):
        raise InputError(f"{path}: unknown label codes {unknown[:8]}; expected {expected}")
    lookup = np.zeros(max(table) + 1, np.uint8)
    lookup[list(table)] = list(table.values())
    return lookup[codes]


def read_tissues(path: str | Path, *, axes: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A tissue map in training codes, and its affine. The convention is recognised by the codes present."""
    codes, affine = read_codes(path, axes=axes)
    present = codes_in(codes)
    scheme = next(scheme for scheme in SCHEMES.values() if scheme.signature <= present)
    return recode(codes, scheme.codes, path=path, expected="1 GM, 2 WM and 3 CSF, or a MUSE map"), affine
