"""From a study file to its cells: one training run for each combination of settings."""

import difflib
import hashlib
import itertools
import json
import math
import random
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai_ad.engines.settings import check_values
from monai_ad.engines.trained import CLASSIFICATION, shipped
from monai_ad.engines.workflow import read_preset, refuse_code
from monai_ad.errors import InputError
from monai_ad.io.files import digest, read_json
from monai_ad.labels import TASKS

MAX_CELLS = 2000
#: The settings that may name a file or folder, with their values that do not.
_PATHS = {"weights": ("imagenet", "none"), "segmenter": ("default", "kmeans")}
_NOT_SETTINGS = ("imports", "bundle_root", "dataset_dir", "manifest", "output_dir", "cache_dir", "device", "axes")


@dataclass
class Cell:
    """One run. ``given`` is what the study file sets, and ``settings`` adds the preset's and the bundle's values."""

    given: dict[str, Any]
    settings: dict[str, Any]
    #: Whether it is one of a grid's random draws.
    drawn: bool = False

    @property
    def name(self) -> str:
        """Its folder's name, which changes with any of its settings or files."""
        given = {key: _content(value) if isinstance(value, Path) else value for key, value in self.given.items()}
        model = [self.settings.get("baseline")] if "baseline" in given else self.given.get("preset", "default")
        words = [model, *(self.settings[key] for key in ("backbone", "input") if key in given), self.settings["task"]]
        mark = hashlib.sha256(json.dumps([given, self.drawn], sort_keys=True).encode()).hexdigest()[:8]
        return f"{'-'.join(re.findall(r'[A-Za-z0-9_]+', str(words)))[:80]}-{mark}"


@dataclass
class Study:
    manifest: Path
    external: dict[str, Path]
    cells: list[Cell]
    keep_models: bool


def _content(path: Path) -> str:
    return digest(path / "models/model.pt" if path.is_dir() else path)


def read_study(name: str, *, manifest: str | None, external: str | None) -> Study:
    """Read and check the study file ``name``, or the shipped one of a paper. The other arguments replace its own."""
    own = shipped(CLASSIFICATION) / "configs/studies" / f"{name}.json"
    path = own if name.isalnum() and own.is_file() else Path(name).expanduser()
    try:
        plan = read_json(path)
        if not isinstance(plan, dict):
            raise InputError("must hold one JSON object")
        return _study(plan, path.parent, manifest, external)
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def _study(plan: dict[str, Any], folder: Path, manifest: str | None, external: str | None) -> Study:
    def locate(text: Any) -> Path:
        return (folder / Path(str(text)).expanduser()).absolute()

    listed, others = plan.pop("manifest", None), plan.pop("external", [])
    if not (manifest or listed):
        raise InputError("names no manifest: give one as --manifest")
    if external:
        others = [Path(external).expanduser().absolute()]
    if not isinstance(others, dict):
        paths = [locate(one) for one in (others if isinstance(others, list) else [others])]
        stems = [one.stem for one in paths]
        others = {one.stem if stems.count(one.stem) == 1 else f"{one.parent.name}/{one.stem}": one for one in paths}
    keep, grids = plan.pop("keep_models", False), plan.pop("grid", {})
    grids = grids if isinstance(grids, list) else [grids]
    if not grids or not all(isinstance(grid, dict) for grid in grids) or not isinstance(keep, bool):
        raise InputError("grid must be an object or a list of objects, and keep_models true or false")
    defaults = _defaults()
    cells = [_cell(given, drawn, defaults, locate) for grid in grids for given, drawn in _expand(plan | grid, defaults)]
    if len(cells) > MAX_CELLS:
        raise InputError(f"has {len(cells):,} cells, over the limit of {MAX_CELLS:,}")
    return Study(
        Path(manifest).expanduser().absolute() if manifest else locate(listed),
        {name: locate(one) for name, one in others.items()},
        list({cell.name: cell for cell in cells}.values()),
        keep,
    )


def _defaults() -> dict[str, Any]:
    """The flat settings of the classifier's ``train.json``, which come before its wiring."""
    config = read_json(shipped(CLASSIFICATION) / "configs/train.json")
    names = itertools.takewhile(lambda key: key != "segmenter_files", config)
    return {"preset": "default", **{key: config[key] for key in names if key not in _NOT_SETTINGS}}


def _expand(grid: dict[str, Any], defaults: dict[str, Any]) -> list[tuple[dict[str, Any], bool]]:
    """Every combination of the grid's lists, or ``draws`` random ones that each have a split of their own."""
    draws, axes = grid.pop("draws", 0), {}
    if type(draws) is not int or not 0 <= draws <= MAX_CELLS:
        raise InputError(f"draws must be a whole number up to {MAX_CELLS:,}, not {draws!r}")
    for key, value in grid.items():
        if key not in defaults:
            guess = difflib.get_close_matches(key, [*defaults, "grid", "external", "draws", "manifest"], 1)
            raise InputError(f"unknown setting {key}" + (f": did you mean {guess[0]}?" if guess else ""))
        refuse_code(key, value)
        one_list = isinstance(defaults[key], list) and not (
            value and isinstance(value, list) and type(value[0]) is list
        )
        axes[key] = value if isinstance(value, list) and not one_list else [value]
        if not axes[key]:
            raise InputError(f"{key} lists no values")
    if draws:
        rng = random.Random(0)
        return [({"seed": n, **{key: rng.choice(axes[key]) for key in sorted(axes)}}, True) for n in range(draws)]
    if (count := math.prod(map(len, axes.values()))) > MAX_CELLS:
        raise InputError(f"has {count:,} cells in one grid, over the limit of {MAX_CELLS:,}")
    return [(dict(zip(axes, values, strict=True)), False) for values in itertools.product(*axes.values())]


def _cell(given: dict[str, Any], drawn: bool, defaults: dict[str, Any], locate: Any) -> Cell:
    given = {key: value for key, value in given.items() if value is not None and (key, value) != ("preset", "default")}
    given |= {key: locate(given[key]) for key, words in _PATHS.items() if given.get(key, words[0]) not in words}
    preset = read_preset(shipped(CLASSIFICATION), str(given["preset"])) if "preset" in given else {}
    check_values({"backbone": None} | given)
    settings = defaults | preset | given
    if settings["task"] not in tuple(TASKS):
        raise InputError(f"task must be {' or '.join(TASKS)}, not {settings['task']!r}")
    return Cell(given, {key: None if str(value).startswith("$") else value for key, value in settings.items()}, drawn)
