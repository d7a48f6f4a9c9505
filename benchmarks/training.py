"""Training speed, beside a plain MONAI trainer and the bare network.

The plain trainer has the same network, loss and batch size, and MONAI's own transforms for the same kinds of
augmentation, item by item behind a ``CacheDataset``. It uses torch's default layout and optimisers.
"""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from monai import transforms as T
from monai.data import CacheDataset, DataLoader, MetaTensor
from monai.engines import SupervisedTrainer
from monai.utils import convert_to_tensor

from benchmarks.running import Line, manifest_rows, write_rows
from monai_ad.engines.trained import CLASSIFICATION, SEGMENTATION, shipped
from monai_ad.engines.workflow import open_workflow
from monai_ad.networks.precision import autocast, pick_device

GPU = pick_device().type == "cuda"
WARM_UP, STEPS, WORKERS = (12, 30, 4) if GPU else (2, 5, 0)
BOTH = ("image", "label")


def _scanner_effects() -> list:
    return [
        T.RandGaussianSmoothd("image", prob=0.35),
        T.RandBiasFieldd("image", prob=1),
        T.RandAdjustContrastd("image", prob=1, gamma=(0.7, 1.4)),
        T.RandScaleIntensityd("image", 0.2, prob=1),
        T.RandGaussianNoised("image", prob=1),
    ]


def _slice_changes(keys: tuple[str, ...], degrees: float) -> list:
    modes = ("bilinear", "nearest")[: len(keys)]
    turn = {"rotate_range": np.radians(degrees), "scale_range": 0.05, "translate_range": 12}
    return [T.RandFlipd(keys, 0.5, 1), T.Rand2DElasticd(keys, (36, 36), (1, 2), prob=1, mode=modes, **turn)]


def _patches() -> list:
    modes = ("bilinear", "nearest")
    turn = {"rotate_range": (0.4, 0.25, 0.25), "scale_range": 0.12}
    return [
        T.Spacingd(BOTH, 1, mode=modes),
        T.RandSpatialCropd(BOTH, 96),
        T.RandFlipd(BOTH, 0.5, 0),
        T.Rand3DElasticd(BOTH, (5, 7), (50, 150), prob=0.7, mode=modes, **turn),
        *_scanner_effects(),
    ]


#: For each case: the bundle, its data, its settings, and the plain trainer's transforms.
CASES: dict[str, tuple[str, str, dict[str, Any], Callable[[], list]]] = {
    "the segmenter": (SEGMENTATION, "ixi-2mm", {}, _patches),
    "the classifier, fine-tuning": (
        CLASSIFICATION,
        "oasis1-coronal",
        {},
        lambda: [T.RandAffined("image", prob=1, rotate_range=0.04, translate_range=1.5), *_scanner_effects()],
    ),
    "the 2D U-Net": (SEGMENTATION, "oasis1-axial-tissue", {"preset": "ghaffari2022"}, lambda: _slice_changes(BOTH, 15)),
    "InceptionV3": (
        CLASSIFICATION,
        "oasis1-coronal",
        {"preset": "ghaffari2022"},
        lambda: [*_slice_changes(("image",), 10), T.RandScaleIntensityd("image", 0.2, prob=1)],
    ),
    "AlexNet": (CLASSIFICATION, "oasis1-coronal", {"preset": "maqsood2019"}, list),
}


class _Enough(Exception):
    pass


class _Clock:
    """Called after each step, it stops the training once it has timed enough of them."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def __call__(self) -> None:
        if len(self.times) in (WARM_UP, WARM_UP + STEPS) and GPU:
            torch.cuda.synchronize()
        self.times.append(time.perf_counter())
        if len(self.times) > WARM_UP + STEPS:
            raise _Enough

    def step_seconds(self, train: Callable[[], Any]) -> float:
        with suppress(_Enough):
            train()
        return (self.times[-1] - self.times[WARM_UP]) / STEPS


def _ours(trainer: Any, rows: list, checkpoint: Path) -> float:
    with trainer.add_event_handler(Events.ITERATION_COMPLETED, clock := _Clock()):
        return clock.step_seconds(lambda: trainer.fit(rows, checkpoint))


def _bare(trainer: Any) -> tuple[float, list]:
    """The seconds of a step on one fixed batch, and the inferer's further arguments."""
    image, label, *more = trainer.prepare_batch(next(iter(trainer.data_loader)), trainer.state.device)
    arguments, clock = more[0] if more else (), _Clock()

    def train() -> None:
        while True:
            trainer.optimizer.zero_grad()
            trainer.loss_function(trainer.network_inferer(image, trainer.network, *arguments), label).backward()
            trainer.optimizer.step()
            clock()

    return clock.step_seconds(train), arguments


