"""The Ignite evaluator of both bundles."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import Any

import torch
from monai.data import Dataset
from monai.engines import Evaluator
from monai.transforms import Compose

from monai_ad.engines.background import Background
from monai_ad.engines.grad_cam import explained
from monai_ad.errors import Implausible, one_line
from monai_ad.io.manifest import Row
from monai_ad.io.scans import name_of
from monai_ad.networks.precision import pick_device
from monai_ad.transforms.chains import Inferd
from monai_ad.transforms.conform import ConformHeadd
from monai_ad.transforms.load import LoadScand
from monai_ad.transforms.s3 import StripSkullS3d

#: The first steps, which run for the next scans while the network works on this one.
_READING = (LoadScand, ConformHeadd, StripSkullS3d)


class ScanEvaluator(Evaluator):
    """Take each row of ``dataset`` through its transform, the network and ``postprocessing``, by itself.

    ``state.output`` is the data as far as the scan got, with a ``status`` and a ``message``. An implausible scan gets
    ``check``, any other error gets ``failed``, and neither stops the rest. A classifier's Grad-CAM is under ``heat``.
    """

    def __init__(
        self,
        *,
        device: str | torch.device | None,
        dataset: Dataset,
        network: torch.nn.Module,
        inferer: Callable,
        postprocessing: Compose,
        val_handlers: Sequence | None = None,
    ) -> None:
        super().__init__(pick_device(device), dataset.data, val_handlers=val_handlers, decollate=False)
        self.network = network
        before = list(_steps(dataset.transform))
        self.reading = list(takewhile(lambda step: isinstance(step, _READING), before))
        before = before[len(self.reading) :]
        self.steps = [*before, explained(Inferd(network=network, inferer=inferer), before), *_steps(postprocessing)]

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        self._reader, self._unread = Background(), iter(self.data_loader)
        if self.state.epoch_length:
            super().run(global_epoch)

    def run_on(self, rows: list[Row]) -> None:
        """Evaluate ``rows`` in place of the dataset's own."""
        self.data_loader, self.state.epoch_length = rows, len(rows)
        self.run()

    def _read(self, data: Row) -> Row:
        for step in self.reading:
            data = step(data)
        return data

    def _iteration(self, engine: Any, batchdata: Any) -> dict[str, Any]:
        data, name = dict(batchdata), name_of(batchdata["image"])
        while not self._reader.full and (row := next(self._unread, None)):
            self._reader.start(self._read, dict(row))
        try:
            data = self._reader.take()
            with self.mode(self.network):
                for step in self.steps:
                    data = step(data)
        except Implausible as error:
            return {**data, "status": "check", "message": "; ".join([f"{name}: {error}", *data["notes"]])}
        except Exception as error:
            cause = one_line(error)
            return {"status": "failed", "message": cause if name in cause else f"{name}: {cause}"}
        return {**data, "status": "ok", "message": "; ".join(data["notes"])}


def _steps(transform: Any) -> Iterator[Callable]:
    """The single steps of a chain. Calling them one by one keeps the data of a scan that fails a check."""
    if isinstance(transform, Compose):
        for inner in transform.transforms:
            yield from _steps(inner)
    else:
        yield transform
