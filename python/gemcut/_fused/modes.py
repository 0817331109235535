"""What must see every operator, and so rules out a call that goes around the dispatcher."""

import contextlib

import torch
from torch import _C
from torch.utils._device import DeviceContext


def is_any_active() -> bool:
    return bool(
        _C._len_torch_dispatch_stack()
        or _C._is_torch_function_mode_enabled()
        or _C._are_functorch_transforms_active()
        or _C._is_tracing()
        or _C._is_any_autocast_enabled()
        or torch.autograd.forward_ad._current_level >= 0
    )


def without_default_device() -> contextlib.AbstractContextManager[object]:
    """Switches off the mode of `torch.set_default_device`, if there is no other."""
    is_alone = (
        _C._len_torch_function_stack() == 1 and type(_C._get_function_stack_at(0)) is DeviceContext
    )
    return _C.DisableTorchFunction() if is_alone else contextlib.nullcontext()


def needs_gradient(*arguments: object) -> bool:
    """Looks at tensors and lists of tensors, and skips other arguments."""
    if torch.autograd.forward_ad._current_level >= 0:
        return True
    return torch.is_grad_enabled() and any(
        isinstance(each, torch.Tensor) and each.requires_grad
        for argument in arguments
        for each in (argument if isinstance(argument, list | tuple) else [argument])
    )
