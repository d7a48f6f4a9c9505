"""Finding the T1 series among the DICOM files of a folder."""

import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from monai_ad.errors import InputError

_T1 = re.compile(r"t1|mp.?rage|^mpr(?![a-z])|spgr|bravo|tfe|tfl", re.IGNORECASE)
_OTHER = re.compile(r"t2|flair|locali[sz]er|scout|survey|dwi|dti|diff|bold|fmri|swi|asl|field.?map", re.IGNORECASE)
_MIN_SLICES = 10
_MAX_T1_ECHO_MS = 40
#: The files of one volume agree on all of these.
_SHARED = ("SeriesInstanceUID", "SeriesNumber", "ImageType", "EchoNumbers", "Rows", "Columns", "SamplesPerPixel")
_OTHER_TAGS = ("SeriesDescription", "ProtocolName", "Modality", "EchoTime", "NumberOfFrames", "ImageOrientationPatient")


@dataclass
class _Stack:
    """Parallel images of one kind from one series, with the header of the first."""

    header: pydicom.Dataset
    files: list[str] = field(default_factory=list)
    slices: int = 0


def is_dicom(path: Path) -> bool:
    """By its suffix, its marker, or the first tag of an old file that has no preamble."""
    if path.suffix.lower() in (".dcm", ".ima"):
        return True
    with path.open("rb") as stream:
        start = stream.read(132)
    return start[128:] == b"DICM" or start[:4] in (bytes([8, 0, element, 0]) for element in (0, 5, 8, 0x12, 0x16))


def read_dicom(path: str | Path, **options: Any) -> pydicom.Dataset:
    file = pydicom.dcmread(path, force=True, **options)
    file.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    return file


def names_t1(description: str) -> bool:
    """Whether a series description names a T1 sequence and no other."""
    return bool(_T1.search(description)) and not _names_other(description)


def _names_other(description: str) -> bool:
    return bool(_OTHER.search(description)) and not re.search(r"t1.?flair", description, re.IGNORECASE)


def t1_series(folder: Path) -> dict[str, list[str]]:
    """The files of each series in ``folder`` that may be a T1 volume, by series number.

    Other sequences, phase and colour images, and a few slices with no T1 in their name are passed over. So are
    other modalities beside MR, and derived images beside an original.
    """
    with warnings.catch_warnings(action="ignore"):  # scanners bend the standard, and pydicom would quote them
        stacks = _stacks(folder)
        chosen = [stack for stack in stacks if _may_be_t1(stack, stacks)]
        chosen = [stack for stack in chosen if stack.header.get("Modality") == "MR"] or chosen
        chosen = [stack for stack in chosen if "DERIVED" not in _kind(stack)] or chosen
    series: dict[str, list[str]] = {}
    for number, files in sorted((int(stack.header.get("SeriesNumber") or 0), stack.files) for stack in chosen):
        series[f"{number}.{len(series)}" if str(number) in series else str(number)] = files
    return series


def only_t1_series(folder: Path) -> list[str]:
    series = t1_series(folder)
    if len(series) != 1:
        raise InputError(f"holds {len(series)} T1 DICOM series, where one is needed")
    return next(iter(series.values()))


def _stacks(folder: Path) -> list[_Stack]:
    stacks: dict[tuple[str, ...], list[_Stack]] = {}
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".") and path.is_file()):
        try:
            if not is_dicom(path):
                continue
            header = read_dicom(path, stop_before_pixels=True, specific_tags=[*_SHARED, *_OTHER_TAGS])
            key, axes = tuple(str(header.get(tag)) for tag in _SHARED), _axes(header)
            frames = int(header.get("NumberOfFrames") or 1)
        except Exception:  # a stray file must not spoil the folder, and a damaged slice shows as a gap
            continue
        if header.get("Rows"):
            similar = stacks.setdefault(key, [])
            stack = next((stack for stack in similar if np.allclose(_axes(stack.header), axes, atol=1e-3)), None)
            if stack is None:
                similar.append(stack := _Stack(header))
            stack.files.append(str(path))
            stack.slices += frames
    return [stack for similar in stacks.values() for stack in similar]


def _axes(header: pydicom.Dataset) -> np.ndarray:
    return np.array(header.get("ImageOrientationPatient") or [0] * 6, float).reshape(6)


def _kind(stack: _Stack) -> set[str]:
    return set(re.findall(r"\w+", str(stack.header.get("ImageType"))))


def _may_be_t1(stack: _Stack, stacks: list[_Stack]) -> bool:
    header = stack.header
    described = str(header.get("SeriesDescription") or header.get("ProtocolName") or "")
    if _names_other(described) or _kind(stack) & {"P", "PHASE"} or header.get("SamplesPerPixel", 1) != 1:
        return False
    if not names_t1(described) and float(header.get("EchoTime") or 0) > _MAX_T1_ECHO_MS:
        return False
    series = [other for other in stacks if other.header.get("SeriesInstanceUID") == header.get("SeriesInstanceUID")]
    if 2 * stack.slices < max(other.slices for other in series):  # such as a planning image stored with the series
        return False
    return stack.slices >= _MIN_SLICES or len(stacks) == 1 or (names_t1(described) and stack.slices > 1)
