import pytest
import torch
from timm.optim.muon import zeropower_via_newtonschulz

from monai_ad.labels import Partial, Tissue
from monai_ad.networks.muon import orthogonalise
from monai_ad.networks.tissue_loss import TissueLoss
from monai_ad.networks.tissue_net import TissueNet


def certain(tissue):
    return 30.0 * torch.eye(len(Tissue))[tissue].view(1, -1, 1, 1, 1).expand(-1, -1, 4, 4, 4)


@pytest.mark.parametrize(
    ("code", "right", "wrong"),
    [
        (Tissue.GM, [Tissue.GM], Tissue.HIPPOCAMPUS),
        (Partial.ANY_GM, [Tissue.GM, Tissue.HIPPOCAMPUS], Tissue.WM),
        (Partial.RIM, [Tissue.BACKGROUND, Tissue.CSF], Tissue.GM),
    ],
)
def test_a_code_costs_nothing_for_the_classes_that_it_admits(code, right, wrong):
    label = torch.full((1, 1, 8, 8, 8), int(code))
    assert all(TissueLoss()((certain(tissue), None, ()), label) < 1e-4 for tissue in right)
    assert TissueLoss()((certain(wrong), None, ()), label) > 5


def test_the_fine_stage_leaves_the_odds_of_background_to_csf_alone():
    torch.manual_seed(0)
    network, image = TissueNet().eval(), torch.rand(1, 1, 16, 16, 16)
    before = network(image)
    torch.nn.init.normal_(network.correction.weight)
    change = network(image) - before
    assert change.abs().max() > 0.1 and torch.allclose(change[:, Tissue.BACKGROUND], change[:, Tissue.CSF], atol=1e-5)


def test_the_batched_orthogonalisation_is_timms():
    torch.manual_seed(0)
    matrices = [torch.randn(rows, 200) * torch.logspace(0, -4, rows)[:, None] for rows in (16, 48)]
    for ours, matrix in zip(orthogonalise(matrices), matrices, strict=True):
        theirs = zeropower_via_newtonschulz(matrix.clone(), 5, [(3.4445, -4.7750, 2.0315)], dtype=torch.float32)
        assert torch.allclose(ours, theirs, atol=1e-3)
