"""Check mode for a fused layer: runs the layer's own code too, in its dtype and in float64."""

import copy
import warnings
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree

from gemcut._int8.weight import Int8Weight
from gemcut._models.arguments import Arguments
from gemcut._models.copies import copy_of
from gemcut._models.plans import Plan
from gemcut._switch import adapter


@torch.no_grad()
@adapter.own_calls()
def difference(
    layer: nn.Module, given: Arguments, args: Any, kwargs: Any, plan: Plan, ours: Tensor
) -> str:
    """What is wrong, or an empty string. Call it before the cache gets the new tokens."""
    stocks, exact = (
        _run_in(dtype, layer, given, args, kwargs, plan).double() for dtype in (None, torch.float64)
    )
    # The least change can send a token to other experts. So with experts, the median token decides.
    pooled = torch.median if plan.feed_forward.router else torch.mean
    own, others, scale = (
        float(pooled(each.where((stocks + exact).isfinite(), 0).square().mean(-1)).sqrt())
        for each in (ours - exact, stocks - exact, exact)
    )
    if own <= 2 * others + torch.finfo(ours.dtype).eps * scale:
        return ""
    found = f"has an RMS error of {own:.3g}, where stock's has {others:.3g}"
    warnings.warn(f"gemcut: {type(layer).__name__} differs from stock: it {found}", stacklevel=2)
    return found


def _run_in(
    dtype: torch.dtype | None,
    layer: nn.Module,
    given: Arguments,
    args: Any,
    kwargs: Any,
    plan: Plan,
) -> Tensor:
    def converted(value: Any) -> Any:
        if value is given.cache and plan.cache_index is not None:
            cache = copy.copy(value)
            cache.layers = list(value.layers)
            held = cache.layers[plan.cache_index] = copy.copy(value.layers[plan.cache_index])
            held.keys, held.values = converted(held.keys), converted(held.values)
            return cache
        if dtype is None or not isinstance(value, Tensor) or not value.is_floating_point():
            return value
        return (value.unpacked() if isinstance(value, Int8Weight) else value).to(dtype)

    def allow_float64(module: Any) -> None:
        if dtype is not None and hasattr(module, "_apply_gate"):  # Only eager experts have it.
            module.config = copy.copy(module.config)
            module.config._experts_implementation = "eager"

    args, kwargs = _pytree.tree_map(
        converted, (args, kwargs), is_leaf=lambda each: each is given.cache
    )
    result = copy_of(layer, converted, allow_float64).forward(*args, **kwargs)
    return result if plan.padding is None else result[0]  # type: ignore[no-any-return]
