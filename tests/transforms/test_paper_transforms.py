import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from monai.data import MetaTensor
from monai.transforms import Compose, Orientationd
from scipy import ndimage
from skimage.exposure import equalize_adapthist
from sklearn.cluster import KMeans

from monai_ad.metrics.overlap import dice
from monai_ad.transforms.contrast import Clahed, StretchContrastd
from monai_ad.transforms.kmeans import KMeansTissued
from monai_ad.transforms.s3 import StripSkullS3d, s3_mask
from monai_ad.transforms.slice_augmentation import RandVarySliced, VarySlices
from tests import phantoms

LIMITS = {"flip": True, "degrees": 15, "crop": 0.1, "elastic": 0.01, "brightness": 0.2}


def head(**options):
    return MetaTensor(phantoms.head(**options).get_fdata(dtype=np.float32)[None], affine=torch.tensor(phantoms.AFFINE))


def test_s3_strips_a_head_in_any_axis_order_and_keeps_its_metadata():
    stripped = Compose([StripSkullS3d("t1")])({"t1": head()})["t1"]
    assert dice(stripped[0].numpy() > 0, phantoms.tissues().get_fdata() > 0) > 0.93
    assert np.array_equal(stripped.affine, phantoms.AFFINE)
    turned = Compose([Orientationd("t1", "SLP"), StripSkullS3d("t1"), Orientationd("t1", "RAS")])({"t1": head()})
    assert dice(turned["t1"].numpy() > 0, stripped.numpy() > 0) > 0.999


def test_s3_keeps_both_hemispheres_unless_it_works_slice_by_slice():
    voxels = np.zeros((120, 120, 6), np.float32)
    voxels[10:110, 20:100] = 1
    voxels[45:70, :, 3:] = 0
    assert s3_mask(voxels, np.eye(4))[[25, 90], 60, 5].tolist() == [True, True]
    assert s3_mask(voxels, np.eye(4), per_slice=True)[[25, 90], 60, 5].tolist() == [False, True]


def test_clahe_agrees_with_scikit_image():
    pixels = ndimage.zoom(head(skull=False)[0, :, 9:107, 50].numpy(), 256 / 98, order=1) / 1000
    ours, theirs = Clahed()({"image": pixels[None]})["image"][0], equalize_adapthist(pixels, clip_limit=0.01)
    assert np.abs(ours - theirs)[pixels > 0].mean() < 0.03 < np.abs(pixels / pixels.max() - theirs)[pixels > 0].mean()


def test_kmeans_is_a_fixed_point_of_scikit_learn_on_the_voxels():
    voxels = head(skull=False)[:, :, 30:80:5].numpy()
    codes = KMeansTissued("image")({"image": voxels})["image"]
    centres = np.array([voxels[codes == code].mean() for code in (0, 3, 1, 2)])
    assert (np.diff(centres) > 0).all()
    clusters = KMeans(4, init=centres[:, None]).fit_predict(voxels.reshape(-1, 1))
    assert np.mean(np.take([0, 3, 1, 2], clusters) == codes.ravel()) > 0.99


@given(arrays(np.int16, st.sampled_from([(1, 9, 12), (2, 10, 9, 3)])), st.sampled_from([np.asarray, torch.tensor]))
def test_any_image_stays_finite_and_keeps_its_shape_and_kind(image, kind):
    for transform in (StripSkullS3d(), Clahed(), StretchContrastd("image"), KMeansTissued("image")):
        result = Compose([transform])({"image": kind(image)})["image"]
        assert type(result) is type(kind(image)) and result.shape == image.shape
        assert np.isfinite(np.asarray(result)).all()


def test_stretching_follows_maqsoods_formula():
    assert StretchContrastd("a")({"a": np.array([[[2, 4, 10]]])})["a"].ravel().tolist() == [0, 0.25, 1]


@given(st.integers(0, 999))
def test_labels_move_with_their_image_and_a_seed_repeats_the_change(seed):
    label = torch.zeros(1, 48, 64, dtype=torch.uint8)
    label[:, 10:30, 8:28] = 9
    chain = Compose([RandVarySliced(label_key="label", **LIMITS)])
    first, second = (chain.set_random_state(seed)({"image": label / 9, "label": label}) for _ in range(2))
    assert torch.equal(first["image"], second["image"]) and first["label"].unique().tolist() == [0, 9]
    assert dice(first["image"].numpy() > 0.5 * first["image"].max().item(), first["label"].numpy() > 0) > 0.97


@pytest.mark.parametrize("name", LIMITS)
def test_each_kind_of_change_differs_between_the_items_of_a_batch(name):
    torch.manual_seed(0)
    images = torch.rand(1, 1, 32, 32).expand(8, -1, -1, -1)
    assert VarySlices(**{name: LIMITS[name]})(images)[0].std(0).mean() > 0.01
    assert torch.equal(VarySlices()(images)[0], images)
