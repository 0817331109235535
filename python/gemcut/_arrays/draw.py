"""What `gemcut.sample` does: draws uniform numbers, and calls the kernel or its operator."""

import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import gemcut.ops  # noqa: F401  Registers the operator.
from gemcut._arrays import native

_DEFAULTS = (1.0, 0, 1.0, 0.0)
_NAMES = ("temperature", "top_k", "top_p", "min_p")
_MOST_TOKENS = 2**63 - 1
_operator = torch.ops.gemcut.sample.default


def tokens_from(
    logits: Tensor, settings: Sequence[Any], generator: torch.Generator | None
) -> Tensor:
    if not isinstance(logits, Tensor):
        raise TypeError(f"sample: logits must be a torch.Tensor, not {type(logits).__name__}")
    batch = logits.shape[:-1]
    is_direct = not _is_watched(logits) and len(batch) < 2
    uniforms: Any
    if not torch.compiler.is_compiling() and torch._C._are_functorch_transforms_active():
        # Under vmap only a new tensor can differ along a batch that the logits lack.
        uniforms = torch.rand(batch, dtype=torch.float64, device=logits.device, generator=generator)
    elif is_direct and logits.is_cuda and batch.numel() == 1 and _can_draw_on_host(generator):
        uniforms = _next_uniform(generator or torch.cuda.default_generators[logits.get_device()])
    elif generator is None:  # The compiler knows only this form.
        uniforms = logits.new_empty(batch, dtype=torch.float64).uniform_()
    else:
        uniforms = logits.new_empty(batch, dtype=torch.float64).uniform_(generator=generator)
    if is_direct:
        try:  # The dispatcher would take a fifth of a call on one row.
            return native._sample(logits, uniforms, *settings)
        except TypeError:  # Such as lists, None and torch.func's tensors.
            uniforms = torch.as_tensor(uniforms, dtype=torch.float64, device=logits.device)

    numbers, rows = [], []
    for each, name, default in zip(settings, _NAMES, _DEFAULTS, strict=True):
        if torch.compiler.is_compiling() and _is_valid_float(each, name) and each != default:
            # As an operator's argument it would be a constant, compiled anew for every value.
            each = logits.new_ones((), dtype=torch.float64) * each
        numbers.append(default if each is None or _is_array(each) else _number(each, name))
        rows.append(_per_row(each, name, logits) if _is_array(each) else None)
    if len(batch) > 1:
        logits, uniforms = logits.flatten(end_dim=-2), uniforms.flatten()
    tokens: Tensor = _operator(logits, uniforms, *numbers, *rows)
    return tokens.view(batch)


def _is_watched(logits: Tensor) -> bool:
    """Whether a compiler, a tracer, a mode or a subclass needs to see the operator."""
    return (
        torch.compiler.is_compiling()
        or type(logits) is not Tensor
        or torch.overrides.has_torch_function_unary(logits)
        or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
    )


def _can_draw_on_host(generator: torch.Generator | None) -> bool:
    """Python can't hold a generator's lock, so no other thread may be there to draw from it."""
    is_cudas = generator is None or generator.device.type == "cuda"
    return (
        is_cudas and threading.active_count() == 1 and not torch.cuda.is_current_stream_capturing()
    )


def _next_uniform(generator: torch.Generator) -> float:
    """What `uniform_` would draw, without its launch, which is half of a call on one row."""
    offset = generator.get_offset()
    generator.set_offset(offset + 4)
    return native._first_uniform(generator.initial_seed(), offset)


def _is_valid_float(setting: Any, name: str) -> bool:
    """Others stay numbers, which the operator refuses on any device."""
    if not isinstance(setting, float) or name == "top_k":
        return False
    return setting >= 0 and (name == "temperature" or setting <= 1)


def _is_array(setting: Any) -> bool:
    if isinstance(setting, (int, float)):
        return False
    return isinstance(setting, (Tensor, list, tuple)) or getattr(setting, "ndim", 0) > 0


def _number(setting: Any, name: str) -> Any:
    method = "__index__" if name == "top_k" else "__float__"
    if not isinstance(setting, int if name == "top_k" else (int, float)) and not hasattr(
        type(setting), method
    ):
        kind = "an integer" if name == "top_k" else "a number"
        raise TypeError(f"sample: {name} must be {kind} or one for each row, not {setting!r}")
    return min(int(setting), _MOST_TOKENS) if name == "top_k" else float(setting)


def _per_row(setting: Any, name: str, logits: Tensor) -> Tensor:
    if not isinstance(setting, Tensor):
        setting = torch.tensor(setting, dtype=torch.float64, device=logits.device)
    tensor: Tensor = setting
    if tensor.dim() > 0 and tensor.shape != logits.shape[:-1]:
        raise ValueError(f"sample: {name} must be one number, or one for each row")
    return tensor.flatten() if tensor.dim() > 1 else tensor
