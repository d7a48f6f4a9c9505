"""Tensor files: written whole, read without running code, and matched strictly."""

import pickle
from pathlib import Path
from typing import Any

import torch

from monai_ad.errors import InputError
from monai_ad.io.files import atomic


def save_tensors(path: Path, tensors: dict[str, Any]) -> None:
    with atomic(path) as partial, partial.open("wb") as stream:
        torch.save(tensors, stream)


def load_tensors(path: str | Path, *, mmap: bool = False) -> dict[str, Any]:
    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file") from error
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
        raise InputError(f"{path}: not a whole PyTorch file of plain tensors") from error


def load_weights(network: torch.nn.Module, path: str | Path) -> torch.nn.Module:
    """Load ``path`` into ``network`` and return it in evaluation mode. Any mismatch is an error."""
    try:
        network.load_state_dict(load_tensors(path))
    except RuntimeError as error:
        raise InputError(f"{path}: these weights belong to another network than {type(network).__name__}") from error
    return network.eval()
