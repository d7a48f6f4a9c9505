"""Choosing the T1 series of a DICOM folder."""

import re
from pathlib import Path

from monai_ad.errors import InputError
from monai_ad.io.itk_formats import dicom_series

_T1 = re.compile(r"t1|mp.?rage|^mpr(?![a-z])|spgr|bravo|tfe|tfl", re.IGNORECASE)
_OTHER = re.compile(r"t2|flair|locali[sz]er|scout|survey|dwi|dti|diff|bold|fmri|swi|asl|field.?map", re.IGNORECASE)
_MIN_SLICES = 10


def names_t1(description: str) -> bool:
    """Whether a series description names a T1 sequence and no other."""
    return bool(_T1.search(description)) and not _names_other(description)


def _names_other(description: str) -> bool:
    return bool(_OTHER.search(description)) and not re.search(r"t1.?flair", description, re.IGNORECASE)


def t1_series(folder: Path) -> dict[str, list[str]]:
    """The files of each series in ``folder`` that may be a T1 volume, by series number.

    A series that is described as something else, or is a few slices with no T1 in its name, is passed over.
    """
    series = dicom_series(folder)
    chosen: dict[str, list[str]] = {}
    for tags, files in series:
        described = tags["description"]
        if not _names_other(described) and (len(files) >= _MIN_SLICES or len(series) == 1 or _T1.search(described)):
            number = tags["number"] if tags["number"].isdecimal() else "0"
            chosen[f"{number}.{len(chosen)}" if number in chosen else number] = files
    return dict(sorted(chosen.items(), key=lambda item: float(item[0])))


def only_t1_series(folder: Path) -> list[str]:
    series = t1_series(folder)
    if len(series) != 1:
        raise InputError(f"holds {len(series)} T1 DICOM series, where one is needed")
    return next(iter(series.values()))
