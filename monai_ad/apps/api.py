"""The Python API: the command's workflows, which take and return tables and images."""

import gzip
import os
import tempfile
import weakref
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeAlias

import nibabel as nib
import pandas as pd

from monai_ad.apps import commands
from monai_ad.apps.staging import Input, staged
from monai_ad.engines.isolation import isolated
from monai_ad.engines.results import FailedScans
from monai_ad.errors import InputError
from monai_ad.io.files import read_json
from monai_ad.io.tables import unquoted

Folder = str | os.PathLike
Manifest: TypeAlias = str | os.PathLike | pd.DataFrame
_TEXT_COLUMNS = ("subject", "image", "status", "message", "dseg", "mask", "prediction", "truth", "fit")


class Batch:
    """The output folder of ``predict`` or ``segment``."""

    def __init__(self, folder: Folder) -> None:
        self.folder = Path(folder).expanduser().absolute()
        #: ``results.csv``, with one row for each scan.
        self.table = _read_table(self.folder / "results.csv")
        self.report = self.folder / "report.html"

    def dseg(self, scan: int | str = 0) -> nib.Nifti1Image:
        """The tissue map (1 GM, 2 WM, 3 CSF) of a scan, named by its index in ``table`` or by its subject."""
        return self._map(scan, "dseg")

    def mask(self, scan: int | str = 0) -> nib.Nifti1Image:
        """The intracranial mask of a scan, named as for ``dseg``."""
        return self._map(scan, "mask")

    def _map(self, scan: int | str, kind: str) -> nib.Nifti1Image:
        """It is read whole, so that it outlives a temporary folder."""
        rows = self.table[(self.table["subject"] if isinstance(scan, str) else self.table.index) == scan]
        if len(rows) != 1:
            raise InputError(f"{scan!r} names {len(rows)} scans: give one row's index in the table")
        if rows["status"].item() == "failed":
            raise InputError(rows["message"].item())
        return nib.Nifti1Image.from_bytes(gzip.decompress((self.folder / rows[kind].item()).read_bytes()))

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str | None:
        return self.table._repr_html_()


class Scores:
    """The output folder of ``train`` or ``evaluate``. That of ``train`` serves as a ``model``."""

    def __init__(self, folder: Folder) -> None:
        self.folder = Path(folder).expanduser().absolute()
        #: ``predictions.csv``, with one row for each scored scan.
        self.table = _read_table(self.folder / "predictions.csv")
        self.metrics: dict[str, Any] = read_json(self.folder / "metrics.json")

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Scores({str(self.folder)!r})"


def predict(
    inputs: Input | Iterable[Input], output: Folder | None = None, *, model: Folder | None = None, **options: Any
) -> Batch:
    """Tissue maps, volumes and class probabilities. For research, not diagnosis. A scan that fails is a row.

    Args:
        inputs: what the command takes, a nibabel image or a DataFrame as a manifest, or several of these.
        output: the folder for the results. Without it they last as long as the returned object.
        model: a trained classifier, in place of the shipped one.
        options: the command's ``device``, ``axes`` and ``overwrite``.
    """
    return _infer(commands.predict, inputs, output, model=model, **options)


def segment(
    inputs: Input | Iterable[Input], output: Folder | None = None, *, model: Folder | None = None, **options: Any
) -> Batch:
    """Tissue maps and volumes. The arguments are those of ``predict``, with ``method`` and ``strip`` as options."""
    return _infer(commands.segment, inputs, output, model=model, **options)


def train(manifest: Manifest, output: Folder, *, task: str = "binary", **options: Any) -> Scores:
    """Train a model, score it on held-out people, and save it as a bundle.

    Args:
        manifest: a table with subject and image, and diagnosis, cdr or label.
        output: the folder of the run. Give it again to continue a stopped run.
        task: binary, stage, cdr, cdr3 or tissue.
        options: those of ``monai-ad train``, such as ``folds``, ``epochs`` and ``preset``.
    """
    with tempfile.TemporaryDirectory() as spare, staged([manifest], Path(spare)) as (path,), isolated() as overrides:
        commands.train(path, output=os.fspath(output), task=task, **options, **overrides)
    return Scores(output)


def evaluate(manifest: Manifest, output: Folder, *, model: Folder | None = None, **options: Any) -> Scores:
    """Score a model on people that it was not trained on. ``Batch(output)`` has every scan's row and maps."""
    _run(lambda paths, **settings: commands.evaluate(*paths, **settings), [manifest], output, model=model, **options)
    return Scores(output)


def _infer(command: Callable, inputs: Any, output: Folder | None, **options: Any) -> Batch:
    several = isinstance(inputs, Iterable) and not isinstance(inputs, str | pd.DataFrame)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="monai-ad-")) if output is None else output
        _run(command, list(inputs) if several else [inputs], folder, **options)
        batch = Batch(folder)
        weakref.finalize(batch, stack.pop_all().close)
    return batch


def _run(command: Callable, inputs: list[Input], output: Folder, **options: Any) -> None:
    folder = Path(output).expanduser().absolute()
    with suppress(FailedScans), staged(inputs, folder) as paths, isolated() as overrides:
        command(paths, output=str(folder), **options, **overrides)


def _read_table(path: Path) -> pd.DataFrame:
    """Names stay text, so that ``007`` and ``NA`` survive. Empty cells are NaN, but an empty message is text."""
    table = pd.read_csv(path, dtype=dict.fromkeys(_TEXT_COLUMNS, str), keep_default_na=False, na_values=[""])
    return table.assign(**{name: table[name].fillna("").map(unquoted) for name in ("subject", "message")})
