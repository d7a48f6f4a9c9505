import base64
import io
import json
import re
import shutil

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.data import Dataset, MetaTensor
from monai.transforms import Compose
from PIL import Image

from monai_ad.engines.evaluator import ScanEvaluator
from monai_ad.engines.inferers import BoxInferer
from monai_ad.networks.classifier import TemporalLobeClassifier
from monai_ad.networks.slice_classifier import SliceClassifier
from monai_ad.reports.overlay import Overlays
from monai_ad.transforms.alignment import Alignment
from monai_ad.transforms.atlas import load_atlas
from monai_ad.transforms.atlas_slices import CutSlicesd
from monai_ad.transforms.load import Grid
from monai_ad.transforms.temporal_box import CutTemporalBoxd
from tests import phantoms
from tests.running import CLASSIFIER, monai_ad, read_rows, write_rows


def decode(source):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))).convert("RGB"), float)


def pictures(output):
    return [decode(source) for source in re.findall(r'src="(.+?)"', (output / "report.html").read_text("utf-8"))]


def volume(voxels):
    return MetaTensor(torch.as_tensor(voxels)[None], affine=torch.from_numpy(phantoms.AFFINE))


def aligned(head, dseg):
    """An evaluator's data for a head that lies in the atlas's space."""
    placed = {"alignment": Alignment(np.eye(4), 1), "grid": Grid(phantoms.AFFINE, dseg.shape), "notes": []}
    return {"image": "head", "head": volume(np.float32(head)), "dseg": volume(np.uint8(dseg)), **placed}


def test_the_default_map_is_red_on_the_side_and_at_the_place_of_a_lesion(cohort, tmp_path):
    healthy, ill = (nib.load(read_rows(cohort)[stage]["image"]) for stage in (0, 3))
    left = (nib.affines.apply_affine(ill.affine, np.moveaxis(np.indices(ill.shape), 0, -1))[..., 0] < 0).astype(float)
    for name, share in (("neither", 0), ("left", left), ("right", 1 - left)):
        voxels = share * ill.get_fdata() + (1 - share) * healthy.get_fdata()
        nib.save(nib.Nifti1Image(voxels, ill.affine), tmp_path / f"{name}.nii")
    rows = [{"subject": name, "image": f"{name}.nii", "space": "MNI"} for name in ("neither", "left", "right")]
    monai_ad("predict", write_rows(tmp_path / "m.csv", rows), "--output", tmp_path / "out")
    none, *lesions = (np.mean(np.hsplit(one, 3), 0) for one in pictures(tmp_path / "out")[1::2])
    for picture, side in zip(lesions, (0, 1), strict=True):
        darker, redder = (none - picture)[..., 1], (picture - none) @ [1, 0, -1]
        hole, peak = (np.argwhere(one > 0.6 * one.max()).mean(0) for one in (darker, redder))
        assert hole[1] // 96 == side and np.linalg.norm(peak - hole) / 2 < 10, (hole, peak)
        assert np.abs(np.hsplit(redder, 2)[1 - side]).mean() < 0.3 * np.abs(np.hsplit(redder, 2)[side]).mean()


def evaluated(network, cut, head):
    dataset = Dataset([aligned(head, np.ones(head.shape)) | {"space": "ICBM152"}], cut)
    evaluator = ScanEvaluator(
        device="cpu", dataset=dataset, network=network, inferer=BoxInferer(), postprocessing=Compose()
    )
    evaluator.run()
    assert evaluator.state.output["status"] == "ok", evaluator.state.output["message"]
    assert torch.is_grad_enabled() and not evaluator.state.output["pred"].requires_grad
    return evaluator.state.output


def test_a_weight_on_the_upper_outer_corner_heats_that_corner_of_both_sides():
    torch.manual_seed(0)
    network = TemporalLobeClassifier(backbone="resnet10t")
    network.head.weight.data[1, : network.blocks[0]].view(-1, 4, 4)[:, 0, 3] = 1
    network.head.bias.data.zero_()
    output = evaluated(network, CutTemporalBoxd(), phantoms.head().get_fdata() / 1000)
    values, places, _ = output["heat"]
    for side in (-1, 1):
        weights = values * (np.sign(places[..., 0]) == side)
        x, _, z = np.tensordot(weights, places, 3) / weights.sum()
        assert x * side == pytest.approx(41, abs=3) and z == pytest.approx(1, abs=3)
    assert values.mean() * 3 == pytest.approx(float(output["pred"][1]), rel=0.02)  # the squares are a third of the box


