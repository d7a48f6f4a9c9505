"""A trained bundle on disk, and its record of how it was trained."""

import shutil
from collections.abc import Mapping, Sequence
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import torch

from monai_ad.cohorts.people import leaks
from monai_ad.cohorts.splits import Fit
from monai_ad.errors import InputError
from monai_ad.io.files import atomic, digest, read_json, write_json, write_text
from monai_ad.io.manifest import refuse
from monai_ad.io.weights import save_tensors
from monai_ad.labels import TASKS
from monai_ad.transforms.atlas_slices import listed

FORMAT_VERSION = 1
RECORD = "models/training.json"
FINE_TUNED = "fine_tuned"
SEGMENTATION, CLASSIFICATION = "brain_tissue_segmentation", "alzheimer_classification"
#: The settings that belong to one run's files and people, and that its bundle's configs do not inherit.
_PASSING = ("axes", "folds", "repeats", "weights", "label_maps")
CONFIGS = ("inference.json", "train.json", "evaluate.json", "multi_gpu_train.json")
_PACKAGES = ("monai-ad", "monai", "torch", "timm", "pytorch-ignite", "numpy", "scikit-learn", "nibabel")
_CARD = f"""# A model trained with monai-ad

Task: {{task}}. {{people}} It is for research, not diagnosis. It needs the `monai-ad` package.

```
python -m monai.bundle run --config_file $B/configs/inference.json --bundle_root $B --dataset_dir IN --output_dir OUT
```

`{RECORD}` has its settings. `weights_license.txt` and `data_license.txt` have the terms of the parts
that came with monai-ad. The terms of its own training data apply as well.
"""


def shipped(name: str) -> Path:
    """The folder of a bundle that comes with the package."""
    return Path(str(resources.files("monai_ad.bundles"))) / name


def read_record(bundle: str | Path) -> dict[str, Any]:
    path = Path(str(bundle), RECORD)
    if not path.is_file():
        raise InputError(f"{Path(str(bundle)).absolute()}: not a trained monai-ad bundle, as it has no {RECORD}")
    try:
        record = read_json(path)
    except ValueError as error:
        raise InputError(f"{path}: damaged ({error})") from error
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f"{bundle}: has format version {record['format_version']}, so it needs a newer monai-ad")
    return record


def fine_tuned(folder: Path) -> list[Path]:
    """The finished bundles that fine-tuning has numbered in ``folder``, oldest first."""
    return sorted(path.parents[1] for path in folder.glob(f"[0-9]*/{RECORD}"))


def weight_choices(bundle: str | Path) -> list[str]:
    """The weights that MONAI Label may offer, relative to ``models``. By itself it may take the atlas for them."""
    tuned = fine_tuned(Path(str(bundle), FINE_TUNED))
    return ["model.pt", *(f"../{FINE_TUNED}/{folder.name}/models/model.pt" for folder in tuned)]


def segmenter_files(bundle: str | Path, fits: Sequence[Fit]) -> dict[str, str]:
    """The weights and atlas of a tissue run, or of the ``default`` one. It must not have seen who ``fits`` score."""
    root = _segmenter_root(bundle)
    record = read_record(root)
    if record["settings"]["task"] != "tissue":
        raise InputError(f"{root}: is a classifier, and the segmenter must be a tissue run")
    scored = {row["origin"]: row for fit in fits for row in fit.test}
    refuse(leaks(list(scored.values()), record["people"], model="the segmenter"))
    return {"segmenter.pt": str(root / "models/model.pt"), "atlas.pt": str(root / "models/atlas.pt")}


def segmenter_settings(bundle: str | Path, *, needs_structures: bool) -> dict[str, Any]:
    """How the segmenter ``bundle``, or ``kmeans``, differs from the shipped one."""
    settings = read_record(_segmenter_root(bundle))["settings"]
    if settings.get("architecture") != "unet2d":
        return {"method": "kmeans"} if bundle == "kmeans" else {}
    if needs_structures:
        raise InputError(f"{bundle}: a 2D U-Net has no hippocampus for the default classifier; add --preset or --input")
    return {key: settings[key] for key in ("architecture", "strip", "width", "size", "clahe")}


def _segmenter_root(bundle: str | Path) -> Path:
    return shipped(SEGMENTATION) if bundle in ("default", "kmeans") else Path(str(bundle))


