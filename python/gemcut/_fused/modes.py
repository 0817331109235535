"""What must see every operator, and so rules out a call that goes around the dispatcher."""

import torch
from torch import _C


def is_any_active() -> bool:
    return bool(
        _C._len_torch_dispatch_stack()
        or _C._is_torch_function_mode_enabled()
        or _C._are_functorch_transforms_active()
        or _C._is_tracing()
        or torch.is_autocast_enabled("cpu")
        or torch.autograd.forward_ad._current_level >= 0
    )


def needs_gradient(*arguments: object) -> bool:
    """For tensors and lists of them, among other arguments."""
    if torch.autograd.forward_ad._current_level >= 0:
        return True
    return torch.is_grad_enabled() and any(
        isinstance(each, torch.Tensor) and each.requires_grad
        for argument in arguments
        for each in (argument if isinstance(argument, list | tuple) else [argument])
    )
