from typing import Any

import torch
import torch.nn.functional as F

from gemcut._bench.sweep.cases import Case, Drawer

FUNCTIONS = {
    "copy_": lambda x, dtype: x.to(
        getattr(torch, dtype), copy=True, memory_format=torch.contiguous_format
    ),
    "cat": lambda x, count, dim: torch.cat([x] * count, dim),
    "pad": F.pad,
    "unfold": lambda x, side: F.unfold(x, side, padding=side // 2),
    "upsample_nearest": lambda x, scale: F.interpolate(x, scale_factor=scale),
    "max_pool2d": lambda x, side, step: F.max_pool2d(x, side, step, side // 2),
}


def complete(case: Case, drawer: Drawer) -> None:
    pick = drawer.source.choice
    mode = pick(["constant", "replicate", "reflect"])
    margin = min(3, min(case.shape[-2:]) - 1) if mode == "reflect" else 3
    if case.operator == "pixel_shuffle":
        case.shape[1] += -case.shape[1] % 4
    elif case.operator == "pixel_unshuffle":
        case.shape[2:] = [size + size % 2 for size in case.shape[2:]]
    choices: dict[str, list[Any]] = {
        "copy_": [pick([case.dtype, case.dtype, "float32"])],
        "cat": [pick([2, 3]), case.dim],
        "flip": [[case.dim]],
        "roll": [drawer.up_to(case.length), case.dim],
        "pad": [[margin] * 4, mode],
        "unfold": [pick([2, 3])],
        "upsample_nearest": [pick([2, 1.5])],
        "max_pool2d": [pick([2, 3]), pick([1, 2])],
    }
    case.args = choices.get(case.operator, [2])


def arguments(case: Case, x: torch.Tensor) -> tuple[Any, ...]:
    return x, *case.args