def completed(settings: Mapping[str, Any]) -> dict[str, Any]:
    """``settings``, with the values that release 0.1.0 used for those that it did not record."""
    own: dict[str, Any] = {"architecture": "temporal", "optimizer": "adam", "input": "whole", "segmenter_settings": {}}
    own["context"] = False
    if settings["task"] == "tissue":
        own = {"architecture": "unet3d", "optimizer": "muon", "strip": "network"}
    return {**own, "schedule": "linear", "validation_share": 0, **settings}


def recorded_weights(weights: str) -> str:
    """``weights`` as a run records it: a file is named by its content, as its path means nothing elsewhere."""
    return f"sha256:{digest(weights)}" if Path(weights).is_file() else weights


def describe(record: Mapping[str, Any]) -> str:
    """One sentence on whom a model was trained."""
    people = record["people"]
    ages = " aged {:.0f} to {:.0f}".format(*people["ages"]) if people["ages"] else ""
    cohorts = " and ".join(name.upper().replace("OASIS", "OASIS-").rstrip("-") for name in people["cohorts"] if name)
    source = f" from {cohorts}{' and elsewhere' * ('' in people['cohorts'])}" if cohorts else ""
    return f"The model was trained on {people['count']} people{ages}{source}, and may not hold for others."


def write_bundle(
    folder: Path,
    *,
    template: Path,
    network: torch.nn.Module,
    files: Mapping[str, str],
    settings: Mapping[str, Any],
    people: Mapping[str, Any],
) -> None:
    """Make ``folder`` a bundle that stands alone: the configs of ``template``, set to build ``network``.

    The record is removed first and written last, so a folder that was interrupted is not taken for a bundle.
    """
    (folder / RECORD).unlink(missing_ok=True)
    copies = {f"models/{name}": source for name, source in files.items()}
    terms = [f"docs/{path.name}" for path in template.glob("docs/*_license.txt")]
    copies |= {name: str(template / name) for name in ("LICENSE", "configs/logging.conf", *terms)}
    for name, source in copies.items():
        with atomic(folder / name) as partial:
            shutil.copyfile(source, partial)
    state = {
        name: tensor.cpu().clone(memory_format=torch.contiguous_format) for name, tensor in network.state_dict().items()
    }
    save_tensors(folder / "models/model.pt", state)
    for path in filter(Path.exists, (template / "configs" / name for name in CONFIGS)):
        config = read_json(path)
        inherited = {key: value for key, value in settings.items() if key in config and key not in _PASSING}
        if "segmenter" in config and inherited.pop("segmenter_settings", None) == {"method": "kmeans"}:
            inherited["segmenter"] = "kmeans"
        write_json(folder / "configs" / path.name, config | inherited)
    versions = {name: metadata.version(name) for name in _PACKAGES}
    record = {"format_version": FORMAT_VERSION, "settings": settings, "packages": versions, "people": people}
    write_json(folder / "configs/metadata.json", _metadata(template, record))
    write_text(folder / "docs/README.md", _CARD.format(task=settings["task"], people=describe(record)))
    write_json(folder / RECORD, record)


def _metadata(template: Path, record: Mapping[str, Any]) -> dict[str, Any]:
    """The template's metadata, with this model's classes and without the template's data and scores."""
    meta = read_json(template / "configs/metadata.json")
    meta["data_source"] = describe(record)
    meta["required_packages_version"] = {name: metadata.version(name) for name in meta["required_packages_version"]}
    settings, tensors = completed(record["settings"]), meta["network_data_format"]
    image, output = tensors["inputs"]["image"], tensors["outputs"]["pred"]
    classes = TASKS.get(settings["task"])
    if classes:
        meta["task"] = f"Classification of T1 brain MRI as {' or '.join(classes)}"
        meta["description"] = f"The probabilities of {', '.join(classes)} (task {settings['task']}) for a T1 brain scan"
    elif settings["architecture"] == "unet2d":
        meta["description"] = "Intracranial mask, GM, WM and CSF from a T1 head, by a 2D U-Net"
    if settings["architecture"] == "slices":
        names = {str(index): "{} {:g} mm".format(*place) for index, place in enumerate(listed(settings["slices"]))}
        image.update(spatial_shape=[settings["size"]] * 2, num_channels=len(names), channel_def=names)
        image["value_range"] = [0, 1]
    if settings["architecture"] == "unet2d":
        image.update(spatial_shape=[settings["size"]] * 2, value_range=[])
        output["spatial_shape"], classes = image["spatial_shape"], ("background", "GM", "WM", "CSF")
    if classes:
        output.pop("description", None)
        output.update(num_channels=len(classes), channel_def={str(index): name for index, name in enumerate(classes)})
    return meta
