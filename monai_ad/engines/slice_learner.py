"""How the papers' classifiers are fitted on some scans and then predict others."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from monai_ad.cohorts.splits import Fit
from monai_ad.engines.learners import Learner
from monai_ad.engines.scoring import class_cells
from monai_ad.engines.trainer import Trainer
from monai_ad.errors import InputError
from monai_ad.io.manifest import Row
from monai_ad.reports.features import write_features
from monai_ad.transforms.atlas_slices import Slices, listed

logger = logging.getLogger(__name__)


class SliceLearner(Learner):
    """Trains on single slices, and gives a scan the mean probability of all of its slices.

    Args:
        trainer: holds the network, the dataset and a ``SliceBatch``.
        task: decides the classes.
        slices: those of the dataset. The model uses the ones that every scan of the run covers.
    """

    def __init__(self, *, trainer: Trainer, task: str, slices: Slices) -> None:
        self.trainer, self.task, self.slices = trainer, task, slices
        self.network: Any = trainer.network
        self.batch: Any = trainer.prepare_batch

    def prepare(self, scans: list[Row]) -> dict[str, Any]:
        if not self.trainer.state.max_epochs:
            raise InputError("a preset needs at least one epoch")
        super().prepare(scans)
        self.network.check_size(self.trainer.dataset.load(scans[0])["image"].shape[-1])
        covered = torch.stack([self.trainer.dataset.load(row)["covered"].clone() for row in scans])
        self.batch.used, short = covered.all(0), scans[int(covered.sum(1).argmin())]["origin"]
        used: dict[str, list[float]] = {}
        for (plane, position), everywhere in zip(listed(self.slices), self.batch.used, strict=True):
            if everywhere:
                used.setdefault(plane, []).append(position)
        if not used:
            raise InputError(f"{short}: this scan and the others have no slice in common")
        if not covered.all():
            logger.warning("%s: covers only some of the slices, so the model uses %s", short, used)
        return {"slices": used}

    def fit(self, fit: Fit, checkpoint: Path) -> None:
        self.trainer.fit(fit.train, checkpoint, partial(self._loss, fit.validation) if fit.validation else None)

    def predict(self, rows: list[Row]) -> list[dict[str, Any]]:
        logits = self._logits(rows)
        if not logits.isfinite().all():
            raise InputError("training diverged: lower the learning_rate")
        return class_cells(self.task, logits.softmax(1).tolist())

    def illustrate(self, row: Row, folder: Path) -> None:
        slices = self._stacks([row])
        write_features(folder / "features.png", self.network.eval(), slices[:, slices.shape[1] // 2, None])

    def _loss(self, rows: list[Row]) -> float:
        return F.cross_entropy(self._logits(rows), torch.tensor([row["target"] for row in rows])).item()

    def _stacks(self, rows: list[Row]) -> Tensor:
        stacks = [self.trainer.dataset.load(row)["image"][self.batch.used] for row in rows]
        return torch.stack(stacks).to(self.trainer.state.device)

    @torch.no_grad()
    def _logits(self, rows: list[Row]) -> Tensor:
        step = max(1, 16 // int(self.batch.used.sum()))
        parts = (self._stacks(rows[start : start + step]) for start in range(0, len(rows), step))
        return torch.cat([self.trainer.network_inferer(part, self.network.eval()) for part in parts]).cpu()
