"""Images and tables that a notebook holds in memory, as the files that the workflows read."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage

from monai_ad.errors import InputError
from monai_ad.io.files import atomic
from monai_ad.io.inputs import RECORDS, stem
from monai_ad.io.tables import write_table

Input: TypeAlias = str | os.PathLike | SpatialImage | pd.DataFrame
_PATH_COLUMNS = ("image", "label", "mask")


@contextmanager
def staged(inputs: list[Input], parent: Path) -> Iterator[list[str]]:
    """Yield a path for each input. What has no file is written under ``parent`` until the block ends.

    An image's path depends only on its content and place in the list, so that the same call can be made again.
    """
    folder = parent / f"{RECORDS}-inputs"
    try:
        yield [_path(one, folder, f"input{number}") for number, one in enumerate(inputs)]
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _path(value: Any, folder: Path, name: str) -> str:
    if isinstance(value, pd.DataFrame):
        return _write_manifest(value, folder / name / "DataFrame.csv")
    if isinstance(value, SpatialImage):
        return _write_image(value, folder, name)
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name}: must be a path, a nibabel image or a DataFrame, not {type(value).__name__}")
    return str(Path(value).expanduser().absolute())


def _write_manifest(table: pd.DataFrame, path: Path) -> str:
    """Relative paths in ``table`` start at the working directory."""
    table = table.reset_index(drop="subject" not in table.index.names or "subject" in table)
    rows: list[Any] = table.convert_dtypes().to_dict("records")
    for number, row in enumerate(rows):
        for column, value in row.items():
            if str(column).strip().lower() in _PATH_COLUMNS and isinstance(value, str | os.PathLike | SpatialImage):
                row[column] = value and _path(value, path.parents[1], f"{column}{number}")
    write_table(path, list(table.columns), rows)
    return str(path)


def _write_image(image: Any, folder: Path, name: str) -> str:
    """An image that is as its file holds it needs no copy."""
    if image.affine is None:
        raise InputError(f"{name}: the image has no affine, so its orientation and voxel sizes are unknown")
    file = image.get_filename()
    stored: Any = nib.load(file) if file and nib.is_proxy(image.dataobj) else None
    if stored and np.array_equal(image.affine, stored.affine):
        return str(Path(file).absolute())
    header = image.header if isinstance(image, nib.Nifti1Pair) else None
    voxels = np.asanyarray(image.dataobj)
    content = nib.Nifti1Image(voxels, image.affine, header, dtype=np.result_type(voxels, np.float32)).to_bytes()
    path = folder / hashlib.sha256(content).hexdigest()[:12] / f"{stem(file or name)}.nii"
    with atomic(path) as partial:
        partial.write_bytes(content)
    return str(path)
