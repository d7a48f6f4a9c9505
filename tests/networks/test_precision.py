import pytest
import torch

from monai_ad.engines.inferers import PatchInferer
from monai_ad.networks.precision import place
from monai_ad.networks.tissue_loss import TissueLoss
from monai_ad.networks.tissue_net import TissueNet
from tests.running import monai_ad, read_rows, write_rows


def use_bf16(monkeypatch, enabled):
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: enabled)


def test_bf16_gives_the_probability_of_fp32(cohort, tmp_path, monkeypatch):
    manifest, found = write_rows(tmp_path / "one.csv", read_rows(cohort)[1:2]), []
    for enabled in (False, True):
        use_bf16(monkeypatch, enabled)
        monai_ad("predict", manifest, "--output", tmp_path / str(enabled))
        found.append(float(read_rows(tmp_path / f"{enabled}/results.csv")[0]["p_impaired"]))
    assert found[0] != found[1] and found[0] == pytest.approx(found[1], abs=0.02)


@pytest.mark.parametrize("size", [32, 48])
def test_both_stages_get_sound_gradients_in_bf16(size, monkeypatch):
    use_bf16(monkeypatch, True)
    network = place(TissueNet(), "cpu")
    outputs = PatchInferer()(torch.rand(2, 1, *[size] * 3), network, torch.tensor([False, True]))
    TissueLoss()(outputs, torch.randint(10, (2, 1, *[size] * 3))).backward()
    assert all(parameter.grad.abs().max() < 10 for parameter in network.parameters())
    assert all(layer.weight.grad.abs().sum() > 0 for layer in (network.unet[0][0], network.correction))
