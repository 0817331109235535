import functools
from typing import Any

import torch
from torch.nn import functional

from gemcut._bench.sweep.cases import Case, Drawer

_LOSSES = ("binary_cross_entropy", "binary_cross_entropy_with_logits", "soft_margin_loss")
FUNCTIONS = {
    **{
        name: getattr(functional, name)
        for name in ("softplus", "mish", "elu", "logsigmoid", *_LOSSES)
    },
    "gelu": functools.partial(functional.gelu, approximate="tanh"),
    "xlog1py": torch.special.xlog1py,
}


def complete(case: Case, drawer: Drawer) -> None:
    if case.operator in _LOSSES:
        case.kwargs["reduction"] = drawer.source.choice(["none", "mean", "mean", "sum"])
    if case.operator == "binary_cross_entropy":
        case.data = "uniform"


def arguments(case: Case, x: torch.Tensor) -> tuple[Any, ...]:
    if case.operator in _LOSSES:
        return x, torch.rand_like(x).round()
    if case.operator.startswith("xlog"):
        return x, torch.rand_like(x)
    return (x, torch.randn_like(x)) if case.operator == "logaddexp" else (x,)
