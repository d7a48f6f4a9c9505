"""Random scanner effects on whole batches (B, C, X, Y, Z) of 1 mm images in which white matter is near 1.

Everything draws from torch's generator, which the trainer seeds at each step.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from monai_ad.transforms.resample import along, interpolation_matrix


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(low, high)


def per_item(batch: Tensor, low: float, high: float, *, prob: float = 1.0) -> Tensor:
    """One draw for each item of ``batch``, shaped to broadcast over it; 0 with probability 1 - ``prob``."""
    draws = uniform(low, high, len(batch)) * (torch.rand(len(batch)) < prob)
    return draws.to(batch.device, non_blocking=True).view(-1, *[1] * (batch.ndim - 1))


def enlarge(control: Tensor, shape: Sequence[int]) -> Tensor:
    """Interpolate the last three axes of ``control`` to ``shape``, corner to corner."""
    for axis in (-1, -2, -3):
        size = control.shape[axis]
        control = along(control, interpolation_matrix(torch.linspace(0, size - 1, shape[axis]), size), axis)
    return control


def smooth_noise(batch: Tensor, scale_mm: float) -> Tensor:
    """A random field for each item of ``batch`` that varies over about ``scale_mm``."""
    shape = batch.shape[-3:]
    control = torch.randn(len(batch), 1, *[int(size / scale_mm) + 2 for size in shape], device=batch.device)
    return enlarge(control, shape)


def blur(batch: Tensor, sigma: Tensor | float) -> Tensor:
    """Gaussian blur with ``sigma`` in voxels: one number, or one for each item and axis (B, 3)."""
    sigmas = torch.as_tensor(sigma).expand(len(batch), 3).clamp_min(1e-2)
    for axis in (axis for axis in range(3) if sigmas[:, axis].max() > 0.1):
        index = torch.arange(batch.shape[axis - 3])
        distance = (index[:, None] - index) / sigmas[:, axis, None, None]
        weights = torch.exp(-0.5 * distance.clamp(-5, 5) ** 2) * (distance.abs() < 5)
        batch = along(batch, weights / weights.sum(-1, keepdim=True), axis - 3)
    return batch


def lose_resolution(batch: Tensor, *, prob: float, max_sigma: float) -> Tensor:
    """Blur some items evenly, and half as many along one axis, as thick slices do."""
    count = len(batch)
    even = uniform(0.3, max_sigma, count, 1) * (torch.rand(count, 1) < prob)
    thick = uniform(0.5, 1.6, count, 1) * (torch.rand(count, 1) < prob / 2) * torch.eye(3)[torch.randint(3, (count,))]
    return blur(batch, torch.maximum(even, thick))


def vary_intensity(batch: Tensor, *, gamma: float, bias: float, gain: float) -> Tensor:
    """Apply a power law, a smooth bias field and a gain. Each limit is a natural logarithm."""
    field = smooth_noise(batch, 70) * per_item(batch, 0, bias) + per_item(batch, -gain, gain)
    return torch.exp(batch.clamp_min(1e-4).log() * per_item(batch, -gamma, gamma).exp() + field)


def add_noise(batch: Tensor, *, max_std: float) -> Tensor:
    """Add Gaussian noise and take the magnitude. Low levels are drawn more often than high ones."""
    return torch.addcmul(batch, torch.randn_like(batch), max_std * per_item(batch, 0, 1) ** 2).abs()


def random_linear(*, degrees: Sequence[float], zoom: float, stretch: float) -> Tensor:
    """A 3 x 3 matrix that turns about x, y and z by up to ``degrees``, and scales evenly and along each axis."""
    x, y, z = (uniform(-1, 1, 3) * torch.tensor(degrees).deg2rad()).tolist()
    rotation = torch.linalg.matrix_exp(torch.tensor([[0, -z, y], [z, 0, -x], [-y, x, 0]]))
    return rotation * (uniform(-zoom, zoom) + uniform(-stretch, stretch, 3)).exp()
