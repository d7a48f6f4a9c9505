"""How each kind of model is fitted on some scans and then predicts others."""

import zlib
from abc import ABC, abstractmethod
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from ignite.handlers import ProgressBar

from monai_ad.cohorts.splits import Fit, deal
from monai_ad.engines.evaluator import ScanEvaluator
from monai_ad.engines.scoring import agreement_cells, class_cells
from monai_ad.engines.trainer import Trainer
from monai_ad.errors import InputError
from monai_ad.io.manifest import Row, refuse
from monai_ad.labels import Tissue, severity
from monai_ad.networks.linear_head import fit_head
from monai_ad.networks.precision import autocast
from monai_ad.networks.tissue_net import TissueNet
from monai_ad.transforms.covariates import AddAged
from monai_ad.transforms.temporal_box import vary_boxes

INNER_FOLDS = 5


class Learner(ABC):
    trainer: Trainer

    def prepare(self, scans: list[Row]) -> dict[str, Any]:
        """Check and preprocess all of a run's scans, and return the settings that they decide."""
        self.trainer.dataset.fill(scans)
        return {}

    @abstractmethod
    def fit(self, fit: Fit, checkpoint: Path) -> None:
        """Train the trainer's network."""

    @abstractmethod
    def predict(self, rows: list[Row]) -> list[dict[str, Any]]:
        """The cells of ``predictions.csv`` for each of ``rows``."""

    def illustrate(self, row: Row, folder: Path) -> None:  # noqa: B027
        """Write pictures of what the network makes of ``row``, if this kind of model has any."""


class TissueLearner(Learner):
    """Trains on patches or slices, and scores whole heads through the inference path."""

    def __init__(self, *, trainer: Trainer, evaluator: ScanEvaluator, axes: str | None = None) -> None:
        if not trainer.state.max_epochs:
            raise InputError("tissue training needs at least one epoch")
        self.trainer, self.evaluator, self.axes = trainer, evaluator, axes

    def fit(self, fit: Fit, checkpoint: Path) -> None:
        network, load = self.trainer.network, self.trainer.dataset.load
        if isinstance(network, TissueNet):
            self.trainer.fit(fit.train, checkpoint)
            marked = (bool((load(row)["label"] == Tissue.HIPPOCAMPUS).any()) for row in fit.train)
            network.knows_structures.fill_(any(marked) or getattr(self.trainer.prepare_batch, "synthetic", 0) > 0)
        else:
            slices = [row | {"slice": index} for row in fit.train for index in range(len(load(row)["image"]))]
            self.trainer.fit(slices, checkpoint, partial(self._slice_loss, fit.validation) if fit.validation else None)

    def _slice_loss(self, rows: list[Row]) -> float:
        trainer, losses = self.trainer, []
        for head in map(trainer.dataset.load, rows):
            for image, label in zip(*(head[key][:, None].split(8) for key in ("image", "label")), strict=True):
                logits = trainer.network_inferer(image.to(trainer.state.device).float(), trainer.network)
                losses.append(trainer.loss_function(logits, label.to(logits.device)))
        return torch.stack(losses).mean().item()

    def predict(self, rows: list[Row]) -> list[dict[str, Any]]:
        cells = []

        def score(engine: Any) -> None:
            output = engine.state.output
            if output["status"] == "failed":
                raise InputError(output["message"])
            dseg, scan = output["dseg"], engine.state.batch
            scores = agreement_cells(dseg.as_tensor()[0].numpy(), dseg.affine.numpy(), scan, axes=self.axes)
            cells.append({"status": output["status"], "message": output["message"], **output["volumes"], **scores})

        with self.evaluator.add_event_handler(Events.ITERATION_COMPLETED, score):
            self.evaluator.run_on(rows)
        return cells


