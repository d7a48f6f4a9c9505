"""Running a study: every cell and baseline that is not finished yet, and then the tables and the report."""

import gc
import hashlib
import json
import shutil
import sys
from pathlib import Path
from typing import Any

from monai_ad.apps.study_plan import Cell, Study, read_study
from monai_ad.apps.study_tables import write_tables
from monai_ad.cohorts.labelled import labelled_scans, manifest_path
from monai_ad.cohorts.people import leaks, remember
from monai_ad.cohorts.splits import Fit, plan_fits
from monai_ad.engines import ranks
from monai_ad.engines.baselines import Baselines
from monai_ad.engines.scoring import external_folder
from monai_ad.engines.trained import CLASSIFICATION, shipped
from monai_ad.engines.workflow import open_workflow
from monai_ad.errors import InputError, root_cause
from monai_ad.io.files import output_folder, read_json, write_json
from monai_ad.io.geometry import check_axes
from monai_ad.io.manifest import Row, read_manifest, refuse
from monai_ad.labels import class_index
from monai_ad.networks.precision import pick_device

_SPLITTING = ("task", "folds", "repeats", "seed", "test_share", "train_share", "validation_share")


def run_study(study: str, *, output: str, manifest: str | None, external: str | None, **options: Any) -> None:
    """Run the study, sharing its cells between the ranks. A cell that fails does not stop the others."""
    check_axes(options["axes"])
    ranks.join(pick_device(options["device"]))
    runner = _Runner(read_study(study, manifest=manifest, external=external), output_folder(output), options)
    pending = [cell for cell in runner.cells if not runner.finished(cell)]
    ranks.wait()
    own = ranks.share(pending)
    with ranks.alone():
        failures = {cell.name: cause for cell in own if (cause := runner.run(cell, pending))}
    failures = {name: cause for part in ranks.gather(failures) for name, cause in part.items()}
    if ranks.rank() == 0:
        write_tables(runner.folder, runner.cells, failures, scans=runner.scans, external=runner.external)
        print(f"wrote {runner.folder / 'scores.csv'} and {runner.folder / 'report.html'}")
        drawn = {cell.name for cell in runner.cells if cell.drawn}  # a random setting is allowed to diverge
        refuse(list(dict.fromkeys(why for name, why in failures.items() if not (name in drawn and "diverged" in why))))
        shutil.rmtree(runner.folder / "cache", ignore_errors=True)


class _Runner:
    def __init__(self, study: Study, folder: Path, options: dict[str, Any]) -> None:
        self.study, self.folder, self.options = study, folder, options
        tasks = dict.fromkeys(cell.settings["task"] for cell in study.cells)
        self.scans = {task: labelled_scans(str(study.manifest), task) for task in tasks}
        self.external = {task: self._external(task) for task in tasks}
        used = {name for sets in self.external.values() for name in sets}
        refuse([f"{path}: has no label for any task" for name, path in study.external.items() if name not in used])
        self.baselines = Baselines(cache_dir=folder / "cache", **options)
        self.cells = [*study.cells, *self._baseline_cells()]
        if ranks.rank() == 0:
            self._claim()
        ranks.wait()

    def _external(self, task: str) -> dict[str, list[Row]]:
        """The external sets that have labels for ``task``. None may share a person with the manifest."""
        sets = {}
        for name, path in self.study.external.items():
            rows = read_manifest(manifest_path(str(path)))
            if any(class_index(task, diagnosis=row.get("diagnosis"), cdr=row.get("cdr")) is not None for row in rows):
                sets[name] = labelled_scans(str(path), task)
                refuse(leaks(sets[name], remember(self.scans[task]), model="the study"))
        return sets

    def _fits(self, cell: Cell) -> list[Fit]:
        return plan_fits(self.scans[cell.settings["task"]], **{key: cell.settings[key] for key in _SPLITTING})

    def _baseline_cells(self) -> list[Cell]:
        """Each baseline once for each way in which the cells split the people."""
        splits: dict[str, dict[str, Any]] = {}
        for cell in (cell for cell in self.study.cells if not cell.drawn):
            try:
                tested = [[row["origin"] for row in fit.test] for fit in self._fits(cell)]
            except InputError:  # the cell reports this itself
                continue
            splits.setdefault(repr([cell.settings["task"], tested]), {key: cell.settings[key] for key in _SPLITTING})
        return [
            Cell(split | {"baseline": kind}, split | {"baseline": kind})
            for split in splits.values()
            for kind in self.baselines.kinds(self.scans[split["task"]])
        ]

    def _claim(self) -> None:
        """Refuse a folder that holds anything but a study of these scans."""
        facts = ("digest", "target", "person", "cdr", "age", "split", "space")
        now = {"axes": str(self.options["axes"])}
        for task, own in self.scans.items():
            for name, rows in {"": own, **self.external[task]}.items():
                values = json.dumps([[row.get(key) for key in facts] for row in rows])
                now[f"{task} {name}".strip()] = hashlib.sha256(values.encode()).hexdigest()
        marker = self.folder / "cells/data.json"
        if not marker.exists() and self.folder.exists() and any(self.folder.iterdir()):
            raise InputError(f"{self.folder}: is not empty; choose a new folder for the study")
        before = read_json(marker) if marker.exists() else {}
        if any(before.get(key, value) != value for key, value in now.items()):
            raise InputError(f"{self.folder}: holds a study of other scans or labels; choose a new folder")
        write_json(marker, before | now)

    def finished(self, cell: Cell) -> bool:
        folder = self.folder / "cells" / cell.name
        needed = [external_folder(folder, name) / "metrics.json" for name in self.external[cell.settings["task"]]]
        if self.study.keep_models and "baseline" not in cell.given:
            needed.append(folder / "models/training.json")
        return all(path.exists() for path in [folder / "metrics.json", *needed])

    def run(self, cell: Cell, pending: list[Cell]) -> str | None:
        """Run one cell, and return why it failed if it did."""
        print(f"cell {pending.index(cell) + 1} of {len(pending)}: {cell.name}", file=sys.stderr)
        folder, task = self.folder / "cells" / cell.name, cell.settings["task"]
        try:
            if "baseline" in cell.given:
                self.baselines.run(cell.given["baseline"], folder, task, self._fits(cell), self.external[task])
            else:
                paths = {"manifest": self.study.manifest, "output_dir": folder, "cache_dir": self.folder / "cache"}
                settings: dict[str, Any] = paths | self.options | cell.given
                workflow = open_workflow(shipped(CLASSIFICATION), "train.json", **settings)
                experiment = workflow.parser.get_parsed_content("experiment")
                experiment.run(keep_model=self.study.keep_models, external=self.external[task])
        except (InputError, RuntimeError) as error:
            if not isinstance(root_cause(error), InputError):
                raise
            return str(root_cause(error))
        finally:
            gc.collect()  # engines and their handlers refer to each other, and hold whole networks
        return None
