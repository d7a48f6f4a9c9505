"""A training run: every fit of its plan, their held-out scores, and the bundle that comes out."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

from monai_ad.cohorts.people import remember
from monai_ad.cohorts.splits import Fit
from monai_ad.engines.learners import Learner
from monai_ad.engines.results import result_columns
from monai_ad.engines.scoring import truth_columns, write_metrics
from monai_ad.engines.trained import write_bundle
from monai_ad.errors import InputError
from monai_ad.io.files import digest, output_folder, read_json, write_json
from monai_ad.io.manifest import Row
from monai_ad.io.tables import write_table
from monai_ad.labels import TASKS


class Experiment:
    """Run ``fits`` into ``output_dir``. Started again with the same data and settings, it continues where it stopped.

    Args:
        scans: the labelled rows.
        fits: what to train on and to score. The last fit is saved.
        learner: trains and predicts.
        output_dir: a new or empty folder, or the folder of this same run.
        template: the bundle whose configs are copied.
        files: the files that the bundle carries in ``models``, by name.
        settings: recorded with the model. Only ``epochs`` may grow between starts.
    """

    def __init__(
        self,
        *,
        scans: list[Row],
        fits: list[Fit],
        learner: Learner,
        output_dir: str | None,
        template: str,
        files: dict[str, str],
        settings: dict[str, Any],
    ) -> None:
        self.scans, self.fits, self.learner, self.files = scans, fits, learner, files
        self.folder, self.template = output_folder(output_dir), Path(str(template))
        self.checkpoints = self.folder / "checkpoints"
        self.settings, self.task = settings, settings["task"]

    def run(self) -> None:
        dataset, identity = self.learner.trainer.dataset, self._identity()
        self._claim(identity)
        dataset.fill(self.scans)
        write_json(self.checkpoints / "run.json", identity)
        self._write_split()
        rows = [row for fit in self.fits for row in self._run_fit(fit)]
        self._write_scores(rows)
        write_bundle(
            self.folder,
            template=self.template,
            network=self.learner.trainer.network,
            files=self.files,
            settings=self.settings,
            people=remember(self.fits[-1].train),
        )
        shutil.rmtree(self.folder / "cache", ignore_errors=True)  # it holds images, and the folder is made to be shared

    def _identity(self) -> dict[str, Any]:
        labels = [digest(row["label"]) if self.task == "tissue" else row.get("cdr") for row in self.scans]
        scans = [[row[key] for key in ("digest", "target", "person")] for row in self.scans]
        data = json.dumps([scans, labels, [row.get("split") for row in self.scans], digest(*self.files.values())])
        return {**self.settings, "data": hashlib.sha256(data.encode()).hexdigest()}

    def _claim(self, now: dict[str, Any]) -> None:
        """Refuse a folder that holds anything but this run."""
        marker = self.checkpoints / "run.json"
        if marker.exists():
            before = read_json(marker)
            changed = [key for key in now if now[key] != before.get(key)]
            if now["epochs"] > before["epochs"]:
                changed.remove("epochs")
            if changed:
                raise InputError(f"{self.folder}: holds a run with other {', '.join(changed)}; choose a new folder")
        elif self.folder.exists() and any(self.folder.iterdir()) and not (self.checkpoints / "begun").exists():
            raise InputError(f"{self.folder}: is not empty; choose a new folder for the run")
        self.checkpoints.mkdir(parents=True, exist_ok=True)
        (self.checkpoints / "begun").touch()

    def _run_fit(self, fit: Fit) -> list[Row]:
        saved = self.checkpoints / f"{fit.name}_epochs{self.settings['epochs']}.json"
        if fit is self.fits[-1] or not saved.exists():
            self.learner.fit(fit.train, self.checkpoints / f"{fit.name}.pt")
            write_json(saved, self.learner.predict(fit.test) if fit.test else [])
        classes = TASKS.get(self.task)
        return [
            {"subject": scan["subject"], "image": scan["image"], "scan": scan, "fit": fit.name, "repeat": fit.repeat}
            | cells
            | ({"truth": classes[scan["target"]]} if classes else {})
            for scan, cells in zip(fit.test, read_json(saved), strict=True)
        ]

    def _write_split(self) -> None:
        rows = (
            {**scan, "fit": fit.name, "split": side}
            for fit in self.fits
            for side, scans in (("train", fit.train), ("test", fit.test))
            for scan in scans
        )
        write_table(self.folder / "split.csv", ("subject", "image", "fit", "split"), rows)

    def _write_scores(self, rows: list[Row]) -> None:
        place = {scan["origin"]: index for index, scan in enumerate(self.scans)}
        rows = sorted(rows, key=lambda row: (row["repeat"], place[row["scan"]["origin"]]))
        columns = [*result_columns(TASKS.get(self.task, ())), *truth_columns(self.task), "repeat", "fit"]
        write_table(self.folder / "predictions.csv", columns, rows)
        repeats = [[row for row in rows if row["repeat"] == repeat] for repeat in range(rows[-1]["repeat"] + 1)]
        write_metrics(self.folder, self.task, repeats, folds=self.settings["folds"], repeats=len(repeats))
