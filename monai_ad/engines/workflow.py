"""Running a bundle's config, and what every config does before its work starts."""

import difflib
import logging
import os
import re
import sys
import traceback
from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow

from monai_ad.errors import InputError, report
from monai_ad.io.files import read_json
from monai_ad.io.geometry import check_axes
from monai_ad.networks.precision import pick_device

#: The settings that are whole numbers, with their minimums.
_COUNTS = {"epochs": 0, "folds": 0, "repeats": 1, "seed": 0, "batch_size": 1, "views": 1, "synthetic_per_batch": 0}


def open_workflow(bundle: str | Path, config: str, **overrides: Any) -> ConfigWorkflow:
    """The initialised workflow of ``bundle``'s ``config``. Overrides that are None are left out.

    Paths are made absolute, and other text that MONAI would evaluate is refused.
    """
    values: dict[str, Any] = {}
    for key, value in {"bundle_root": Path(bundle), **overrides}.items():
        if isinstance(value, str) and value.startswith(("$", "@", "%")):
            raise InputError(f"{key} {value!r} is not a valid value")
        if value is not None:
            values[key] = [_plain(item) for item in value] if isinstance(value, list) else _plain(value)
    logging.getLogger("monai.bundle.workflows").setLevel(logging.WARNING)
    workflow = ConfigWorkflow(str(Path(bundle, "configs", config)), workflow_type=None, **values)
    workflow.initialize()
    return workflow


def _plain(value: Any) -> Any:
    return str(value.expanduser().absolute()) if isinstance(value, Path) else value


def prepare() -> None:
    """Start a config: report faults in the user's input as plain lines, and check the overrides.

    MONAI gives a config no handle on its own workflow, so that is found among the callers.
    """
    sys.excepthook = report
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for torch's large tensors save a fifth of the time
    callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
    if workflow := next((caller for caller in callers if isinstance(caller, ConfigWorkflow)), None):
        _check_settings(workflow.parser.get(), workflow.config_root_path)


def _check_settings(config: dict[str, Any], folder: Path) -> None:
    """MONAI takes a misspelt override for a new item, which no file declares and no other item refers to."""
    known = {key for path in folder.glob("*.json") for key in read_json(path)}
    for key in sorted(set(config) - known - {"_meta_", *re.findall(r"@(\w+)", repr(config))}):
        guess = difflib.get_close_matches(key, known, 1)
        raise InputError(f"unknown setting {key}" + (f": did you mean {guess[0]}?" if guess else ""))
    plain = {key: value for key, value in config.items() if not str(value).startswith(("$", "@"))}
    check_axes(plain.get("axes"))
    pick_device(plain.get("device"))
    if not isinstance(plain.get("overwrite", False), bool):
        raise InputError(f"overwrite takes no value but True or False, and was given {plain['overwrite']!r}")
    for key, least in _COUNTS.items():
        if key in plain and (type(plain[key]) is not int or plain[key] < least):
            raise InputError(f"{key} must be a whole number of at least {least}, not {plain[key]!r}")
