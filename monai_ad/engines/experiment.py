"""A training run: every fit of its plan, their held-out scores, and the bundle that comes out."""

import hashlib
import json
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monai_ad.cohorts.people import remember
from monai_ad.cohorts.splits import Fit
from monai_ad.engines import ranks
from monai_ad.engines.learners import Learner
from monai_ad.engines.scoring import external_folder, held_out_rows, write_scores
from monai_ad.engines.tensorboard import log_epochs, log_scores
from monai_ad.engines.trained import completed, write_bundle
from monai_ad.errors import InputError
from monai_ad.io.files import digest, output_folder, read_json, write_json
from monai_ad.io.manifest import Row
from monai_ad.io.tables import write_table
from monai_ad.reports.curves import write_history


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

    def run(self, *, keep_model: bool = True, external: Mapping[str, list[Row]] | None = None) -> None:
        """Train and score.

        Args:
            keep_model: if false, no weights are kept, and a final fit that scores nobody is left out.
            external: more sets of scans, by name, on which to score the last fit.
        """
        external = external or {}
        identity, leads = self._identity(), ranks.rank() == 0
        if leads:
            self._claim(identity)
        ranks.wait()
        decided = self.learner.prepare([*self.scans, *(row for rows in external.values() for row in rows)])
        fits = [fit for fit in self.fits if keep_model or external or fit.test]
        pending = [fit for fit in fits if fit is fits[-1] or not self._saved(fit).exists()]
        if leads:
            write_json(self.checkpoints / "run.json", identity)
            self._write_split()
        ranks.wait()
        for fit in pending:
            self._run_fit(fit)
            if leads and not keep_model:
                (self.checkpoints / f"{fit.name}.pt").unlink(missing_ok=True)
        if not leads:
            return
        for name, rows in external.items():
            scored = held_out_rows(Fit("final", [], rows), self.learner.predict(rows))
            write_scores(external_folder(self.folder, name), self.task, scored)
        if keep_model:
            self._write_bundle(self.settings | decided)
        self._write_results(fits)
        shutil.rmtree(self.folder / "cache", ignore_errors=True)  # it holds images, and the folder is made to be shared

    def _identity(self) -> dict[str, Any]:
        labels = [digest(row["label"]) if self.task == "tissue" else row.get("cdr") for row in self.scans]
        scans = [[row[key] for key in ("digest", "target", "person")] for row in self.scans]
        data = [scans, labels, [row.get("split") for row in self.scans], digest(*self.files.values())]
        if self.settings.get("covariates"):
            data.append([row.get("age") for row in self.scans])
        return {**self.settings, "data": hashlib.sha256(json.dumps(data).encode()).hexdigest()}

    def _claim(self, now: dict[str, Any]) -> None:
        """Refuse a folder that holds anything but this run."""
        marker = self.checkpoints / "run.json"
        if marker.exists():
            now, before = completed(now), completed(read_json(marker))
            changed = [key for key in now | before if now.get(key) != before.get(key)]
            if now["epochs"] > before["epochs"]:
                changed.remove("epochs")
            if changed:
                raise InputError(f"{self.folder}: holds a run with other {', '.join(changed)}; choose a new folder")
        elif self.folder.exists() and any(self.folder.iterdir()) and not (self.checkpoints / "begun").exists():
            raise InputError(f"{self.folder}: is not empty; choose a new folder for the run")
        self.checkpoints.mkdir(parents=True, exist_ok=True)
        (self.checkpoints / "begun").touch()

    def _saved(self, fit: Fit, what: str = "") -> Path:
        return self.checkpoints / f"{fit.name}_epochs{self.settings['epochs']}{what}.json"

    def _run_fit(self, fit: Fit) -> None:
        began, checkpoint = time.perf_counter(), self.checkpoints / f"{fit.name}.pt"
        with log_epochs(self.learner.trainer, self.folder / "tensorboard" / fit.name):
            self.learner.fit(fit, checkpoint)
        if ranks.rank() == 0:
            history = self.learner.trainer.history
            seconds = sum(epoch["seconds"] for epoch in history) or time.perf_counter() - began
            write_json(self._saved(fit, "_log"), {"seconds": seconds, "history": history})
            write_json(self._saved(fit), self.learner.predict(fit.test) if fit.test else [])

    def _write_bundle(self, settings: dict[str, Any]) -> None:
        people = remember([*self.fits[-1].train, *self.fits[-1].validation])
        network = self.learner.trainer.network
        write_bundle(
            self.folder, template=self.template, network=network, files=self.files, settings=settings, people=people
        )

    def _write_results(self, fits: list[Fit]) -> None:
        logs = {fit.name: read_json(path) for fit in fits if (path := self._saved(fit, "_log")).exists()}
        write_history(self.folder, {name: log["history"] for name, log in logs.items()})
        self.learner.illustrate(fits[-1].train[0], self.folder)
        place = {scan["origin"]: index for index, scan in enumerate(self.scans)}
        rows = [row for fit in fits for row in held_out_rows(fit, read_json(self._saved(fit)))]
        write_scores(
            self.folder,
            self.task,
            sorted(rows, key=lambda row: (row["repeat"], place[row["scan"]["origin"]])),
            folds=self.settings["folds"],
            repeats=self.settings["repeats"],
            learning_seconds=round(sum(log["seconds"] for log in logs.values()) / len(logs), 2),
        )
        log_scores(self.folder / "tensorboard", read_json(self.folder / "metrics.json"))

    def _write_split(self) -> None:
        rows = (
            {**scan, "fit": fit.name, "split": side}
            for fit in self.fits
            for side in ("train", "validation", "test")
            for scan in getattr(fit, side)
        )
        write_table(self.folder / "split.csv", ("subject", "image", "fit", "split"), rows)
