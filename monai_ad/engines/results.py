"""The output folder of ``segment`` and ``predict``."""

import hashlib
import json
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from ignite.engine import Engine, Events
from ignite.handlers import ProgressBar
from tqdm import tqdm

from monai_ad.engines import ranks
from monai_ad.engines.background import Background
from monai_ad.engines.trained import completed, describe, read_record
from monai_ad.errors import InputError
from monai_ad.io.files import digest, output_folder, read_json, write_json
from monai_ad.io.inputs import RECORDS
from monai_ad.io.manifest import Row
from monai_ad.io.map_names import KINDS, is_derivative, place_maps
from monai_ad.io.maps import write_map
from monai_ad.io.scans import files_of
from monai_ad.io.tables import write_table
from monai_ad.labels import TASKS
from monai_ad.reports.overlay import Overlays, picture
from monai_ad.reports.page import VOLUME_COLUMNS, write_report
from monai_ad.transforms.atlas import load_atlas

OUTPUTS = ("results.csv", "report.html", "predictions.csv", "metrics.json", "scores.png")
#: Settings that a folder's record leaves out while they have these values.
_USUAL = {"method": "network", "strip": "network"}


class FailedScans(InputError):
    """Some scans of a batch failed, and all results are written. The text has a line for each of them."""


def result_columns(classes: Sequence[str]) -> list[str]:
    probabilities = ["prediction", *(f"p_{name}" for name in classes)] if classes else []
    return ["subject", "image", "status", "message", "dseg", "mask", *VOLUME_COLUMNS, *probabilities]


def prediction_cells(classes: Sequence[str], probability: Sequence[float]) -> dict[str, Any]:
    cells = {f"p_{name}": round(value, 6) for name, value in zip(classes, probability, strict=True)}
    return {"prediction": classes[int(np.argmax(probability))], **cells}


