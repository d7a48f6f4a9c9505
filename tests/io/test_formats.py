"""Properties that hold in every format."""

from pathlib import Path

import itk
import nibabel as nib
import numpy as np
import pytest
from hypothesis import given

from monai_ad.io.label_maps import read_tissues
from monai_ad.io.maps import write_map
from monai_ad.io.scans import read_scan
from monai_ad.labels import DSEG
from tests import phantoms
from tests.running import refusal
from tests.transforms.test_geometry import angles, orientations, spacings

NIBABEL = Path(nib.__file__).parent / "tests/data"
VOXELS = np.random.default_rng(0).permutation(6 * 7 * 8).reshape(6, 7, 8).astype(np.int16)


def through_itk(path, image):
    nib.save(image, path.with_name("source.nii"))
    itk.imwrite(itk.imread(path.with_name("source.nii")), path)


def through_nibabel(kind):
    return lambda path, image: nib.save(kind(np.asarray(image.dataobj), image.affine), path)


WRITERS = {
    "one.nii.gz": through_nibabel(nib.Nifti1Image),
    "two.nii": through_nibabel(nib.Nifti2Image),
    "pair.img": through_nibabel(nib.Nifti1Pair),
    "spm.img": through_nibabel(nib.Spm2AnalyzeImage),
    "a.mgz": through_nibabel(nib.MGHImage),
    "a.nrrd": through_itk,
    "a.mha": through_itk,
    "a.mnc": phantoms.write_minc1,
    "series": phantoms.write_dicom,
    "enhanced.dcm": phantoms.write_enhanced_dicom,
}


def positions(voxels, affine):
    """Where each value lies in the world."""
    return nib.affines.apply_affine(affine, np.transpose(np.unravel_index(voxels.argsort(None), voxels.shape)))


@given(orientations, spacings, angles)
def test_every_voxel_keeps_its_place_in_the_world(tmp_path_factory, orientation, spacing, turn):
    affine = nib.affines.from_matvec(nib.eulerangles.euler2mat(*turn) * spacing, [4, -8, 15])
    image, folder = nib.Nifti1Image(VOXELS, affine).as_reoriented(orientation), tmp_path_factory.mktemp("formats")
    for name, write in WRITERS.items():
        write(folder / name, image)
        scan = read_scan(folder / name)
        assert np.allclose(positions(scan.voxels, scan.affine), positions(VOXELS, affine), atol=0.01), name
        assert not scan.notes, name


@given(orientations, spacings, angles)
def test_a_map_has_its_scans_grid_in_both_forms(tmp_path_factory, orientation, spacing, turn):
    affine = nib.affines.from_matvec(nib.eulerangles.euler2mat(*turn) * spacing, [4, -8, 15])
    image, path = (
        nib.Nifti1Image(VOXELS % 4, affine).as_reoriented(orientation),
        tmp_path_factory.mktemp("map") / "a.nii",
    )
    write_map(path, np.asarray(image.dataobj), image.affine)
    written = nib.load(path)
    assert np.array_equal(written.dataobj, image.dataobj) and np.allclose(written.get_sform(), image.affine, atol=1e-4)
    assert np.allclose(written.get_qform(), image.affine, atol=0.01)


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "series"])
@pytest.mark.parametrize("share", [0, 0.05, 0.4, 0.9])
def test_a_cut_file_is_refused_in_one_line(name, share, tmp_path):
    path = tmp_path / name
    WRITERS[name](path, nib.Nifti1Image(VOXELS, np.eye(4)))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    (line,) = refusal(read_scan, path).splitlines()
    assert line.startswith(f"{path}: ")


def test_minc_2_agrees_with_minc_1():
    one, two = (read_scan(NIBABEL / f"minc{version}_1_scale.mnc") for version in (1, 2))
    one, two = (nib.as_closest_canonical(nib.Nifti1Image(scan.voxels, scan.affine)) for scan in (one, two))
    assert np.allclose(one.dataobj, two.dataobj) and np.allclose(one.affine, two.affine)
    assert all("a 4D series" in refusal(read_scan, NIBABEL / f"minc{version}_4d.mnc") for version in (1, 2))


def test_label_maps_in_another_order_are_understood_or_refused(tmp_path):
    ours = np.asarray(phantoms.tissues().dataobj)

    def read(name, codes):
        nib.save(nib.Nifti1Image(codes.astype(np.uint8), phantoms.AFFINE), tmp_path / name)
        return np.take(DSEG, read_tissues(tmp_path / name)[0])

    ignoring = np.where(np.indices(ours.shape)[2] < 30, 9, ours)
    assert np.array_equal(read("ignoring.nii", ignoring), ignoring)
    fast = np.take([0, 2, 3, 1], ours)
    assert np.array_equal(read("OAS1_0001_MR1_mpr_n4_anon_111_t88_masked_gfc_fseg.img", fast), ours)
    assert "looks like 1 CSF, 2 GM and 3 WM" in refusal(read, "seg.nii", fast)
    assert "monai-ad cohort mrbrains18" in refusal(read, "segm.nii", VOXELS % 9)
