"""The processes that ``torchrun`` started, which share one job. A process by itself is the only rank."""

import atexit
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from monai_ad.errors import InputError

Item = TypeVar("Item")
_alone = ContextVar("alone", default=False)


def join(device: torch.device) -> None:
    """Connect to the other ranks, if there are any: by NCCL where each has a GPU of its own, and else by gloo."""
    if not dist.is_torchelastic_launched() or dist.is_initialized():
        return
    gpus = torch.cuda.device_count() if device.type == "cuda" else 0
    if gpus:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % gpus)
    own_gpu = device.index is None and gpus >= int(os.environ["LOCAL_WORLD_SIZE"])
    dist.init_process_group("cpu:gloo,cuda:nccl" if own_gpu else "gloo", timeout=timedelta(days=30))
    atexit.register(dist.destroy_process_group)


def require_launcher() -> None:
    if not dist.is_initialized():
        raise InputError("multi_gpu_train.json needs several processes: start it with torchrun")


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() and not _alone.get() else 1


def rank() -> int:
    return dist.get_rank() if count() > 1 else 0


@contextmanager
def alone() -> Iterator[None]:
    """Within the block this process works by itself, as if it were the only rank."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def share(items: Sequence[Item]) -> list[Item]:
    """This rank's part of ``items``. Each item falls to exactly one rank."""
    return list(items[rank() :: count()])


def wait() -> None:
    """Go on once every rank has come this far."""
    average([torch.zeros(1)])


def gather(value: Item) -> list[Item]:
    """Every rank's ``value``."""
    values: list[Any] = [value] * count()
    if count() > 1:
        dist.all_gather_object(values, value)
    return values


def average(tensors: Iterable[Tensor]) -> None:
    """Replace each of ``tensors`` with its mean over the ranks."""
    if count() > 1 and (tensors := list(tensors)):
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        dist.all_reduce(flat)
        for tensor, part in zip(tensors, (flat / count()).split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))
