"""Tissues from intensity alone, by k-means with k = 4."""

import cv2
import numpy as np
from sklearn.cluster import KMeans

from monai_ad.labels import Tissue
from monai_ad.transforms.contrast import stretch
from monai_ad.transforms.voxelwise import VoxelTransform

#: The clusters of a T1 image, from dark to bright.
_BY_BRIGHTNESS = np.array([Tissue.BACKGROUND, Tissue.CSF, Tissue.GM, Tissue.WM], np.uint8)


def kmeans_tissues(voxels: np.ndarray) -> np.ndarray:
    """The ``dseg`` code of each voxel of a stripped T1 image.

    The 256 levels of the stretched image are clustered, weighted by their counts, which is k-means on the voxels at a
    fraction of the cost. The start is the lowest level and three quantiles of the rest, so nothing is random.
    """
    levels = cv2.convertScaleAbs(stretch(voxels).reshape(len(voxels), -1), alpha=255)
    counts = cv2.calcHist([levels], [0], None, [256], [0, 256]).ravel().astype(float)
    present = np.flatnonzero(counts)
    ranks = np.zeros(256, int)
    if len(present) <= len(_BY_BRIGHTNESS):
        ranks[present] = range(len(present))
    else:
        quantiles = np.quantile(present[1:], [0.1, 0.45, 0.85], weights=counts[present[1:]], method="inverted_cdf")
        model = KMeans(4, init=np.append(0.0, quantiles)[:, None], n_init=1, tol=0)
        centres = np.sort(model.fit(present[:, None], sample_weight=counts[present]).cluster_centers_[:, 0])
        ranks = np.searchsorted((centres[1:] + centres[:-1]) / 2, np.arange(256))
    return cv2.LUT(levels, _BY_BRIGHTNESS[ranks]).reshape(voxels.shape)


class KMeansTissued(VoxelTransform):
    """Replace each channel of a stripped T1 image with its codes: 0 background, 1 GM, 2 WM and 3 CSF."""

    def change(self, voxels: np.ndarray, affine: np.ndarray) -> np.ndarray:
        return kmeans_tissues(voxels)
