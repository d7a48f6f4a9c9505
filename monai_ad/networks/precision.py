"""The one place where the device decides precision and memory layout."""

import torch

from monai_ad.errors import InputError


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or CUDA where there is one and else the CPU."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(str(name))
    except RuntimeError as error:
        raise InputError(f"unknown device {name!r}: use cpu, cuda or cuda:N") from error
    if device.type != "cpu" and (device.type != "cuda" or (device.index or 0) >= torch.cuda.device_count()):
        raise InputError(f"device {name!r} is not available here")
    return device


def autocast(device: torch.device) -> torch.autocast:
    """bf16 where the hardware computes in it, else fp32: emulated bf16 is several times slower."""
    if device.type == "cuda":
        fast = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        fast = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=fast)


def place(network: torch.nn.Module, device: torch.device | str | None) -> torch.nn.Module:
    """Move ``network`` to ``device`` with channels-last weights, which its activations then follow."""
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    for parameter in network.to(pick_device(device)).parameters():
        if parameter.ndim in layouts:
            parameter.data = parameter.data.to(memory_format=layouts[parameter.ndim])
    return network
