"""The values that the bundles' settings may take."""

from collections.abc import Mapping
from typing import Any

from monai_ad.errors import InputError
from monai_ad.labels import INPUTS

_CHOICES = {
    "activation": ("relu", "elu"),
    "covariates": (None, "age"),
    "input": tuple(INPUTS),
    "method": ("network", "kmeans"),
    "optimizer": ("adam", "sgd", "muon"),
    "schedule": ("linear", "plateau", "constant"),
    "strip": ("network", "s3"),
}
#: Whole numbers, with their minimums.
_COUNTS = dict.fromkeys(("epochs", "folds", "seed", "synthetic_per_batch"), 0)
_COUNTS |= dict.fromkeys(("repeats", "batch_size", "views", "slices_per_scan", "width"), 1) | {"size": 32}
#: Other numbers, which are at least 0, with their maximums.
_AMOUNTS = dict.fromkeys(("clahe", "crop", "dropout", "elastic", "brightness", "test_share", "validation_share"), 1.0)
_AMOUNTS |= {"learning_rate": 10, "weight_decay": 10, "head_factor": 1000, "rotation_degrees": 180, "train_share": 1}
_AMOUNTS |= {"fine_tuning_factor": 1}
_SWITCHES = ("overwrite", "flip", "context")


def check_values(settings: Mapping[str, Any]) -> None:
    """Raise an ``InputError`` for the first of ``settings`` whose value cannot be used."""
    architectures = ("temporal", "slices") if "backbone" in settings else ("unet3d", "unet2d")
    choices: dict[str, Any] = {**_CHOICES, "architecture": architectures}
    for key, value in settings.items():
        if key in choices and value not in choices[key]:
            raise InputError(f"{key} must be {' or '.join(filter(None, choices[key]))}, not {value!r}")
        if key in _SWITCHES and not isinstance(value, bool):
            raise InputError(f"{key} takes no value but True or False, and was given {value!r}")
        if key in _COUNTS and (type(value) is not int or value < _COUNTS[key]):
            raise InputError(f"{key} must be a whole number of at least {_COUNTS[key]}, not {value!r}")
        in_range = type(value) in (int, float) and 0 <= value <= _AMOUNTS.get(key, 0)
        if key in _AMOUNTS and not in_range and (key, value) != ("train_share", None):
            raise InputError(f"{key} must be a number from 0 to {_AMOUNTS[key]:g}, not {value!r}")
