"""Running a workflow in a process that has other work, such as a notebook's."""

import logging
import os
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from monai.utils import get_seed, set_determinism

from monai_ad.errors import InputError, root_cause


@contextmanager
def own_logging() -> Iterator[dict[str, Any]]:
    """Yield the overrides that keep a workflow from closing the process's log handlers, and hide its note on that."""
    logger = logging.getLogger("monai.bundle.workflows")
    with ExitStack() as undo:
        undo.callback(logger.setLevel, logger.level)
        undo.callback(setattr, logger, "disabled", logger.disabled)
        logger.disabled = True
        yield {"logging_file": False}


@contextmanager
def isolated() -> Iterator[dict[str, Any]]:
    """Yield a workflow's overrides, and afterwards undo what it set for the whole process.

    A fault in the input is raised as itself, without the layers that MONAI wraps around it.
    """
    with own_logging() as overrides, torch.random.fork_rng(range(torch.cuda.device_count())), ExitStack() as undo:
        undo.callback(setattr, sys, "excepthook", sys.excepthook)
        undo.callback(sys.path.__setitem__, slice(None), sys.path.copy())
        if "THP_MEM_ALLOC_ENABLE" not in os.environ:
            undo.callback(os.environ.pop, "THP_MEM_ALLOC_ENABLE", None)
        for flag in ("deterministic", "benchmark"):
            undo.callback(setattr, torch.backends.cudnn, flag, getattr(torch.backends.cudnn, flag))
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(set_determinism, get_seed())
        try:
            yield overrides
        except RuntimeError as error:
            if isinstance(cause := root_cause(error), InputError | OSError):
                raise cause from None
            raise
