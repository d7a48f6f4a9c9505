"""DICOM as scanners write it. The files that come with pydicom and nibabel are real ones."""

import gzip
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
from pydicom.uid import generate_uid

from monai_ad.io.inputs import find_scans
from monai_ad.io.scans import read_scan
from tests.phantoms import write_dicom, write_enhanced_dicom
from tests.running import refusal

PYDICOM = Path(pydicom.__file__).parent / "data/test_files"
VOXELS = np.random.default_rng(0).integers(0, 999, (6, 7, 12)).astype(np.int16)
SAGITTAL = nib.eulerangles.euler2mat(0.2, -0.1, 0.15) @ [[0, 0, 1.2], [-1, 0, 0], [0, -0.9, 0]]
IMAGE = nib.Nifti1Image(VOXELS, nib.affines.from_matvec(SAGITTAL, [4, -8, 15]))


def is_the_image(source):
    scan = read_scan(source)
    ours, theirs = (nib.as_closest_canonical(image) for image in (nib.Nifti1Image(scan.voxels, scan.affine), IMAGE))
    return np.array_equal(ours.dataobj, theirs.dataobj) and np.allclose(ours.affine, theirs.affine, atol=1e-3)


def edit(files, **tags):
    for path in files:
        file = pydicom.dcmread(path)
        file.update(tags)
        file.save_as(path)


@pytest.mark.parametrize("form", ["plain", "compressed", "no preamble"])
def test_each_slice_has_its_own_scale(form, tmp_path):
    for index, path in enumerate(sorted(write_dicom(tmp_path, IMAGE).iterdir())):
        file = pydicom.dcmread(path)
        file.set_pixel_data((file.pixel_array + index) << index % 3, "MONOCHROME2", 16)
        file.RescaleSlope, file.RescaleIntercept = 0.5 ** (index % 3), -index
        if form == "compressed":
            file.compress(pydicom.uid.RLELossless)
        elif form == "no preamble":
            file = pydicom.Dataset(dict(file))
        file.save_as(path, implicit_vr=form == "no preamble")
    assert is_the_image(tmp_path)


@pytest.mark.parametrize("compress", [False, True])
def test_the_frames_of_an_enhanced_file_are_placed_and_scaled(compress, tmp_path):
    path = write_enhanced_dicom(tmp_path / "IM1", IMAGE, compress=compress)
    assert is_the_image(path) and is_the_image(find_scans(tmp_path)[0]["files"])
    assert "slice is missing" in refusal(read_scan, write_enhanced_dicom(tmp_path / "IM2", IMAGE, skip=[4]))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_philips_mprage_agrees_with_nibabels_reader(tmp_path):
    from nibabel.nicom.dicomwrappers import wrapper_from_data

    with gzip.open(Path(nib.__file__).parent / "nicom/tests/data/philips_mprage.dcm.gz") as stream:
        file = pydicom.dcmread(stream)
    file.Rows, file.Columns = 6, 8  # its pixels were erased
    file.PixelData = np.arange(176 * 6 * 8, dtype=np.uint16).tobytes()
    file.save_as(tmp_path / "IM_0001")
    scan, other = read_scan(tmp_path), wrapper_from_data(file)
    ours = nib.as_closest_canonical(nib.Nifti1Image(scan.voxels, scan.affine))
    theirs = nib.as_closest_canonical(nib.Nifti1Image(other.get_data(), np.diag([-1, -1, 1, 1]) @ other.affine))
    slope = file.PerFrameFunctionalGroupsSequence[0].PixelValueTransformationSequence[0].RescaleSlope
    assert np.allclose(ours.dataobj, slope * theirs.dataobj) and np.allclose(ours.affine, theirs.affine, atol=0.01)


@pytest.mark.parametrize("encoding", ["implicit", "bigendian", "RLE", "jpeg_ls_lossless", "jp2klossless"])
def test_every_encoding_of_a_real_slice(encoding, tmp_path):
    file = pydicom.dcmread(PYDICOM / f"MR_small_{encoding}.dcm")
    for index in range(3):
        file.ImagePositionPatient[2], file.EchoTime, file.RescaleSlope, file.RescaleIntercept = index, 3, 1 + index, -5
        file.save_as(tmp_path / str(index))
    plain = pydicom.dcmread(PYDICOM / "MR_small.dcm").pixel_array
    assert np.array_equal(read_scan(tmp_path).voxels.T, [slope * plain - 5 for slope in (1, 2, 3)])


def test_only_the_t1_of_a_mixed_folder_is_read(tmp_path):
    write_dicom(tmp_path, IMAGE)
    others = {
        2: {"ImageType": ["DERIVED", "SECONDARY", "MPR"]},
        3: {"ImageType": ["ORIGINAL", "PRIMARY", "P"]},
        4: {"SeriesDescription": "", "EchoTime": 100},
        5: {"SeriesDescription": "head", "Modality": "CT"},
    }
    for number, tags in others.items():
        edit(write_dicom(tmp_path, IMAGE, number=number).glob(f"IM{number}_*"), **tags)
    shutil.copy(tmp_path / "IM1_3", tmp_path / "IM1_3 copy")
    planning = shutil.copy(tmp_path / "IM1_4", tmp_path / "planning")
    edit([planning], SOPInstanceUID=generate_uid(), ImageOrientationPatient=[1, 0, 0, 0, 1, 0])
    strays = ("test-SR", "rtstruct", "SC_rgb_jpeg", "MR_truncated", "JPEG2000-embedded-sequence-delimiter", "badVR")
    for path in (*(PYDICOM / f"{name}.dcm" for name in strays), PYDICOM / "dicomdirtests/DICOMDIR"):
        shutil.copy(path, tmp_path)
    (tmp_path / "empty.dcm").touch()
    (row,) = find_scans(tmp_path)
    assert is_the_image(row["files"]) and is_the_image(tmp_path)


@pytest.mark.parametrize(("keep", "message"), [(200, "slice is missing"), (-20, "damaged")])
def test_a_cut_slice_fails_its_series(keep, message, tmp_path):
    path = write_dicom(tmp_path, IMAGE) / "IM1_2"
    path.write_bytes(path.read_bytes()[:keep])
    text = refusal(read_scan, find_scans(tmp_path)[0]["files"])
    assert text.startswith(str(tmp_path)) and message in text


def test_one_slice_points_to_its_folder():
    assert "give the folder" in refusal(read_scan, PYDICOM / "MR_small.dcm")
