"""Tissue maps, volumes and a dementia probability from a T1 brain MRI. For research, not diagnosis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from monai_ad.errors import InputError

__version__ = "0.2.0"
__all__ = ["Batch", "InputError", "Scores", "evaluate", "predict", "segment", "train"]

if TYPE_CHECKING:
    from monai_ad.apps.api import Batch, Scores, evaluate, predict, segment, train
else:

    def __getattr__(name: str) -> Any:
        """The API is imported on first use, as torch and MONAI take seconds."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("monai_ad.apps.api"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
