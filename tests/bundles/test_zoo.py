"""The model zoo's rules, for the shipped bundles and for trained runs."""

import json

import monai.bundle
import numpy as np
import onnxruntime
import pytest
import torch


def files(bundle):
    return {"meta_file": str(bundle / "configs/metadata.json"), "config_file": str(bundle / "configs/inference.json")}


def trained_network(bundle):
    return monai.bundle.load(bundle.name, bundle_dir=bundle.parent, device="cpu").eval()


def test_it_has_the_zoos_files(any_bundle):
    meta = json.loads((any_bundle / "configs/metadata.json").read_text())
    assert meta["version"] in meta["changelog"] and meta["name"]
    assert "Apache License" in (any_bundle / "LICENSE").read_text()
    assert "CC BY-SA 3.0" in (any_bundle / "docs/weights_license.txt").read_text()
    assert "IXI" in (any_bundle / "docs/data_license.txt").read_text()
    assert "not diagnosis" in (any_bundle / "docs/README.md").read_text()
    assert max(path.stat().st_size for path in any_bundle.glob("models/*")) < 25_000_000


def test_its_metadata_fits_the_schema(any_bundle, data):
    monai.bundle.verify_metadata(files(any_bundle)["meta_file"], filepath=str(data / "meta_schema_20240725.json"))


def test_its_network_fits_its_metadata(any_bundle):
    monai.bundle.verify_net_in_out("network_def", device="cpu", n=2, **files(any_bundle))


@pytest.mark.parametrize(("kind", "config"), [("infer", "inference.json"), ("train", "train.json")])
def test_it_has_every_property_without_any_data(any_bundle, kind, config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    offline = {"weights": "none"} if (any_bundle / "models/segmenter.pt").exists() and kind == "train" else {}
    workflow = monai.bundle.create_workflow(
        config_file=str(any_bundle / "configs" / config), workflow_type=kind, bundle_root=str(any_bundle), **offline
    )
    assert workflow.check_properties() == [] and not list(tmp_path.iterdir())


def test_monai_loads_the_trained_network_from_anywhere(any_bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loaded, saved = trained_network(any_bundle).state_dict(), torch.load(any_bundle / "models/model.pt")
    assert set(loaded) == set(saved) and all(torch.equal(loaded[name], saved[name]) for name in saved)


def test_torchscript_and_onnx_match_the_eager_network(any_bundle, tmp_path):
    image = json.loads((any_bundle / "configs/metadata.json").read_text())["network_data_format"]["inputs"]["image"]
    shape = [1, image["num_channels"], *(32 if side == "16*n" else side for side in image["spatial_shape"])]
    options = {"net_id": "network_def", "ckpt_file": str(any_bundle / "models/model.pt"), **files(any_bundle)}
    monai.bundle.ckpt_export(filepath=str(tmp_path / "model.ts"), **options)
    traced = {"use_trace": True, "converter_kwargs": {"dynamo": False}}
    monai.bundle.onnx_export(filepath=str(tmp_path / "model.onnx"), input_shape=shape, **traced, **options)
    sample, session = torch.rand(shape), onnxruntime.InferenceSession(tmp_path / "model.onnx")
    with torch.no_grad():
        eager = trained_network(any_bundle)(sample).numpy()
        scripted = torch.jit.load(tmp_path / "model.ts").eval()(sample).numpy()
    np.testing.assert_allclose(scripted, eager, atol=1e-4)
    np.testing.assert_allclose(session.run(None, {session.get_inputs()[0].name: sample.numpy()})[0], eager, atol=1e-3)