class Results:
    """An evaluator's handler that saves each scan as it is finished, so that a stopped batch can continue.

    A folder with results of another model, or of scans that are no longer listed, is refused.

    Args:
        scans: the rows of the batch.
        output_dir: the folder.
        bundle_root: the bundle that is run.
        settings: every setting that changes the results.
        overwrite: replace the folder's earlier results.
    """

    def __init__(
        self,
        *,
        scans: list[Row],
        output_dir: str | None,
        bundle_root: str,
        settings: Mapping[str, Any] | None = None,
        overwrite: bool = False,
    ) -> None:
        self.scans = [row for row in scans if "origin" in row or not is_derivative(row["image"])]
        if not self.scans:
            raise InputError(f"{scans[0]['image']}: is a map from an earlier run, and the input holds no scans")
        self.folder = output_folder(output_dir)
        self.record = read_record(bundle_root)
        self.classes = TASKS.get(self.record["settings"]["task"], ())
        self._overlays = Overlays(load_atlas(Path(str(bundle_root), "models/atlas.pt")))
        pending, maps = [], {}
        if ranks.rank() == 0:
            given = {key: value for key, value in (settings or {}).items() if value != _USUAL.get(key, "")}
            self._claim([digest(*sorted(Path(str(bundle_root), "models").glob("*.pt"))), given], overwrite)
            pending = list({_key(row): row for row in self.scans if not self._finished(row)}.values())
            maps = place_maps({_key(row): row["image"] for row in self.scans}, self.folder)
        pending, self._maps = ranks.gather((pending, maps))[0]
        #: The rows that this rank still has to run.
        self.pending = ranks.share(pending)

    def _claim(self, model: list[Any], overwrite: bool) -> None:
        job, records = self.folder / RECORDS / "model.json", self.folder / RECORDS / "scans"
        earlier = {path.stem: read_json(path)["cells"] for path in records.glob("[!.]*.json")}
        done = {key: cells for key, cells in earlier.items() if cells["status"] != "failed"}
        if overwrite:
            self._remove([*OUTPUTS, *(cells[kind] for cells in done.values() for kind in KINDS)])
            shutil.rmtree(records, ignore_errors=True)
        elif (done and (read_json(job) != model or set(done) - set(map(_key, self.scans)))) or (
            not job.exists() and any((self.folder / name).exists() for name in (*OUTPUTS, "maps"))
        ):
            raise InputError(
                f"{self.folder}: holds the results of another run; choose a new folder, or add --overwrite"
            )
        write_json(job, model)

    def _holds(self, name: str | None) -> bool:
        """Whether a record's ``name`` is that of a file within this folder."""
        path = (self.folder / (name or "")).resolve()
        return path.is_file() and path.is_relative_to(self.folder.resolve())

    def _remove(self, names: Sequence[str]) -> None:
        """Delete files of this folder, and the folders in it that they leave empty."""
        for name in filter(self._holds, names):
            (self.folder / name).unlink()
            with suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (self.folder / parent).rmdir()

    def _path(self, row: Row) -> Path:
        return self.folder / RECORDS / "scans" / f"{_key(row)}.json"

    def _saved(self, row: Row) -> dict[str, Any]:
        return read_json(self._path(row)) if self._path(row).exists() else {}

    def _finished(self, row: Row) -> bool:
        saved = self._saved(row)
        if saved.get("stamp") != self._stamp(row) or saved["cells"]["status"] == "failed":
            return False
        return all((self.folder / saved["cells"][kind]).exists() for kind in KINDS)

    def _stamp(self, row: Row) -> str:
        """What changes when one of a scan's files does, or a covariate that the model uses."""
        sources: list[Any] = [row.get("files", row["image"]), *([row["mask"]] if "mask" in row else [])]
        stats = [file.stat() for source in sources for file in files_of(source) if file.exists()]
        age = [row.get("age")] if self.record["settings"].get("covariates") else []
        return hashlib.sha256(repr([*((stat.st_size, stat.st_mtime_ns) for stat in stats), *age]).encode()).hexdigest()

    def attach(self, engine: Engine) -> None:
        writer = Background()

        def save() -> None:
            writer.start(self._save, engine.state.batch, engine.state.output)
            while writer.full or (writer and engine.state.iteration == engine.state.epoch_length):
                writer.take()

        engine.add_event_handler(Events.ITERATION_COMPLETED, save)
        ProgressBar(desc="scans", persist=True, bar_format=None, unit="scan").attach(engine)

    def _save(self, row: Any, output: Any) -> None:
        cells, pictures = {"status": output["status"], "message": output["message"]}, {}
        if output["status"] != "failed":
            earlier = self._saved(row).get("cells", {})
            cells |= {kind: earlier[kind] for kind in KINDS if self._holds(earlier.get(kind))}
            dseg = output["dseg"]
            codes = dseg.as_tensor()[0].numpy()
            for kind, values in zip(KINDS, (codes, codes > 0), strict=True):
                cells.setdefault(kind, self._maps[_key(row)][kind])
                write_map(self.folder / cells[kind], values, dseg.affine.numpy())
            cells |= output["volumes"]
            pictures = self._overlays(output)
        if output["status"] == "check":
            tqdm.write(f"check: {output['message']}", file=sys.stderr)
        elif output["status"] == "ok" and self.classes:
            cells |= prediction_cells(self.classes, output["pred"].tolist())
        write_json(self._path(row), {"stamp": self._stamp(row), "cells": cells, "pictures": pictures})

    def _pictures(self, row: Row) -> dict[str, Any]:
        """Release 0.1.0 saved one picture, which may show the face of a scan that failed a check."""
        saved = self._saved(row["scan"])
        if "pictures" in saved:
            return saved["pictures"]
        return {"older": True, "tissues": row["status"] == "ok" and picture(saved["picture"], "jpeg", 562, 210)}

    def write(self) -> list[Row]:
        """Write the table and the report, and return the table's rows."""
        pairs = [(scan, self._saved(scan)["cells"]) for scan in self.scans]
        rows = [{"subject": scan["subject"], "image": scan["image"], **cells, "scan": scan} for scan, cells in pairs]
        write_table(self.folder / "results.csv", result_columns(self.classes), rows)
        write_report(
            self.folder / "report.html",
            rows,
            pictures=self._pictures,
            classes=self.classes,
            settings=completed(self.record["settings"]),
            trained_on=describe(self.record),
        )
        return rows

    def finish(self) -> None:
        """Write the table and the report, and then raise one line for each scan that failed."""
        ranks.wait()
        if ranks.rank() == 0:
            refuse_failed(self.write())


def refuse_failed(rows: Sequence[Mapping[str, Any]]) -> None:
    if messages := [row["message"] for row in rows if row["status"] == "failed"]:
        raise FailedScans("\n".join(messages))


def _key(row: Row) -> str:
    """What tells one scan's job from another's."""
    job = [row["image"], sorted(row.get("files", []))[:1], row.get("mask"), row.get("space")]
    return hashlib.sha256(json.dumps(job).encode()).hexdigest()[:20]
