"""Label maps out."""

from pathlib import Path

import nibabel as nib
import numpy as np

from monai_ad.io.files import atomic


def write_map(path: Path, codes: np.ndarray, affine: np.ndarray) -> None:
    """Write a uint8 NIfTI file. A qform cannot hold shear, so a sheared grid gets only an sform."""
    image = nib.Nifti1Image(codes.astype(np.uint8, copy=False), affine)
    image.header.set_xyzt_units("mm")
    image.set_qform(affine, code="scanner")
    if not np.allclose(image.get_qform(), affine, atol=1e-3):
        image.set_qform(None, code=0)
    image.set_sform(affine, code="scanner")
    with atomic(path) as partial:
        nib.save(image, partial)