class ClassifierLearner(Learner):
    """Fine-tunes the backbone if the trainer has epochs, and then fits and calibrates the head on varied views.

    With no epochs the features depend on no label and on no other scan, so all fits share them. A fine-tuned backbone
    has seen its people, so a fifth of them are kept from it for the calibration.

    Args:
        trainer: holds the network and the dataset.
        task: decides the classes.
        views: how many versions of each scan the head is fitted on, the scan itself included.
        ridge: see ``fit_head``.
        invariance: see ``fit_head``.
    """

    def __init__(self, *, trainer: Trainer, task: str, views: int, ridge: float, invariance: float) -> None:
        self.trainer, self.task, self.views, self.ridge, self.invariance = trainer, task, views, ridge, invariance
        self.network: Any = trainer.network
        self._covariates = ["age"] if hasattr(self.network, "age_slope") else []
        self._features: dict[str, np.ndarray] = {}
        self.encoder = Engine(self._encode)
        ProgressBar(desc="features", persist=True, bar_format=None, unit="scan").attach(self.encoder)

    def prepare(self, scans: list[Row]) -> dict[str, Any]:
        refuse([f"{row['origin']}: no age" for row in scans if self._covariates and "age" not in row])
        return super().prepare(scans)

    def fit(self, fit: Fit, checkpoint: Path) -> None:
        rows = fit.train
        folds = np.array(deal(rows, INNER_FOLDS, (self.trainer.seed,)))
        held_out = [folds == fold for fold in np.unique(folds)]
        targets = np.array([row["target"] for row in rows])
        if self.trainer.state.max_epochs:
            held_out = [_with_every_class(rows, held_out[0])]
            self.trainer.fit([row for row, out in zip(rows, held_out[0], strict=True) if not out], checkpoint)
            self._features.clear()
        ranks = [severity(self.task, row["target"], diagnosis=row.get("diagnosis"), cdr=row.get("cdr")) for row in rows]
        weight, bias, slopes = fit_head(
            self._views_of(rows),
            np.array(ranks, np.float32),
            targets,
            held_out,
            blocks=self.network.blocks,
            ridge=self.ridge,
            invariance=self.invariance,
            covariates=np.array([[row[name] for name in self._covariates] for row in rows]),
        )
        if self._covariates:
            self.network.age_slope.copy_(torch.from_numpy(slopes[:, 0]))
        self.network.head.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})

    def predict(self, rows: list[Row]) -> list[dict[str, Any]]:
        features = torch.from_numpy(self._views_of(rows)[:, 0]).to(self.trainer.state.device)
        with torch.no_grad():
            pairs = zip(rows, self.network.logits(features), strict=True)
            logits = [AddAged(network=self.network)(row | {"pred": own})["pred"] for row, own in pairs]
        return class_cells(self.task, torch.stack(logits).softmax(1).tolist())

    def _views_of(self, rows: list[Row]) -> np.ndarray:
        if new := [row for row in rows if row["origin"] not in self._features]:
            self.network.eval()
            self.encoder.run(new, max_epochs=1, epoch_length=len(new))
        return np.stack([self._features[row["origin"]] for row in rows])

    def _encode(self, engine: Engine, row: Row) -> None:
        box = self.trainer.dataset.load(row)["image"].to(self.trainer.state.device)
        torch.manual_seed(self.trainer.seed + zlib.crc32(row["digest"].encode()))
        boxes = vary_boxes(box.expand(self.views, *box.shape))
        boxes[0] = box
        with torch.no_grad(), autocast(box.device):
            self._features[row["origin"]] = self.network.features(boxes).cpu().numpy()


def _with_every_class(rows: list[Row], held_out: np.ndarray) -> np.ndarray:
    """``held_out``, with one more person for each class that it lacks."""
    people = {row["person"] for row, out in zip(rows, held_out, strict=True) if out}
    present = {row["target"] for row in rows if row["person"] in people}
    people |= set({row["target"]: row["person"] for row in rows if row["target"] not in present}.values())
    return np.array([row["person"] in people for row in rows])
