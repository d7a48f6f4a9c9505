import json
import shutil

import monai.bundle
import numpy as np
import pytest
import torch

from tests.running import CLASSIFIER, SEGMENTER, bundle_command, bundle_run, read_rows, refusal, shell, voxels

both = pytest.mark.parametrize("bundle", [SEGMENTER, CLASSIFIER], ids=lambda path: path.name)


@both
def test_bundle_run_writes_what_the_command_writes(bundle, head, predicted, tmp_path):
    (tmp_path / "2024").symlink_to(head.parent)
    process = shell(*bundle_command(bundle, "inference.json", "--dataset_dir", 2024, "--output_dir", 7), cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    (row,), (output, expected) = read_rows(tmp_path / "7/results.csv"), predicted
    assert row | {"image": ""} == {key: expected[key] for key in row} | {"image": ""}
    assert ("p_impaired" in row) == (bundle == CLASSIFIER)
    assert np.array_equal(voxels(tmp_path / "7" / row["dseg"]), voxels(output / expected["dseg"]))


def test_a_misspelt_override_is_one_line_and_an_exit_code(head, tmp_path):
    process = shell(*bundle_command(SEGMENTER, "inference.json", "--dataset_dir", head, "--ouput_dir", tmp_path))
    assert process.returncode == 1 and "Traceback" not in process.stderr
    assert process.stderr.endswith("error: unknown setting ouput_dir: did you mean output_dir?\n")


@both
def test_missing_and_empty_inputs_are_errors(bundle, tmp_path):
    assert "no input" in refusal(bundle_run, bundle, "inference.json", output_dir=tmp_path)
    assert "holds no scans" in refusal(bundle_run, bundle, "inference.json", dataset_dir=tmp_path, output_dir=tmp_path)


def test_weights_of_another_network_are_an_error(head, tmp_path):
    bundle = shutil.copytree(SEGMENTER, tmp_path / "bundle")
    torch.save({"other": torch.zeros(1)}, bundle / "models/model.pt")
    assert "another network" in refusal(
        bundle_run, bundle, "inference.json", dataset_dir=head, output_dir=tmp_path / "out"
    )


@both
def test_the_four_inference_keys_work_without_the_evaluator(bundle, head, predicted):
    parser = monai.bundle.ConfigParser()
    parser.read_config(bundle / "configs/inference.json")
    parser.update({"bundle_root": str(bundle), "device": "cpu"})
    network, before, inferer, after = map(
        parser.get_parsed_content, ("network_def", "preprocessing", "inferer", "postprocessing")
    )
    network.load_state_dict(torch.load(bundle / "models/model.pt"))
    data = before({"image": str(head)})
    with torch.no_grad():
        pred = after(data | {"pred": inferer(data["image"][None], network.eval())[0]})["pred"]
    if bundle == CLASSIFIER:
        assert float(pred[1]) == pytest.approx(float(predicted[1]["p_impaired"]), abs=0.02)
    else:
        assert (pred[0].numpy() != voxels(predicted[0] / predicted[1]["dseg"])).mean() < 1e-3


@both
def test_monai_loads_the_trained_network(bundle):
    network = monai.bundle.load(bundle.name, bundle_dir=bundle.parent)
    assert all(
        torch.equal(network.state_dict()[name], tensor)
        for name, tensor in torch.load(bundle / "models/model.pt").items()
    )


@both
def test_the_network_matches_its_metadata(bundle):
    configs = bundle / "configs"
    meta = json.loads((configs / "metadata.json").read_text())
    assert meta["version"] in meta["changelog"]
    monai.bundle.verify_net_in_out(
        "network_def", str(configs / "metadata.json"), str(configs / "inference.json"), device="cpu"
    )
    assert max(path.stat().st_size for path in bundle.glob("models/*")) < 25_000_000


def test_the_classifier_carries_the_shipped_segmenter():
    for ours, theirs in (("segmenter.pt", "model.pt"), ("atlas.pt", "atlas.pt")):
        assert (CLASSIFIER / "models" / ours).read_bytes() == (SEGMENTER / "models" / theirs).read_bytes()
