"""Synthetic scans made from nilearn's ICBM152 brain. They test code, and back no claim of accuracy."""

import shutil
from functools import cache

import nibabel as nib
import numpy as np
import pydicom
from nilearn import datasets
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, RLELossless, generate_uid
from scipy import ndimage
from scipy.io import netcdf_file

from tests.running import write_rows

STAGES = (("CN", 0), ("sMCI", 0.5), ("pMCI", 1), ("AD", 2))


@cache
def _template():
    return datasets.load_mni152_template()


def _halved(image):
    padded = np.pad(image.get_fdata()[:196, :232, :188], [(0, 0), (0, 0), (12, 0)])
    return padded.reshape(98, 2, 116, 2, 100, 2).mean((1, 3, 5))


@cache
def _parts():
    maps = datasets.load_mni152_brain_mask(), datasets.load_mni152_gm_template(), datasets.load_mni152_wm_template()
    return [_halved(image) for image in (_template(), *maps)]


AFFINE = nib.affines.from_matvec(2 * np.eye(3), [-97.5, -133.5, -83.5])


def head(*, seed=0, skull=True):
    """A 2 mm head: the brain within shells of fluid, bone and scalp."""
    brain, mask, _, _ = _parts()
    depth = ndimage.distance_transform_edt(mask < 0.5)
    shells = np.select([depth == 0, depth <= 1, depth <= 3, depth <= 6], [0, 0.2, 0.08, 0.9])
    noise = np.random.default_rng(seed).normal(0, 0.01, brain.shape)
    voxels = np.abs(np.maximum(brain, shells) + noise) * (skull | (depth == 0))
    return nib.Nifti1Image((1000 * voxels).astype(np.int16), AFFINE)


def tissues():
    """The atlas's own tissue map for ``head``."""
    _, mask, gm, wm = _parts()
    return nib.Nifti1Image(((np.argmax([gm, wm, mask - gm - wm], 0) + 1) * (mask > 0.5)).astype(np.uint8), AFFINE)


def label_map():
    """``tissues`` in SynthSeg's codes, with soft tissue around it."""
    codes = np.asarray(tissues().dataobj)
    around = ndimage.binary_dilation(codes > 0, iterations=5)
    return nib.Nifti1Image(np.where(codes > 0, np.take([0, 3, 2, 24], codes), 207 * around).astype(np.uint8), AFFINE)


def slab_cohort(folder, *, people, seed=0, cohort="phantom"):
    """A manifest of aligned slabs in four stages, in which fluid replaces more and more of each hippocampus."""
    slab = _template().slicer[40:157, 96:120, 20:104]
    x, _, z = np.moveaxis(nib.affines.apply_affine(slab.affine, np.moveaxis(np.indices(slab.shape), 0, -1)), -1, 0)
    distance, rng, rows = np.hypot(np.abs(x) - 32, z + 10), np.random.default_rng(seed), []
    for person in range(people):
        stage = person % len(STAGES)
        voxels = np.where(distance < 3 * stage, 0.2, slab.get_fdata()) + rng.normal(0, 0.02, slab.shape)
        path = folder / f"{person}.nii"
        nib.save(nib.Nifti1Image(np.abs(voxels).astype(np.float32), slab.affine), path)
        labels = dict(zip(("diagnosis", "cdr"), STAGES[stage], strict=True))
        rows.append({"subject": f"{person:03}", "image": str(path), "space": "ICBM152", "cohort": cohort, **labels})
    return write_rows(folder / "manifest.csv", rows)


def write_dicom(folder, image, *, number=1, description="T1 MPRAGE", skip=()):
    """``image`` as a DICOM series of axial slices, in files whose names are out of order."""
    folder.mkdir(exist_ok=True)
    lps, voxels = np.diag([-1, -1, 1, 1]) @ image.affine, np.asarray(image.dataobj).astype(np.uint16)
    spacing, series = nib.affines.voxel_sizes(lps), generate_uid()
    for name, index in enumerate(np.random.default_rng(0).permutation(voxels.shape[2])):
        file = pydicom.Dataset()
        file.file_meta = pydicom.dataset.FileMetaDataset()
        file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        file.SOPClassUID, file.SOPInstanceUID, file.SeriesInstanceUID = MRImageStorage, generate_uid(), series
        file.Modality, file.SeriesNumber, file.SeriesDescription = "MR", number, description
        file.PatientName = "SECRET^NAME"
        file.ImageOrientationPatient = (lps[:3, :2] / spacing[:2]).T.ravel().round(6).tolist()
        file.ImagePositionPatient = nib.affines.apply_affine(lps, [0, 0, index]).round(4).tolist()
        file.PixelSpacing = spacing[1::-1].round(6).tolist()
        file.set_pixel_data(np.ascontiguousarray(voxels[:, :, index].T), "MONOCHROME2", 16)
        if index not in skip:
            file.save_as(folder / f"IM{number}_{name}", enforce_file_format=True)
    return folder


def write_enhanced_dicom(path, image, *, skip=(), compress=False):
    """``image`` as one multi-frame file, with its frames out of order and each on its own scale."""
    slices = [
        pydicom.dcmread(file) for file in sorted(write_dicom(path.with_suffix(".slices"), image, skip=skip).iterdir())
    ]
    shutil.rmtree(path.with_suffix(".slices"))

    def group(**sequences):
        result = pydicom.Dataset()
        for name, tags in sequences.items():
            item = pydicom.Dataset()
            item.update(tags)
            setattr(result, name, [item])
        return result

    frames = [
        group(
            PlanePositionSequence={"ImagePositionPatient": one.ImagePositionPatient},
            PixelValueTransformationSequence={"RescaleSlope": 0.5 ** (1 + place % 3), "RescaleIntercept": -3},
        )
        for place, one in enumerate(slices)
    ]
    file, stored = slices[0], np.stack([(one.pixel_array + 3) << (1 + place % 3) for place, one in enumerate(slices)])
    file.SOPClassUID, file.PerFrameFunctionalGroupsSequence = EnhancedMRImageStorage, frames
    file.SharedFunctionalGroupsSequence = [
        group(
            PlaneOrientationSequence={"ImageOrientationPatient": file.ImageOrientationPatient},
            PixelMeasuresSequence={"PixelSpacing": file.PixelSpacing},
        )
    ]
    del file.ImagePositionPatient, file.ImageOrientationPatient, file.PixelSpacing
    file.set_pixel_data(stored, "MONOCHROME2", 16)
    if compress:
        file.compress(RLELossless)
    file.save_as(path, enforce_file_format=True)
    return path


def write_minc1(path, image):
    """``image`` as MINC 1, whose slowest axis comes first and has a direction of its own, like each other axis."""
    steps = nib.affines.voxel_sizes(image.affine) * [-1, 1, 1]
    cosines = image.affine[:3, :3] / steps
    names, starts = ("xspace", "yspace", "zspace"), np.linalg.solve(cosines, image.affine[:3, 3])
    with netcdf_file(path, "w") as file:
        for name, size, step, start, cosine in zip(names, image.shape, steps, starts, cosines.T, strict=True):
            file.createDimension(name, size)
            axis = file.createVariable(name, "i", ())
            axis.spacing, axis.step, axis.start, axis.direction_cosines = "regular__", step, start, cosine
        file.createVariable("image", "f", names[::-1])[:] = image.get_fdata().T
        for name in ("image-min", "image-max"):
            file.createVariable(name, "d", ())
    return path
