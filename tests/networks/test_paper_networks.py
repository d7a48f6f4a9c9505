import pytest
import torch
from monai.losses import DiceCELoss

from monai_ad.engines.schedules import plateau
from monai_ad.networks.optimizers import create_optimizer
from monai_ad.networks.slice_classifier import SliceClassifier
from monai_ad.networks.unet2d import DiceCrossEntropy


def classifier(backbone, **changes):
    settings = {"task": "stage", "frozen": "auto", "activation": "elu", "hidden": [512, 256], "dropout": 0.5}
    return SliceClassifier(backbone=backbone, **settings | changes)


@pytest.mark.parametrize("backbone", ["resnet10t", "test_vit", "test_efficientnet", "test_convnext"])
def test_any_timm_model_gives_the_mean_probability_of_its_slices(backbone):
    network, slices = classifier(backbone).eval(), torch.rand(2, 3, 64, 64)
    each = torch.stack([network(slices[:, [index]]).exp() for index in range(3)])
    assert torch.allclose(network(slices).exp(), each.mean(0), atol=1e-5)
    assert {parameter.requires_grad for parameter in network.trunk.parameters()} == {True, False}


def test_elu_replaces_relu_only_where_the_network_is_trained():
    trunk = classifier("resnet10t").trunk
    assert [type(module).__name__ for module in (trunk.layer2[0].act2, trunk.layer3[0].act1)] == ["ReLU", "ELU"]
    assert not any(isinstance(module, torch.nn.ReLU) for module in classifier("resnet10t", frozen="none").modules())


def test_the_new_layer_learns_fifty_times_as_fast():
    network = classifier("resnet10t", hidden=[])
    old, new = create_optimizer("sgd", network, learning_rate=1e-4, weight_decay=0, head_factor=50).param_groups
    assert (old["lr"], new["lr"], new["momentum"], len(new["params"])) == (1e-4, 5e-3, 0.9, 2)


def test_the_rate_falls_tenfold_after_ten_epochs_without_a_better_loss():
    assert [plateau([3, 2, 1] + [1] * stalled) for stalled in (9, 10, 19, 20)] == pytest.approx([1, 0.1, 0.1, 0.01])


def test_the_unets_loss_is_monais_where_nothing_is_ignored():
    torch.manual_seed(0)
    logits, label = torch.randn(2, 4, 16, 16), torch.randint(4, (2, 1, 16, 16))
    stock = DiceCELoss(to_onehot_y=True, softmax=True, batch=True, smooth_nr=1, smooth_dr=1)
    expected = stock(logits[..., :8], label[..., :8])
    label[..., 8:] = 9
    assert DiceCrossEntropy()(logits, label).item() == pytest.approx(expected.item())
