"""The Ignite trainer of both bundles."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.engines import SupervisedTrainer
from tqdm import tqdm

from monai_ad.errors import InputError
from monai_ad.io.manifest import Row
from monai_ad.io.weights import load_tensors, save_tensors
from monai_ad.networks.precision import pick_device


class Trainer(SupervisedTrainer):
    """A ``SupervisedTrainer`` that can fit many times from the same start, and continue a fit after a kill.

    The order of scans, the augmentation and the learning rate depend only on ``seed`` and the step, so a continued
    fit ends with the same weights as an unbroken one. The rate rises for 3% of the steps, holds until ``decay_from``
    of them are done, and falls linearly to zero.

    Once ``fix_norms_from`` of the steps are done, batch norm uses its running statistics. A few patches are a poor
    sample of a head, and this lets the weights settle on the statistics that inference will use.
    """

    def __init__(
        self, *, device: Any, seed: int = 0, decay_from: float = 0.4, fix_norms_from: float = 0.5, **kwargs: Any
    ) -> None:
        super().__init__(pick_device(device), decollate=False, optim_set_to_none=True, **kwargs)
        self.seed, self.decay_from, self.fix_norms_from = seed, decay_from, fix_norms_from
        self._inferer: Any = self.inferer
        self.inferer: Any = self._forward
        self.dataset: Any = kwargs["train_data_loader"].dataset
        self._rows: list[Row] = list(self.dataset.data)
        self._rates = [group["lr"] for group in self.optimizer.param_groups]
        self._start = copy.deepcopy(self._snapshot())
        self.add_event_handler(Events.EPOCH_STARTED, self._shuffle)
        self.add_event_handler(Events.ITERATION_STARTED, self._begin_step)

    def fit(self, rows: list[Row], checkpoint: Path) -> None:
        """Train on ``rows`` up to the epoch limit, from ``checkpoint`` if it exists, and keep it up to date."""
        self._rows = self.dataset.data = rows
        snapshot = load_tensors(checkpoint) if checkpoint.exists() else copy.deepcopy(self._start)
        self.network.load_state_dict(snapshot["network"])
        self.optimizer.load_state_dict(snapshot["optimizer"])
        state = self.state
        state.epoch, state.epoch_length = snapshot["epoch"], len(self.data_loader)  # type: ignore[arg-type]
        state.iteration = state.epoch * state.epoch_length
        if state.epoch >= state.max_epochs:
            return
        with (
            tqdm(desc=checkpoint.stem, initial=state.iteration, total=self._steps, unit="step", mininterval=1) as bar,
            self.add_event_handler(Events.ITERATION_COMPLETED, self._show, bar),
            self.add_event_handler(Events.EPOCH_COMPLETED, lambda: save_tensors(checkpoint, self._snapshot())),
        ):
            self.run()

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
        return self._inferer(*args)

    def _snapshot(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "epoch": self.state.epoch,
        }

    def _shuffle(self) -> None:
        order = np.random.default_rng([self.seed, self.state.epoch]).permutation(len(self._rows))
        self.dataset.data = [self._rows[index] for index in order]

    def _begin_step(self) -> None:
        torch.manual_seed(int(np.random.SeedSequence([self.seed, self.state.iteration]).generate_state(1)[0]))
        done = self._done
        for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * min(done / 0.03, 1, (1 - done) / (1 - self.decay_from))

    def _show(self, engine: Engine, bar: tqdm) -> None:
        loss = self.state.output["loss"].item()
        if not np.isfinite(loss):
            raise InputError(f"training diverged in epoch {self.state.epoch}: lower the learning_rate")
        smooth = self.state.metrics["loss"] = 0.98 * self.state.metrics.get("loss", loss) + 0.02 * loss
        bar.set_postfix(loss=f"{smooth:.3f}", refresh=False)
        bar.update()
