from typing import Any

import torch
from torch.nn import functional

from gemcut._bench.sweep.cases import Case, Drawer

_LOSSES = ("cross_entropy", "nll_loss")
_NORMS = ("layer_norm", "rms_norm", "group_norm", "instance_norm")
FUNCTIONS = {name: getattr(functional, name) for name in (*_LOSSES, *_NORMS)}


def complete(case: Case, drawer: Drawer) -> None:
    if case.operator.endswith("softmax"):
        return drawer.with_dim(case, may_be_whole=False)
    case.data = "normal"
    if case.operator in ("group_norm", "instance_norm"):
        case.shape = [*([1, 1, *case.shape])[-3:-1], max(case.shape[-1], 2)]
    elif case.operator in _LOSSES:
        case.shape = [1, *case.shape] if len(case.shape) == 1 else case.shape
    case.dim = 1 if case.operator in _LOSSES else len(case.shape) - 1


def arguments(case: Case, x: torch.Tensor) -> tuple[Any, ...]:
    if case.operator in _LOSSES:
        return x, torch.randint(x.shape[1], x[:, 0].shape, device=x.device)
    if case.operator in ("layer_norm", "rms_norm"):
        return x, x.shape[-1:], x.new_empty(x.shape[-1]).normal_()
    if case.operator == "group_norm":
        return x, x.shape[1] // (2 - x.shape[1] % 2), x.new_empty(x.shape[1]).normal_()
    return (x,)
