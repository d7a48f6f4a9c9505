"""The optimiser of the tissue network."""

from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz

#: The quintic Newton-Schulz step of Jordan et al. (2024).
_COEFFICIENTS = [(3.4445, -4.7750, 2.0315)]


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for hidden convolutions, and AdamW for everything else.

    timm's and torch's versions orthogonalise in bf16, which takes a third of each step on a CPU that lacks it.
    """

    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None and weight.ndim > 2 and weight.shape[1] > 1 and weight.shape[2] > 1:
                    self._orthogonal_step(weight, group)
                    weight.grad = None
        return super().step(closure)

    @torch.no_grad()
    def _orthogonal_step(self, weight: Any, group: dict[str, Any]) -> None:
        state = self.state[weight]
        if not state:
            state.update(step=torch.tensor(0.0), momentum=torch.zeros_like(weight))
        beta = group["betas"][0]
        update = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - beta), beta).flatten(1)
        update = zeropower_via_newtonschulz(update, 5, _COEFFICIENTS, dtype=torch.float32)
        rate = group["lr"] * 0.2 * max(update.shape) ** 0.5  # the size of an AdamW step
        weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.reshape(weight.shape), alpha=rate)
