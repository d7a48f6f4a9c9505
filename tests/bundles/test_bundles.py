import shutil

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


def test_weights_are_never_run_as_code(head, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    bundle = shutil.copytree(SEGMENTER, tmp_path / "bundle")
    torch.save({"weight": Trap()}, bundle / "models/model.pt")
    assert "plain tensors" in refusal(bundle_run, bundle, "inference.json", dataset_dir=head, output_dir=tmp_path / "o")
    assert not (tmp_path / "ran").exists()


@both
def test_training_without_a_manifest_is_an_error(bundle, tmp_path):
    assert "give manifest" in refusal(bundle_run, bundle, "train.json", output_dir=tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_classifier_carries_the_shipped_segmenter():
    for ours, theirs in (("segmenter.pt", "model.pt"), ("atlas.pt", "atlas.pt")):
        assert (CLASSIFIER / "models" / ours).read_bytes() == (SEGMENTER / "models" / theirs).read_bytes()
