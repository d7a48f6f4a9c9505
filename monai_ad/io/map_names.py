"""Where each scan's maps lie in an output folder: in ``maps``, or as BIDS derivatives."""

import logging
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from monai_ad import __version__
from monai_ad.io.files import read_json, write_json, write_text
from monai_ad.io.inputs import RECORDS, stem

logger = logging.getLogger(__name__)

KINDS = ("dseg", "mask")
_DESCRIPTION = "dataset_description.json"
_BIDS_NAME = re.compile(r"sub-[a-zA-Z0-9+]+(_[a-z]+-[a-zA-Z0-9+]+)*_T1w")
_LOOKUP = "index\tname\tabbreviation\n1\tGray Matter\tGM\n2\tWhite Matter\tWM\n3\tCerebrospinal Fluid\tCSF\n"


def entities(image: str) -> dict[str, str]:
    """The entities in the name of a BIDS T1 image, in order. Any other name has none."""
    return dict(re.findall(r"([a-z]+)-([^_]+)", stem(image))) if _BIDS_NAME.fullmatch(stem(image)) else {}


def place_maps(images: Mapping[str, str], folder: Path) -> dict[str, dict[str, str]]:
    """The safe paths within ``folder`` of each image's maps, by the image's key and the map's kind.

    BIDS images get derivatives, and the folder then gets a dataset's own files. Other images go to ``maps``, as do
    those that share a name, which also get a part of their key.
    """
    names = {key: re.sub(r"[^\w.-]+", "_", stem(image)).strip(".-")[:60] or "scan" for key, image in images.items()}
    counts = Counter(name.casefold() for name in names.values())
    names = {key: name if counts[name.casefold()] == 1 else f"{name}_{key[:8]}" for key, name in names.items()}
    paths = {key: {kind: f"maps/{name}_{kind}.nii.gz" for kind in KINDS} for key, name in names.items()}
    bids = {key: _derivatives(found) for key, image in images.items() if (found := entities(image))}
    counts = Counter(maps["dseg"].casefold() for maps in bids.values())
    bids = {key: maps for key, maps in bids.items() if counts[maps["dseg"].casefold()] == 1}
    return paths | bids if bids and _claim_dataset(folder) else paths


def is_derivative(image: str) -> bool:
    """Whether ``image`` is a map that an earlier run wrote as a BIDS derivative."""
    named = re.fullmatch(r"sub-.+_(dseg|mask)\.nii\.gz", Path(image).name)
    return bool(named) and any((folder / RECORDS).exists() for folder in Path(image).parents[2:4])


def _derivatives(source: dict[str, str]) -> dict[str, str]:
    folder = "/".join([*(f"{key}-{source[key]}" for key in ("sub", "ses") if key in source), "anat"])
    mask = source | {"desc": f"{source['desc']}Intracranial" if "desc" in source else "intracranial"}
    return {
        kind: f"{folder}/{'_'.join(map('-'.join, own.items()))}_{kind}.nii.gz"
        for kind, own in zip(KINDS, (source, mask), strict=True)
    }


def _claim_dataset(folder: Path) -> bool:
    """Make ``folder`` our derivative dataset, unless it holds a part of somebody else's."""
    if _is_ours(folder / _DESCRIPTION):
        return True
    if any(any(folder.glob(name)) for name in (_DESCRIPTION, "dseg.tsv", ".bidsignore", "sub-*")):
        logger.warning("%s: holds other BIDS files, so the maps go to its folder maps", folder)
        return False
    description = {"Name": "monai-ad tissue maps", "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
    write_json(folder / _DESCRIPTION, description | {"GeneratedBy": [{"Name": "monai-ad", "Version": __version__}]})
    write_text(folder / "dseg.tsv", _LOOKUP)
    write_text(folder / ".bidsignore", "/*.csv\n/*.html\n/*.png\n/metrics.json\n/maps\n")
    return True


def _is_ours(description: Path) -> bool:
    try:
        return bool(read_json(description)["GeneratedBy"][0]["Name"] == "monai-ad")
    except (OSError, ValueError, LookupError, TypeError):
        return False
