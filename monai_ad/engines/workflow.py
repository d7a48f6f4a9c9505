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

from monai_ad.engines import ranks
from monai_ad.engines.settings import check_values
from monai_ad.errors import InputError, report
from monai_ad.io.files import read_json
from monai_ad.io.geometry import check_axes
from monai_ad.networks.precision import pick_device


def open_workflow(bundle: str | Path, config: str, *, preset: str | None = None, **overrides: Any) -> ConfigWorkflow:
    """The initialised workflow of ``bundle``'s ``config``. Overrides go before the preset.

    Those that are None are left out, paths are made absolute, and whatever else MONAI would evaluate is refused.
    """
    values: dict[str, Any] = {}
    for key, value in {"bundle_root": Path(bundle), **overrides}.items():
        refuse_code(key, value)
        if value is not None:
            values[key] = [_plain(item) for item in value] if isinstance(value, list) else _plain(value)
    logging.getLogger("monai.bundle.workflows").setLevel(logging.WARNING)
    chosen = read_preset(bundle, preset) if preset else {}
    workflow = ConfigWorkflow(str(Path(bundle, "configs", config)), workflow_type=None, **chosen | values)
    workflow.initialize()
    return workflow


def read_preset(bundle: str | Path, name: str) -> dict[str, Any]:
    presets = {path.stem: path for path in sorted(Path(bundle, "configs/presets").glob("*.json"))}
    if name not in presets:
        raise InputError(f"no preset {name!r} for this task: use {' or '.join(presets)}")
    return read_json(presets[name])


def refuse_code(key: str, value: Any) -> None:
    if _is_code(value):
        raise InputError(f"{key} {value!r} is not a valid value")


def _is_code(value: Any) -> bool:
    if isinstance(value, dict):
        return "_target_" in value or _is_code(list(value.values()))
    if isinstance(value, list | tuple):
        return any(map(_is_code, value))
    return isinstance(value, str) and value.startswith(("$", "@", "%"))


def _plain(value: Any) -> Any:
    return str(value.expanduser().absolute()) if isinstance(value, Path) else value


def require(**inputs: Any) -> None:
    """Refuse to run without ``inputs``. A config can be built without them, which the model zoo's checks need."""
    for name, value in inputs.items():
        if value is None:
            raise InputError(f"no input: give {name}")


def prepare() -> None:
    """Start a config: report faults in the user's input as plain lines, check the overrides, and join other ranks.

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
    check_values(plain)
    ranks.join(pick_device(plain.get("device")))
