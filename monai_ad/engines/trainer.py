"""The Ignite trainer of both bundles."""

import copy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from monai.engines import IterationEvents, SupervisedTrainer
from tqdm import tqdm

from monai_ad.engines import ranks, schedules
from monai_ad.errors import InputError
from monai_ad.io.manifest import Row
from monai_ad.io.weights import load_tensors, save_tensors
from monai_ad.networks.precision import pick_device

#: Checkpoints are spaced so that training runs this many times as long as writing them.
WORK_PER_SAVE = 20


class Trainer(SupervisedTrainer):
    """A ``SupervisedTrainer`` that can fit many times from the same start, and continue a fit after a kill.

    The order of scans, the augmentation and the learning rate depend only on ``seed``, the step and the earlier
    losses, so a continued fit ends with the same weights as an unbroken one. Under ``torchrun`` each rank takes its
    own batches, and their gradients are averaged.

    Args:
        device: where to train.
        seed: fixes the order of scans and the augmentation.
        schedule: ``linear``, ``plateau`` or ``constant``. See ``schedules``.
        decay_from: the share of the steps after which the ``linear`` schedule falls.
        fix_norms_from: the share of the steps after which batch norm uses its running statistics. A few patches are a
            poor sample of a head, and this lets the weights settle on the statistics that inference will use.
    """

    def __init__(
        self,
        *,
        device: Any,
        seed: int = 0,
        schedule: str = "linear",
        decay_from: float = 0.4,
        fix_norms_from: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(pick_device(device), decollate=False, optim_set_to_none=True, **kwargs)
        self.seed, self.schedule, self.decay_from, self.fix_norms_from = seed, schedule, decay_from, fix_norms_from
        self.network_inferer: Any = self.inferer
        self.inferer: Any = self._forward
        self.dataset: Any = kwargs["train_data_loader"].dataset
        #: The losses, learning rate and seconds of each epoch of the current fit.
        self.history: list[dict[str, float]] = []
        self._rows: list[Row] = list(self.dataset.data)
        self._validate: Callable[[], float] | None = None
        self._best: dict[str, Any] = {}
        self._losses: list[torch.Tensor] = []
        self._rates = [group["lr"] for group in self.optimizer.param_groups]
        self._start = copy.deepcopy(self._snapshot())
        self._epoch_began = self._next_save = 0.0
        self.add_event_handler(Events.EPOCH_STARTED, self._begin_epoch)
        self.add_event_handler(Events.ITERATION_STARTED, self._begin_step)
        self.add_event_handler(IterationEvents.BACKWARD_COMPLETED, self._after_backward)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)

    def fit(self, rows: list[Row], checkpoint: Path, validate: Callable[[], float] | None = None) -> None:
        """Train on ``rows`` up to the epoch limit, from ``checkpoint`` if it exists, and keep it up to date.

        With ``validate``, which gives the validation loss, the network ends with the weights of its best epoch.
        """
        self._rows, self._validate, self._next_save = rows, validate, 0.0
        snapshot = load_tensors(checkpoint) if checkpoint.exists() else copy.deepcopy(self._start)
        self.network.load_state_dict(snapshot["network"])
        self.optimizer.load_state_dict(snapshot["optimizer"])
        self.history, self._best = snapshot.get("history", []), snapshot.get("best", {})
        self._begin_epoch()
        state = self.state
        state.epoch, state.epoch_length = snapshot["epoch"], len(self.data_loader)  # type: ignore[arg-type]
        state.iteration = state.epoch * state.epoch_length
        if state.epoch < state.max_epochs:
            progress = {"initial": state.iteration, "total": self._steps, "unit": "step", "mininterval": 1}
            with (
                tqdm(desc=checkpoint.stem, disable=ranks.rank() > 0, **progress) as bar,
                self.add_event_handler(Events.ITERATION_COMPLETED, lambda: bar.update()),
                self.add_event_handler(Events.EPOCH_COMPLETED, self._save, checkpoint, bar),
            ):
                self.run()
        if self._best:
            self.network.load_state_dict(self._best)

    @property
    def _steps(self) -> int:
        return self.state.max_epochs * self.state.epoch_length

    @property
    def _done(self) -> float:
        return (self.state.iteration - 0.5) / self._steps

    def _forward(self, *args: Any) -> Any:
        """The inferer's call, after MONAI has put the whole network into training mode."""
        if self._done >= self.fix_norms_from:
            for module in self.network.modules():
                if isinstance(module, torch.nn.BatchNorm2d | torch.nn.BatchNorm3d):
                    module.eval()
        return self.network_inferer(*args)

    def _snapshot(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "epoch": self.state.epoch,
            "history": self.history,
            "best": self._best,
        }

    def _begin_epoch(self) -> None:
        order = np.random.default_rng([self.seed, self.state.epoch]).permutation(len(self._rows))
        even = np.resize(order, len(order) + -len(order) % ranks.count())  # every rank must take as many steps
        self.dataset.data = [self._rows[index] for index in ranks.share(even.tolist())]
        self._losses, self._epoch_began = [], time.perf_counter()

    def _begin_step(self) -> None:
        step = [self.seed, self.state.iteration, ranks.rank()]
        torch.manual_seed(int(np.random.SeedSequence(step).generate_state(1)[0]))
        share = schedules.linear(self._done, self.decay_from) if self.schedule == "linear" else 1.0
        if self.schedule == "plateau":
            share = schedules.plateau([epoch.get("validation_loss", epoch["loss"]) for epoch in self.history])
        for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * share

    def _after_backward(self) -> None:
        self._losses.append(self.state.output["loss"].detach())
        if ranks.count() > 1:
            trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
            for parameter in trained:  # a rank's batch may not have reached every layer
                parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            ranks.average(parameter.grad for parameter in trained if parameter.grad is not None)

    def _end_epoch(self) -> None:
        ranks.average(buffer for name, buffer in self.network.named_buffers() if self._is_running_statistic(name))
        losses = {"loss": torch.stack(self._losses).mean().item()}
        if self._validate:
            with torch.no_grad():
                self.network.eval()
                losses["validation_loss"] = self._validate()
        losses = {name: float(np.mean(ranks.gather(value))) for name, value in losses.items()}
        if not np.isfinite(losses["loss"]):
            raise InputError(f"training diverged in epoch {self.state.epoch}: lower the learning_rate")
        if self._validate:
            loss = losses["validation_loss"] = float(np.nan_to_num(losses["validation_loss"], nan=1e30, posinf=1e30))
            if all(loss < epoch["validation_loss"] for epoch in self.history):
                self._best = copy.deepcopy(self.network.state_dict())
        rate, seconds = self.optimizer.param_groups[0]["lr"], time.perf_counter() - self._epoch_began
        self.history.append({"epoch": self.state.epoch, **losses, "learning_rate": rate, "seconds": round(seconds, 3)})

    def _is_running_statistic(self, name: str) -> bool:
        owner, _, own = name.rpartition(".")
        return own in ("running_mean", "running_var") and self.network.get_submodule(owner).training

    def _save(self, checkpoint: Path, bar: tqdm) -> None:
        bar.set_postfix({name: f"{value:.3f}" for name, value in self.history[-1].items() if "loss" in name}, False)
        began = time.perf_counter()
        if ranks.rank() == 0 and (began >= self._next_save or self.state.epoch == self.state.max_epochs):
            save_tensors(checkpoint, self._snapshot())
            self._next_save = began + (1 + WORK_PER_SAVE) * (time.perf_counter() - began)