def _plain(trainer: Any, rows: list, transforms: list, arguments: list, *, bf16: bool) -> float:
    network = copy.deepcopy(trainer.network)
    for parameter in network.parameters():
        parameter.data = parameter.data.contiguous()
    distinct = list({(row["origin"], row.get("slice")): row for row in rows}.values())
    items = CacheDataset([_item(trainer.dataset.load(row)) for row in distinct], T.Compose(transforms), progress=False)
    sampler = torch.utils.data.RandomSampler(items, replacement=True, num_samples=len(rows))
    sgd = isinstance(trainer.optimizer, torch.optim.SGD)

    def infer(image: Any, network: Any) -> Any:
        with torch.autocast(image.device.type, torch.bfloat16, enabled=bf16):
            return network.coarse(image) if arguments else network(image)

    plain = SupervisedTrainer(
        trainer.state.device,
        1,
        DataLoader(items, WORKERS, batch_size=trainer.data_loader.batch_size, sampler=sampler, pin_memory=GPU),
        network,
        torch.optim.SGD(network.parameters(), 1e-4, 0.9) if sgd else torch.optim.AdamW(network.parameters(), 1e-4),
        lambda output, label: trainer.loss_function((output, None, ()) if arguments else output, label.long()),
        prepare_batch=lambda batch, device, *_: [convert_to_tensor(batch[key], device=device) for key in BOTH],
        inferer=infer,
        decollate=False,
    )
    plain.logger.disabled = True
    plain.add_event_handler(Events.ITERATION_COMPLETED, clock := _Clock())
    return clock.step_seconds(plain.run)


def _item(cached: dict[str, Any]) -> dict[str, Any]:
    """One of our cache's entries as the plain trainer's item."""
    if "affine" in cached:
        return {key: MetaTensor(cached[key][None].float(), affine=cached["affine"]) for key in BOTH}
    if "slice" in cached:
        return {key: cached[key][cached["slice"], None].float() for key in BOTH}
    return {"image": cached["image"][cached.get("covered", [True])][:1].clone(), "label": cached["target"]}


def measure(data: Path, work: Path) -> Iterator[Line]:
    for number, (name, (bundle, folder, settings, transforms)) in enumerate(CASES.items()):
        rows = manifest_rows(data / folder / "manifest.csv")[: 4 if bundle == SEGMENTATION else 24]
        paths = {"manifest": write_rows(work / f"{number}.csv", rows), "output_dir": work / str(number)}
        start = {"weights": "none", "frozen_layers": "auto"} if bundle == CLASSIFICATION else {}
        workflow = open_workflow(shipped(bundle), "train.json", epochs=1, folds=4, **paths, **settings, **start)
        experiment = workflow.parser.get_parsed_content("experiment")
        experiment.learner.prepare(scans := experiment.scans)
        trainer = experiment.learner.trainer
        trainer.fix_norms_from, batch = 1, trainer.data_loader.batch_size
        if folder == "oasis1-axial-tissue":
            scans = [row | {"slice": index} for row in scans for index in range(8)]
        scans = (scans * 1000)[: batch * (WARM_UP + STEPS + WORKERS * 2 + 1)]
        ours, (bare, arguments) = _ours(trainer, scans, work / f"{number}.pt"), _bare(trainer)
        with autocast(trainer.state.device):
            has_bf16 = torch.is_autocast_enabled(trainer.state.device.type)
        plain = {bf16: _plain(trainer, scans, transforms(), arguments, bf16=bf16) for bf16 in {False, has_bf16}}
        value = f"{batch / ours:.3g} samples/s: {plain[False] / ours:.1f}x plain fp32, "
        value += f"{plain[True] / ours:.1f}x plain bf16, " if has_bf16 else ""
        value += f"{bare / ours:.0%} of the bare network"
        met = plain[True] >= 2 * ours if GPU else plain[False] >= 3 * ours and bare >= 0.85 * ours
        yield Line(f"Training {name}", value, "2x plain bf16" if GPU else "3x, 85%", met)
