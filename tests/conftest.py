import os
from pathlib import Path

import nibabel as nib
import pytest
import timm
import torch
from hypothesis import settings

from tests import phantoms
from tests.running import monai_ad, read_rows, write_rows

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if "MONAI_AD_DATA" not in os.environ:
        pytest.skip("MONAI_AD_DATA does not name the folder of real scans")
    return Path(os.environ["MONAI_AD_DATA"])


@pytest.fixture(scope="session")
def head(tmp_path_factory):
    path = tmp_path_factory.mktemp("scans") / "head.nii.gz"
    nib.save(phantoms.head(), path)
    return path


@pytest.fixture(scope="session")
def predicted(head, tmp_path_factory):
    """The output folder and the row of ``predict`` on the clean head."""
    output = tmp_path_factory.mktemp("predicted")
    monai_ad("predict", head, "--output", output)
    return output, read_rows(output / "results.csv")[0]


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    return phantoms.slab_cohort(tmp_path_factory.mktemp("cohort"), people=16)


@pytest.fixture(scope="session")
def local_weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "resnet10t.pt"
    torch.manual_seed(0)
    torch.save(timm.create_model("resnet10t", zero_init_last=False).state_dict(), path)
    return path


@pytest.fixture(scope="session")
def labelled_heads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    (folder / "maps").mkdir()
    nib.save(phantoms.label_map(), folder / "maps/map.nii.gz")
    nib.save(phantoms.tissues(), folder / "label.nii")
    for person in range(6):
        nib.save(phantoms.head(seed=person), folder / f"{person}.nii")
    return write_rows(
        folder / "manifest.csv", [{"subject": i, "image": f"{i}.nii", "label": "label.nii"} for i in range(4)]
    )
