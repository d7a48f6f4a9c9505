import nibabel as nib
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.data import MetaTensor

from monai_ad.transforms.alignment import align
from monai_ad.transforms.atlas import load_atlas
from monai_ad.transforms.conform import ConformHeadd
from monai_ad.transforms.load import Grid
from monai_ad.transforms.resample import resample, shifted
from monai_ad.transforms.temporal_box import BOX_SHAPE, vary_boxes
from tests.running import SEGMENTER

orientations = st.tuples(st.permutations(range(3)), st.lists(st.sampled_from([-1, 1]), min_size=3, max_size=3)).map(
    np.transpose
)
spacings = st.lists(st.sampled_from([0.7, 1, 1.25, 2, 3]), min_size=3, max_size=3)
angles = st.lists(st.floats(-0.5, 0.5), min_size=3, max_size=3)


def world(affine, shape):
    return nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))


def conformed(image):
    tensor = MetaTensor(image.get_fdata(dtype=np.float32).copy()[None], affine=torch.from_numpy(image.affine))
    return ConformHeadd()({"image": tensor})["image"]


@given(orientations, spacings, st.one_of(st.just([0, 0, 0]), angles))
def test_resampling_keeps_positions_in_the_world(orientation, spacing, turn):
    affine = nib.affines.from_matvec(np.diag(spacing), -14.5 * np.array(spacing))
    ramp = nib.Nifti1Image(world(affine, (30, 30, 30)) @ [1.0, 2, 3], affine).as_reoriented(orientation)
    target = shifted(nib.affines.from_matvec(nib.eulerangles.euler2mat(*turn)), [-2, -2, -2])
    values = resample(torch.from_numpy(ramp.get_fdata(dtype=np.float32).copy())[None], ramp.affine, target, (5, 5, 5))
    assert np.allclose(values[0], world(target, (5, 5, 5)) @ [1, 2, 3], atol=0.3)


@given(orientations, spacings, st.floats(1e-3, 1e3), st.floats(-5, 5))
def test_conforming_ignores_storage_order_and_intensity_scale(orientation, spacing, gain, offset):
    voxels, affine = np.pad(np.random.default_rng(0).uniform(0.5, 1, (9, 10, 11)), 3), np.diag([*spacing, 1.0])
    clean = conformed(nib.Nifti1Image(voxels, affine))
    other = conformed(nib.Nifti1Image((voxels + offset) * gain, affine).as_reoriented(orientation))
    assert all(size % 16 == 0 for size in clean.shape[1:])
    assert torch.allclose(clean, other, atol=1e-3) and torch.allclose(clean.affine, other.affine, atol=1e-4)


@pytest.mark.parametrize("value", [0.0, 7.0])
def test_constant_images_stay_finite(value):
    assert conformed(nib.Nifti1Image(np.full((8, 8, 8), value), np.eye(4))).isfinite().all()
    assert vary_boxes(torch.full((2, 1, *BOX_SHAPE), value)).isfinite().all()


@pytest.mark.parametrize(("turn", "height"), [((0, 0, 0.6), 224), ((0.3, -0.2, -0.4), 224), ((0, 0, 0.1), 160)])
def test_alignment_recovers_a_known_affine_even_with_the_top_cut_off(turn, height):
    atlas = load_atlas(SEGMENTER / "models/atlas.pt")
    truth = nib.affines.from_matvec(nib.eulerangles.euler2mat(*turn) * [0.85, 0.95, 0.9], [40, -25, 60])
    grid = nib.affines.from_matvec(np.eye(3), np.add([40, -40, 60], -112))
    cavity, gm, wm = resample(atlas.maps, truth @ atlas.affine, shifted(grid, [0] * 3, 4), [56] * 3)
    classes = torch.stack([1 - cavity, gm, wm, cavity - gm - wm, 0 * gm, 0 * gm])
    view = Grid(grid, (224, 224, height))
    found = align(resample(classes, shifted(grid, [0] * 3, 4), *view), grid, atlas, view)
    hippocampi = [[-28, -24, -12], [28, -24, -12]]
    assert np.abs(np.subtract(*(nib.affines.apply_affine(m, hippocampi) for m in (found.to_scan, truth)))).max() < 1
    assert found.fit > 0.95
