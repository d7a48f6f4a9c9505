"""The subcommands that run a model: choose a bundle, fill in its config and run it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai_ad.cohorts.labelled import manifest_path
from monai_ad.engines.trained import CLASSIFICATION, SEGMENTATION, read_record, shipped
from monai_ad.engines.workflow import open_workflow
from monai_ad.errors import InputError
from monai_ad.io.manifest import read_manifest


def predict(inputs: Sequence[str], *, output: str, model: str | None = None, **options: Any) -> None:
    _infer(_bundle(model, "binary"), inputs, output, options)


def segment(inputs: Sequence[str], *, output: str, model: str | None = None, **options: Any) -> None:
    _infer(_bundle(model, "tissue"), inputs, output, options)


def train(manifest: str, *, output: str, task: str = "binary", **options: Any) -> None:
    tissue = task == "tissue"
    for name in ("backbone", "weights", "input", "segmenter", "covariates") if tissue else ("label_maps",):
        if options.get(name) is not None:
            raise InputError(f"--{name} does not apply to the task {task}")
    for name in ("weights", "segmenter", "label_maps"):
        if options.get(name) not in (None, "imagenet", "none", "default", "kmeans"):
            options[name] = Path(options[name])
    if options.get("preset") == "default":
        options["preset"] = None
    if options.get("preset") and options.get("label_maps"):
        raise InputError("--label_maps does not apply to a preset")
    if options.get("strip") and not options.get("preset"):
        raise InputError("--strip applies only to a preset")
    bundle = shipped(SEGMENTATION if tissue else CLASSIFICATION)
    open_workflow(bundle, "train.json", manifest=Path(manifest), output_dir=Path(output), task=task, **options).run()


def evaluate(manifest: str, *, output: str, model: str | None = None, task: str | None = None, **options: Any) -> None:
    if task is None and model is None:
        columns = {column for row in read_manifest(manifest_path(manifest)) for column in row}
        task = "tissue" if "label" in columns and not columns & {"diagnosis", "cdr"} else "binary"
    bundle = _bundle(model, task)
    if task is not None and (trained := read_record(bundle)["settings"]["task"]) != task:
        raise InputError(f"{bundle}: was trained for the task {trained}, not {task}")
    open_workflow(bundle, "evaluate.json", manifest=Path(manifest), output_dir=Path(output), **options).run()


def _bundle(model: str | None, task: str | None) -> Path:
    """The folder of ``model``, or of the shipped bundle. It must segment if ``task`` is tissue, and else classify."""
    if model is None:
        return shipped(SEGMENTATION if task == "tissue" else CLASSIFICATION)
    bundle = Path(model).expanduser()
    segments = read_record(bundle)["settings"]["task"] == "tissue"
    if task is not None and segments != (task == "tissue"):
        raise InputError(f"{model}: is a {'tissue model: use segment' if segments else 'classifier: use predict'}")
    return bundle


def _infer(bundle: Path, inputs: Sequence[str], output: str, options: dict[str, Any]) -> None:
    open_workflow(
        bundle, "inference.json", dataset_dir=list(map(Path, inputs)), output_dir=Path(output), **options
    ).run()
    print(f"wrote {Path(output, 'results.csv')} and {Path(output, 'report.html')}")
