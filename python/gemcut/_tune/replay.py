"""Makes a call again, on random data."""

import math
from typing import Any

import torch

from gemcut import _operators
from gemcut._report.recording import CallForm, TensorForm

_MEAN_REPEATS = 4


def replay(call: CallForm) -> None:
    name, _, overload = call.overload.partition(".")
    arguments = {
        keyword: _argument(call, keyword, each) for keyword, each in call.arguments.items()
    }
    getattr(getattr(torch.ops.aten, name), overload or "default")(**arguments)


def _argument(call: CallForm, keyword: str, value: Any, dim: int | None = None) -> Any:
    """Indices are drawn below the size that they index, and `dim` is their place in a list."""
    if isinstance(value, list):
        return [_argument(call, keyword, each, place) for place, each in enumerate(value)]
    if keyword == "output_size":  # The counts are new.
        return None
    if not isinstance(value, TensorForm):
        return value
    bound = None
    if keyword == "repeats":
        bound = 2 * _MEAN_REPEATS
    elif keyword in ("index", "indices") and call.operator.family not in _operators.FIRST_FAMILIES:
        sizes = call.input.sizes or [1]
        dim = call.arguments.get("dim", 0 if call.overload == "embedding" else dim)
        bound = math.prod(sizes) if dim is None else sizes[dim]
    return _tensor(value, keyword == "q", bound)


def _tensor(form: TensorForm, is_fraction: bool, bound: int | None) -> torch.Tensor:
    dtype = getattr(torch, form.dtype, None)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"PyTorch has no dtype {form.dtype!r}")
    extent = 1 + sum(max(n - 1, 0) * step for n, step in zip(form.sizes, form.strides, strict=True))
    device = torch.device(form.device).type  # The recording may come from a GPU that we lack.
    if is_fraction:
        data = torch.rand(extent, device=device)
    elif dtype.is_floating_point or dtype.is_complex:
        data = torch.randn(
            extent, device=device, dtype=torch.float64 if dtype.itemsize > 4 else None
        )
    else:  # As ids are: about as many values as elements.
        data = torch.randint(
            2 if dtype == torch.bool else bound or extent, (extent,), device=device
        )
    return data.to(dtype).as_strided(form.sizes, form.strides)
