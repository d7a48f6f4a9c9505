"""Label maps in, as whole numbers and as training codes."""

import re
from pathlib import Path

import numpy as np

from monai_ad.errors import InputError
from monai_ad.io.scans import read_scan
from monai_ad.labels import FSL_FAST, SCHEMES

_OASIS_FSEG = re.compile(r"OAS1_\d{4}_MR\d_.*_fseg\.")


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
    """A tissue map in training codes, and its affine.

    The convention is recognised by the codes present, or for OASIS's ``fseg`` files by their name.
    """
    codes, affine = read_codes(path, axes=axes)
    present = codes_in(codes)
    if _OASIS_FSEG.match(Path(path).name):
        return recode(codes, FSL_FAST.codes, path=path, expected="1 CSF, 2 GM and 3 WM"), affine
    scheme = next(scheme for scheme in SCHEMES.values() if scheme.signature <= present)
    expected = "1 GM, 2 WM, 3 CSF and 9 to ignore, or a MUSE map"
    if {5, 6} <= present <= set(range(11)):
        expected += "; `monai-ad cohort mrbrains18` merges the maps of MRBrainS18"
    tissues = recode(codes, scheme.codes, path=path, expected=expected)
    if present == {0, 1, 2, 3} and _in_fast_order(codes):
        raise InputError(f"{path}: looks like 1 CSF, 2 GM and 3 WM, as FSL writes; recode it to 1 GM, 2 WM and 3 CSF")
    return tissues, affine


def _in_fast_order(codes: np.ndarray) -> bool:
    """Whether code 3 lies as white matter does: it is much of the brain, and little of its surface."""
    surface = np.zeros(4)
    for axis in range(3):
        lines = np.moveaxis(codes, axis, 0)[:, ::2, ::2]
        surface += np.bincount((lines[1:] + lines[:-1])[(lines[1:] == 0) != (lines[:-1] == 0)], minlength=4)
    share = np.count_nonzero(codes == 3) / np.count_nonzero(codes)
    return bool(share > 0.2 and surface[3] < 0.5 * share * surface.sum())
