"""The base of the transforms that change an image's values and leave its grid alone."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import nibabel as nib
import numpy as np
from monai.data import MetaTensor
from monai.transforms import MapTransform
from monai.utils import convert_to_dst_type, convert_to_numpy


class VoxelTransform(MapTransform):
    """Apply ``change`` to each channel of the arrays or tensors (C, X, Y) or (C, X, Y, Z) under ``keys``.

    The result is float32, in the kind of container that came in and with its metadata.
    """

    @abstractmethod
    def change(self, voxels: np.ndarray, affine: np.ndarray) -> np.ndarray:
        """The new values of one channel (X, Y, Z). A 2D image has one slice."""

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            image = result[key]
            affine = nib.affines.from_matvec(np.eye(3))
            if isinstance(image, MetaTensor):
                affine[: image.ndim - 1, : image.ndim - 1] = image.affine[: image.ndim - 1, : image.ndim - 1]
            channels = convert_to_numpy(image, dtype=np.float32)
            changed = np.stack([self.change(np.atleast_3d(channel), affine) for channel in channels])
            result[key] = convert_to_dst_type(changed.reshape(image.shape), image, dtype=np.float32)[0]
        return result
