"""What a classifier must beat: logistic regression on age, or on tissue volumes."""

import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from monai_ad.cohorts.splits import Fit
from monai_ad.engines.datasets import CachedDataset
from monai_ad.engines.scoring import class_cells, external_folder, held_out_rows, write_scores
from monai_ad.engines.segmenters import load_segmenter
from monai_ad.engines.trained import segmenter_files
from monai_ad.io.manifest import Row, refuse
from monai_ad.transforms.alignment import AlignToAtlasd
from monai_ad.transforms.atlas import load_atlas
from monai_ad.transforms.chains import head_chain
from monai_ad.transforms.tissue_maps import TissueMapd

_PARTS = ("gm_ml", "wm_ml", "csf_ml", "left_hippocampus_ml", "right_hippocampus_ml", "ventricles_ml")


class Baselines:
    """Volumes are the shipped segmenter's, as shares of the cavity that is in view, so a slab has them too."""

    def __init__(self, *, cache_dir: Path, device: str | None, axes: str | None) -> None:
        self.cache_dir, self.device, self.axes = cache_dir, device, axes

    @staticmethod
    def kinds(scans: list[Row]) -> list[str]:
        """The baselines that can be fitted to ``scans``."""
        return ["age", "volumes"] if all("age" in scan for scan in scans) else ["volumes"]

    def run(self, kind: str, folder: Path, task: str, fits: list[Fit], external: Mapping[str, list[Row]]) -> None:
        """Fit and score the baseline on ``fits``, and score the last of them on each external set."""
        if kind == "volumes":
            segmenter_files("default", fits)
            self._volumes.fill([*fits[-1].train, *fits[-1].validation, *fits[-1].test])
        rows, seconds = [], 0.0
        for fit in fits:
            known = [*fit.train, *fit.validation]
            values, began = self._values(kind, known), time.perf_counter()
            model = make_pipeline(StandardScaler(), LogisticRegression()).fit(values, [row["target"] for row in known])
            seconds += time.perf_counter() - began
            rows += self._scored(model, kind, task, fit)
        for name, scans in external.items():
            write_scores(external_folder(folder, name), task, self._scored(model, kind, task, Fit("final", [], scans)))
        write_scores(folder, task, rows, learning_seconds=round(seconds / len(fits), 2))

    def _scored(self, model: Any, kind: str, task: str, fit: Fit) -> list[Row]:
        probabilities = model.predict_proba(self._values(kind, fit.test)).tolist() if fit.test else []
        return held_out_rows(fit, class_cells(task, probabilities))

    def _values(self, kind: str, rows: list[Row]) -> np.ndarray:
        if kind == "volumes":
            return np.stack([self._volumes.load(row)["shares"] for row in rows])
        refuse([f"{row['origin']}: no age for the age baseline" for row in rows if "age" not in row])
        return np.array([[row["age"]] for row in rows])

    @cached_property
    def _volumes(self) -> CachedDataset:
        files = segmenter_files("default", [])
        segment = load_segmenter(files["segmenter.pt"], settings={}, device=self.device)
        steps = [head_chain(axes=self.axes), segment, AlignToAtlasd(atlas=load_atlas(files["atlas.pt"])), TissueMapd()]

        def shares(data: Any) -> dict[str, Any]:
            for step in steps:
                data = step(data)
            volumes = data["volumes"]
            return {"shares": [volumes[name] / max(volumes["icv_ml"], 1) for name in _PARTS]}

        settings = {"volumes": _PARTS, "axes": self.axes}
        return CachedDataset([], shares, cache_dir=str(self.cache_dir), settings=settings, files=files.values())
