import itk
import nibabel as nib
import numpy as np
import pytest

from monai_ad.io.inputs import find_scans
from monai_ad.io.label_maps import read_tissues
from monai_ad.io.scans import read_scan
from tests.phantoms import write_dicom
from tests.running import refusal

VOXELS = np.random.default_rng(0).integers(0, 999, (6, 7, 12)).astype(np.int16)
AFFINE = nib.affines.from_matvec(nib.eulerangles.euler2mat(0.2, -0.1, 1.4) * [1, 1.5, 2], [4, -8, 15])
IMAGE = nib.Nifti1Image(VOXELS, AFFINE)


def saved(path, voxels=VOXELS, kind=nib.Nifti1Image):
    nib.save(kind(voxels, AFFINE), path)
    return path


@pytest.mark.parametrize(
    "name", ["a.nii", "a.NII.GZ", "two.nii.gz", "a.img", "a.mgz", "a.nrrd", "a.mha", "a.mhd", "dicom"]
)
def test_every_format_gives_the_same_scan(name, tmp_path):
    path = tmp_path / name
    if name == "dicom":
        write_dicom(path, IMAGE)
    elif path.suffix in (".nrrd", ".mha", ".mhd"):
        itk.imwrite(itk.imread(saved(tmp_path / "source.nii")), path)
    else:
        saved(path, kind=nib.Nifti2Image if name.startswith("two") else nib.Nifti1Image)
    scan = read_scan(path)
    assert np.array_equal(scan.voxels, VOXELS) and np.allclose(scan.affine, AFFINE, atol=1e-3) and not scan.notes


@pytest.mark.parametrize(
    ("voxels", "message"),
    [
        (np.stack([VOXELS] * 3, -1), "a 4D series"),
        (VOXELS[:, :, :1], "a 2D image"),
        (VOXELS * np.nan, "blank"),
        (VOXELS.astype(np.complex64), "complex"),
    ],
)
def test_what_is_not_a_volume_is_refused_by_name(voxels, message, tmp_path):
    text = refusal(read_scan, saved(tmp_path / "odd.nii", voxels))
    assert text.startswith(str(tmp_path / "odd.nii")) and message in text


def test_a_huge_header_is_refused_before_reading(tmp_path):
    header = IMAGE.header.copy()
    header.set_data_shape((4000, 4000, 4000))
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(100))
    assert "over the limit" in refusal(read_scan, tmp_path / "huge.nii")


def test_an_sform_that_contradicts_the_voxel_sizes_gives_way(tmp_path):
    image = nib.Nifti1Image(VOXELS, None)
    image.header.set_qform(AFFINE, 1)
    image.header.set_sform(np.eye(4), 1)
    nib.save(image, tmp_path / "a.nii")
    scan = read_scan(tmp_path / "a.nii")
    assert np.allclose(scan.affine, AFFINE, atol=1e-4) and "qform" in scan.notes[0]


def test_analyze_files_of_oasis_get_their_true_axes(tmp_path):
    known, other = (
        read_scan(saved(tmp_path / n, kind=nib.AnalyzeImage)) for n in ("OAS1_0001_MR1_mpr-1_anon.img", "a.img")
    )
    assert nib.aff2axcodes(known.affine) == tuple("ASL") and "no orientation" in other.notes[0]


def test_each_t1_series_is_a_scan_and_a_gap_is_refused(tmp_path):
    write_dicom(tmp_path, IMAGE, number=2)
    write_dicom(tmp_path, IMAGE, number=3, description="AX T2 FLAIR")
    write_dicom(tmp_path, IMAGE, number=10, skip=[5])
    (tmp_path / "notes.txt").write_text("stray")
    whole, gapped = find_scans(tmp_path)
    assert whole["subject"].endswith("series-2") and np.array_equal(read_scan(whole["files"]).voxels, VOXELS)
    assert "slice is missing" in refusal(read_scan, gapped["files"])


def test_a_bids_root_gives_only_its_t1_images(tmp_path):
    names = [
        "sub-01/anat/sub-01_T1w",
        "sub-01/anat/sub-01_T2w",
        "sub-02/ses-1/anat/sub-02_ses-1_T1w",
        "derivatives/sub-01_T1w",
    ]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        saved(tmp_path / f"{name}.nii.gz")
    assert [row["subject"] for row in find_scans(tmp_path)] == ["sub-01", "sub-02"]


def test_label_maps_are_rounded_and_unknown_codes_refused(tmp_path):
    exact = read_tissues(saved(tmp_path / "a.nii", VOXELS % 4))[0]
    assert np.array_equal(read_tissues(saved(tmp_path / "b.nii", VOXELS % 4 - 1e-4))[0], exact)
    assert "unknown label codes [4]" in refusal(read_tissues, saved(tmp_path / "c.nii", VOXELS % 5))
    assert "whole numbers" in refusal(read_tissues, saved(tmp_path / "d.nii", VOXELS % 4 / 2))
