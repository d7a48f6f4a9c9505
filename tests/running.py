"""The product's interfaces, as the tests call them."""

import csv
import json
import subprocess
import sys
from pathlib import Path
from unittest import mock

import monai.bundle
import nibabel as nib
import numpy as np
import pytest

from monai_ad.apps.cli import main
from monai_ad.errors import InputError, root_cause

BUNDLES = Path(__file__).parents[1] / "bundles"
SEGMENTER, CLASSIFIER = BUNDLES / "brain_tissue_segmentation", BUNDLES / "alzheimer_classification"
COMMAND = Path(sys.executable).with_name("monai-ad")


def monai_ad(*arguments):
    """The command, in this process, where its errors arrive as exceptions."""
    with mock.patch.object(sys, "argv", ["monai-ad", *map(str, arguments)]), mock.patch("gc.freeze"):
        main()


def bundle_run(bundle, config, preset=None, **overrides):
    files = [str(bundle / "configs" / name) for name in (config, *([f"presets/{preset}.json"] if preset else []))]
    values = {key: str(value) if isinstance(value, Path) else value for key, value in overrides.items()}
    monai.bundle.run(config_file=files, bundle_root=str(bundle), **values)


def bundle_command(bundle, config, *arguments):
    start = [sys.executable, "-m", "monai.bundle", "run", "--config_file", bundle / "configs" / config]
    return [*start, "--bundle_root", bundle, *arguments]


def shell(*command, cwd=None):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=cwd)


def refusal(function, *arguments, **keywords):
    """The text that the user would see of the error that ``function`` must raise."""
    with pytest.raises((InputError, RuntimeError)) as raised:
        function(*arguments, **keywords)
    assert isinstance(root_cause(raised.value), InputError), raised.value
    return str(root_cause(raised.value))


def read_rows(path):
    with path.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def write_rows(path, rows):
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def voxels(path):
    """A file's voxels in RAS order."""
    return np.asarray(nib.as_closest_canonical(nib.load(path)).dataobj)
