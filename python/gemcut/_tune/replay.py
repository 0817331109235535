"""Makes a call again, on random data."""

import torch

from gemcut._recording import CallForm, TensorForm


def replay(call: CallForm) -> None:
    name, _, overload = call.overload.partition(".")
    arguments = {
        keyword: _tensor(each, is_fraction=keyword == "q") if isinstance(each, TensorForm) else each
        for keyword, each in call.arguments.items()
    }
    getattr(getattr(torch.ops.aten, name), overload or "default")(**arguments)


def _tensor(form: TensorForm, is_fraction: bool) -> torch.Tensor:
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
        data = torch.randint(2 if dtype == torch.bool else extent, (extent,), device=device)
    return data.to(dtype).as_strided(form.sizes, form.strides)
