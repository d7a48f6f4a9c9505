"""A run's TensorBoard logs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ignite.engine import Events

from monai_ad.engines import ranks
from monai_ad.engines.trainer import Trainer


def _writer(folder: Path, **options: Any) -> Any:
    from torch.utils.tensorboard import SummaryWriter  # slow to import, and prediction logs nothing

    return SummaryWriter(str(folder), flush_secs=10, **options)


@contextmanager
def log_epochs(trainer: Trainer, folder: Path) -> Iterator[None]:
    """Within the block, log each epoch's losses as it ends. A continued fit replaces what was logged before."""
    if ranks.rank() > 0 or not trainer.state.max_epochs:
        yield
        return
    logged = 0

    def log() -> None:
        nonlocal logged
        for epoch in trainer.history[logged:]:
            for name in epoch.keys() - {"epoch"}:
                writer.add_scalar(name, epoch[name], epoch["epoch"])
        logged = len(trainer.history)

    with _writer(folder, purge_step=0) as writer, trainer.add_event_handler(Events.EPOCH_COMPLETED, log):
        yield
        log()


def log_scores(folder: Path, metrics: Mapping[str, Any]) -> None:
    with _writer(folder / "held_out", purge_step=0) as writer:
        for name, value in metrics.items():
            if isinstance(value, float):
                writer.add_scalar(f"held_out/{name}", value, 0)