def by_paper(backbone, head, *, known=False):
    """The output of a paper's classifier. A ``known`` one calls bright things impaired."""
    torch.manual_seed(0)
    network = SliceClassifier(task="binary", backbone=backbone, frozen="none", activation="relu", hidden=[], dropout=0)
    if known:
        for layer in network.modules():
            if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
                layer.weight.data.fill_(1 / layer.weight[0].numel())
                layer.bias = None
        network.head.weight.data[0] = 0
    slices = {"sagittal": [-40], "coronal": [-30, 20], "axial": [-15, 50]}
    return evaluated(network, CutSlicesd(slices=slices, size=224, strip="", clahe=0), head)


@pytest.mark.parametrize("backbone", ["alexnet", "test_resnet"])
def test_a_papers_map_finds_what_a_known_network_looks_for(backbone):
    points = nib.affines.apply_affine(phantoms.AFFINE, np.moveaxis(np.indices(phantoms.tissues().shape), 0, -1))
    spot = [35, -28, 35]
    values, places, names = by_paper(backbone, np.linalg.norm(points - spot, axis=-1) < 14, known=True)["heat"]
    peak = np.unravel_index(values.argmax(), values.shape)
    assert names[peak[0]] == "coronal -30" and np.linalg.norm(places[peak] - spot) < 20


def test_a_transformer_predicts_without_a_map():
    assert "heat" not in by_paper("test_vit", phantoms.head().get_fdata())


@pytest.mark.parametrize("fault", ["none", "leaking mask", "wrong alignment"])
def test_the_face_changes_no_pixel(fault):
    head, dseg = phantoms.head().get_fdata() / 1000, np.asarray(phantoms.tissues().dataobj)
    face = np.zeros(dseg.shape, bool)
    face[:, 88:, :18] = True
    data = aligned(head, np.maximum(dseg, face) if fault == "leaking mask" else dseg) | {"status": "ok"}
    if fault == "wrong alignment":
        data["alignment"] = Alignment(nib.affines.from_matvec(np.eye(3), [0, 50, -60]), 1)
    overlays = Overlays(load_atlas(CLASSIFIER / "models/atlas.pt"))
    assert overlays(data) == overlays(data | {"head": volume(np.float32(head + face))})
    assert decode(overlays(data)["tissues"]["src"]).max() > 200


def test_a_scan_that_needs_checking_shows_no_fine_detail():
    stripes = np.indices(phantoms.tissues().shape).sum(0) % 3 == 0
    overlays, data = Overlays(load_atlas(CLASSIFIER / "models/atlas.pt")), aligned(stripes, np.ones(stripes.shape))
    ok, check = (decode(overlays(data | {"status": status})["tissues"]["src"]) for status in ("ok", "check"))
    assert check[80:130, 70:130, 1].std() < 0.2 * ok[80:130, 70:130, 1].std()


def test_a_folder_of_the_first_release_continues(head, predicted, cohort, tmp_path):
    output, jpeg = shutil.copytree(predicted[0], tmp_path / "out"), io.BytesIO()
    Image.new("RGB", (562, 210), "white").save(jpeg, "JPEG")
    (path,) = (output / ".monai-ad/scans").iterdir()
    record = {key: json.loads(path.read_text())[key] for key in ("stamp", "cells")}
    path.write_text(json.dumps(record | {"picture": base64.b64encode(jpeg.getvalue()).decode()}))
    monai_ad("predict", head, write_rows(tmp_path / "m.csv", read_rows(cohort)[:1]), "--output", output)
    assert read_rows(output / "results.csv")[0] == predicted[1]
    assert [one.min() > 250 for one in pictures(output)] == [True, False, False]
    assert "an earlier release saved this scan" in (output / "report.html").read_text("utf-8")
