"""Which of a backbone's first layers stay as ImageNet left them."""

from typing import Any

import timm
from torch import nn

from monai_ad.errors import InputError

#: The last module that the papers freeze: three residual, two separable or two Inception blocks, or conv5.
LAST_FROZEN = {"resnet101": "layer1.2", "legacy_xception": "block2", "inception_v3": "Mixed_5c", "alexnet": "features"}
#: Any other backbone freezes its stem and this many blocks.
BLOCKS = 2


def frozen_layers(backbone: Any, last: str) -> set[str]:
    """The names of the modules up to the end of ``last``, which is a module's name, ``auto`` or ``none``.

    Containers that also hold later modules are left out.
    """
    names = [name for name, _ in backbone.named_modules(remove_duplicate=False) if name]
    if last == "none":
        return set()
    if last == "auto":
        last = LAST_FROZEN.get(backbone.pretrained_cfg["architecture"]) or _end_of_first_blocks(backbone)
    if last not in names:
        raise InputError(f"frozen must be auto, none or the name of a backbone's module, not {last!r}")
    end = max(index for index, name in enumerate(names) if f"{name}.".startswith(f"{last}."))
    return {name for name in names[: end + 1] if not last.startswith(f"{name}.")}


def _end_of_first_blocks(backbone: Any) -> str:
    if not hasattr(backbone, "group_matcher"):
        raise InputError("timm names no blocks of this backbone: set frozen to none or to the name of a module")
    groups = timm.models.group_modules(backbone, backbone.group_matcher(coarse=False))
    return groups[sorted(groups)[: BLOCKS + 1][-1]][-1]


def use_elu(backbone: nn.Module, *, but: set[str]) -> None:
    """Replace each ReLU with an ELU, except those named in ``but``."""
    for name, module in list(backbone.named_modules(remove_duplicate=False)):
        if isinstance(module, nn.ReLU) and name not in but:
            backbone.set_submodule(name, nn.ELU(inplace=module.inplace))
