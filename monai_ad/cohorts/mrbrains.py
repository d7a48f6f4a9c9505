"""MRBrainS18: a folder for each person, with manual labels of ten structures."""

import re
from pathlib import Path

import numpy as np

from monai_ad.cohorts.download import NO_SCAN, Download, one_per_visit
from monai_ad.errors import InputError
from monai_ad.io.label_maps import read_codes, recode
from monai_ad.io.manifest import Row
from monai_ad.labels import DSEG, MRBRAINS


def read_mrbrains18(download: Download) -> list[Row]:
    """A row for each person. Its ``segm`` still has the challenge's codes: see ``merged_tissues``."""
    labels = {path.parent: path for path, _ in download.files(re.compile(r"segm\.nii(\.gz)?"))}
    aligned = download.files(re.compile(r"reg_T1\.nii(\.gz)?"))
    images = {path.parents[1]: path for path, _ in aligned if path.parent.name == "pre"}
    if not images:
        raise InputError(f"{download.root}: holds no MRBrainS18 images, which are named ID/pre/reg_T1.nii.gz")
    rows = []
    for folder in sorted({*labels, *images}):
        row: Row = {"subject": folder.name, "cohort": "MRBrainS18", "image": images.get(folder)}
        if folder in labels and folder in images:
            row |= {"segm": labels[folder], "label_source": f"{labels[folder].name}, merged to three tissues"}
        else:
            row["reason"] = "no segm.nii.gz" if folder in images else NO_SCAN
        rows.append(row)
    return one_per_visit(rows)


def merged_tissues(segm: Path) -> tuple[np.ndarray, np.ndarray]:
    """A map of the challenge in ``dseg`` codes, with the structures that it does not score ignored, and its affine."""
    codes, affine = read_codes(segm)
    tissues = recode(codes, MRBRAINS.codes, path=segm, expected="MRBrainS18's 0 to 10")
    return np.array(DSEG, np.uint8)[tissues], affine
