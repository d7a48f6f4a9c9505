"""The optimiser of the tissue network."""

from typing import Any

import torch
from torch import Tensor

#: The quintic Newton-Schulz step of Jordan et al. (2024), and how often it is taken.
_A, _B, _C, _STEPS = 3.4445, -4.7750, 2.0315, 5


def orthogonalise(matrices: list[Tensor]) -> list[Tensor]:
    """Each wide matrix with its singular values brought near 1.

    The steps are taken on the matrices' small Gram matrices, all in one batch. timm's and torch's versions take them
    layer by layer in bf16, which costs a third of each training step on a GPU and on a CPU that lacks bf16.
    """
    size = max(map(len, matrices))
    gram = matrices[0].new_zeros(len(matrices), size, size)
    for own, matrix in zip(gram, matrices, strict=True):
        own[: len(matrix), : len(matrix)] = matrix @ matrix.T
    energy = gram.diagonal(0, 1, 2).sum(1).clamp_min(1e-14)[:, None, None]
    identity = torch.eye(size, device=gram.device)
    gram, total = gram / energy, identity * energy.rsqrt()
    for _ in range(_STEPS):
        step = torch.baddbmm(_A * identity + _B * gram, gram, gram, alpha=_C)
        gram, total = step @ gram @ step, step @ total
    return [own[: len(matrix), : len(matrix)] @ matrix for own, matrix in zip(total, matrices, strict=True)]


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for hidden convolutions, and AdamW for everything else."""

    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            hidden = [one for one in group["params"] if one.ndim > 2 and min(one.shape[1:3]) > 1]
            if weights := [weight for weight in hidden if weight.grad is not None]:
                self._orthogonal_step(weights, group)
        return super().step(closure)

    @torch.no_grad()
    def _orthogonal_step(self, weights: list[Any], group: dict[str, Any]) -> None:
        for weight in (weight for weight in weights if not self.state[weight]):
            self.state[weight].update(step=torch.tensor(0.0), momentum=torch.zeros_like(weight))
        gradients, momenta = [one.grad for one in weights], [self.state[one]["momentum"] for one in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - group["betas"][0])
        torch._foreach_lerp_(gradients, momenta, group["betas"][0])
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        for weight, update in zip(weights, orthogonalise([one.flatten(1) for one in gradients]), strict=True):
            rate = group["lr"] * 0.2 * max(update.shape) ** 0.5  # the size of an AdamW step
            weight.sub_(update.view(weight.shape), alpha=rate)
            weight.grad = None
