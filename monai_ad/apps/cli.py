"""The ``monai-ad`` command. It only reads arguments: MONAI is not imported until there is work to do."""

import gc
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

import fire
from fire.decorators import SetParseFn, SetParseFns
from fire.parser import DefaultParseValue

from monai_ad.errors import report

fire.decorators.FIRE_METADATA = "__fire_metadata__"  # under its own name, fire lists this attribute in the help


class _Job:
    """Work that waits until fire has used every argument, so that a misspelt option stops it before it starts."""

    def __init__(self, command: str, arguments: dict[str, Any]) -> None:
        self._command, self._arguments = command, arguments

    def _run(self) -> None:
        gc.disable()  # searching the libraries' objects for garbage costs a second at the start and another at the end
        command = pkgutil.resolve_name(f"monai_ad.apps.{self._command}")
        gc.freeze()
        gc.enable()
        command(**self._arguments)


def _typed(*names: str) -> Callable:
    """Parse only ``names`` as Python values. The rest stay text, so that a folder may be called ``2024_01``."""
    return lambda function: SetParseFns(**dict.fromkeys(names, DefaultParseValue))(SetParseFn(str)(function))


@_typed("overwrite")
def predict(
    *inputs: str,
    output: str,
    model: str | None = None,
    device: str | None = None,
    axes: str | None = None,
    overwrite: bool = False,
) -> _Job:
    """Write tissue maps, volumes and class probabilities. For research, not diagnosis.

    Args:
        inputs: scans, DICOM folders, folders of scans, BIDS roots or manifests.
        output: the folder for results.csv, report.html and the maps.
        model: the folder of a trained classifier, in place of the shipped one.
        device: cpu, cuda or cuda:N. CUDA is used where there is one.
        axes: where the voxel axes truly point, such as ASL, for files whose headers are wrong.
        overwrite: replace another run's results in the output folder.
    """
    return _Job("commands:predict", locals())


@_typed("overwrite")
def segment(
    *inputs: str,
    output: str,
    model: str | None = None,
    method: str | None = None,
    strip: str | None = None,
    device: str | None = None,
    axes: str | None = None,
    overwrite: bool = False,
) -> _Job:
    """Write tissue maps and volumes. The other arguments are those of predict.

    Args:
        model: the folder of a tissue run, in place of the shipped one.
        method: network, or kmeans for the less accurate tissues of Maqsood 2019.
        strip: network, or s3 for the less accurate skull stripping of Ghaffari 2022.
    """
    return _Job("commands:segment", locals())


@_typed("months", "overwrite")
def cohort(
    kind: str,
    root: str,
    *,
    output: str,
    tables: str | None = None,
    months: int = 36,
    visits: str = "all",
    overwrite: bool = False,
) -> _Job:
    """Turn a cohort's download into a manifest, and print its demographics.

    Args:
        kind: adni, aibl, oasis1, oasis2, mrbrains18 or bids.
        root: the folder of the download.
        output: the manifest to write.
        tables: the cohort's clinical table, or a folder of them, if they are not under the root.
        months: the follow-up within which MCI must turn into dementia to count as pMCI. With 0, each visit
            keeps its own diagnosis.
        visits: all, or first for one scan of each person.
        overwrite: replace another file at the output's path.
    """
    return _Job("cohort:write_cohort", locals())


@_typed("folds", "repeats", "epochs", "seed", "learning_rate", "batch_size", "train_share")
def train(
    manifest: str,
    *,
    output: str,
    task: str = "binary",
    preset: str | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    backbone: str | None = None,
    weights: str | None = None,
    input: str | None = None,
    segmenter: str | None = None,
    strip: str | None = None,
    covariates: str | None = None,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    train_share: float | None = None,
    label_maps: str | None = None,
    device: str | None = None,
    axes: str | None = None,
) -> _Job:
    """Train a model, score it on held-out people, and save it as a bundle.

    Args:
        manifest: a table with subject and image, and diagnosis, cdr or label.
        output: the folder of the run. Give it again to continue a stopped run.
        task: binary, stage, cdr, cdr3 or tissue.
        preset: ghaffari2022 or maqsood2019, for a paper's method in place of ours.
        folds: cross-validate by person with this many folds, and then fit on everyone.
        repeats: repeat the cross-validation, or the single split, with new people held out.
        epochs: passes over the scans. Without a preset, a pretrained backbone stays frozen unless this is given.
        seed: fixes the splits, the augmentation and the first weights.
        backbone: a timm model, or with a preset alexnet.
        weights: the backbone's first weights. One of imagenet, none or a file.
        input: what the classifier sees. One of whole, gm, wm or csf.
        segmenter: what gives the tissues. One of default, kmeans or the folder of a tissue run.
        strip: with a preset, what finds the brain. One of s3 or network.
        covariates: age, to use it beside the image.
        learning_rate: in place of the preset's or ours.
        batch_size: in place of the preset's or ours.
        train_share: without folds, the share of the people to train on.
        label_maps: for the tissue task, a folder of whole-head label maps from which to synthesise scans.
        device: cpu, cuda or cuda:N. CUDA is used where there is one.
        axes: where the voxel axes truly point, such as ASL, for files whose headers are wrong.
    """
    return _Job("commands:train", locals())


@_typed("overwrite")
def evaluate(
    manifest: str,
    *,
    output: str,
    model: str | None = None,
    task: str | None = None,
    device: str | None = None,
    axes: str | None = None,
    overwrite: bool = False,
) -> _Job:
    """Score a model on people that it was not trained on. The other arguments are those of predict.

    Args:
        manifest: a table with subject and image, and diagnosis, cdr or label.
        output: the folder for metrics.json, predictions.csv and the results of predict.
        task: which shipped model to score, binary or tissue. By default the manifest's columns decide.
    """
    return _Job("commands:evaluate", locals())


@_typed()
def study(
    study: str,
    *,
    output: str,
    manifest: str | None = None,
    external: str | None = None,
    device: str | None = None,
    axes: str | None = None,
) -> _Job:
    """Train and compare a grid of classifiers, and write the papers' tables and figures.

    Args:
        study: a study file, or ghaffari2022 or maqsood2019 for a shipped one.
        output: the folder of the study. Give it again to continue a stopped study.
        manifest: the cohort, in place of the study file's.
        external: the manifest of an external test set, in place of the study file's.
        device: cpu, cuda or cuda:N. CUDA is used where there is one.
        axes: where the voxel axes truly point, such as ASL, for files whose headers are wrong.
    """
    return _Job("study:run_study", locals())


@_typed("overwrite")
def export(run: str, *, output: str, overwrite: bool = False) -> _Job:
    """Pack a bundle to share, without subject IDs, paths or scans, and check that the archive runs.

    Args:
        run: the folder of a run or a bundle, or brain_tissue_segmentation or alzheimer_classification.
        output: the archive to write, as .zip or .tar.gz.
        overwrite: replace another file at the output's path.
    """
    return _Job("export:export", locals())


def main() -> None:
    sys.excepthook = report
    commands = {command.__name__: command for command in (predict, segment, cohort, train, evaluate, study, export)}
    fire.Fire(commands, name="monai-ad", serialize=lambda result: result._run() if isinstance(result, _Job) else result)
