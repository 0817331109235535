"""One call of a layer: fused if it is recognised and nothing needs to see inside it."""

import functools
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as _module

from gemcut._arrays import native
from gemcut._fused import modes
from gemcut._models import arguments, caches, check, plans, switch
from gemcut._models.declined import Declined
from gemcut._report import observer
from gemcut._switch import state

forget_all = plans.forget_all


def in_front_of(base: type, own_call: Callable[..., Any] | None) -> Callable[..., Any]:
    """The `__call__` for a base class of layers."""

    def ordinary(layer: nn.Module, *args: Any, **kwargs: Any) -> Any:
        return (own_call or nn.Module.__call__)(layer, *args, **kwargs)

    def call(layer: nn.Module, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return ordinary(layer, *args, **kwargs)
        try:
            result = _run(layer, args, kwargs)
        except Declined as declined:
            _tell_of(layer, declined)
        else:
            for hook in tuple(layer._forward_hooks.values()):
                if (changed := hook(layer, args, result)) is not None:
                    result = changed
            return result
        return ordinary(layer, *args, **kwargs)

    return call


def _tell_of(layer: nn.Module, declined: Declined) -> None:
    switch.counts[declined.reason] += 1
    name = type(layer).__name__
    if observer.is_listening():
        observer.note(switch.OPERATOR, f"{name}: {declined.why}")
    if state.settings().invariant:
        switch.warn_once(f"{name} may depend on its batch: it isn't fused, since {declined.why}")


@functools.cache
def _most_rows(dtype: torch.dtype) -> float:
    """Beyond these, stock's products gain more than fusing does."""
    has_dots, has_tiles, _ = native._product_units()
    if dtype == torch.float32:
        return 64
    if has_tiles:
        return 16
    return 64 if has_dots and dtype == torch.bfloat16 else torch.inf


def _run(layer: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if modes.is_any_active():
        raise Declined("mode", "it runs under autocast, a transform or a mode")
    if (
        _module._global_forward_hooks
        or _module._global_forward_pre_hooks
        or layer._forward_hooks_with_kwargs
        or layer._forward_hooks_always_called
    ):
        raise Declined("hooks", "it has a hook")
    given = arguments.sort_out(args, kwargs)
    stream, tables, mask, cache, _ = given
    if torch.is_grad_enabled():
        _require_no_gradient(stream, mask, *(tables or ()), *layer.parameters())
    plan = plans.plan_for(layer, given, args, kwargs)
    for collector, key in plan.collectors:
        if key in (collector.get() or ()):
            raise Declined("hooks", f"its {key} are asked for")
    settings = state.settings()
    batch, tokens, _ = stream.shape
    if batch * tokens > _most_rows(stream.dtype) and not (plan.is_quantized or settings.invariant):
        raise Declined("size", "stock's products are quicker for so many tokens")

    start = time.perf_counter_ns()
    attention = plan.attention
    room = None
    if plan.cache_index is not None:
        held = caches.layer_of(cache, plan.cache_index, plan.cache_classes)
        groups = (attention.keys.end - attention.keys.begin) // attention.head_size
        room, spare = caches.make_room(held, stream, groups, attention.head_size)
        if mask is None and tokens > 1 and room[2]:
            raise Declined("arguments", "it is given earlier tokens and no mask")
    output = stream.new_empty(stream.shape)
    try:
        native._run_layer(
            attention,
            plan.feed_forward,
            stream.contiguous(),
            tables,
            mask,
            room,
            settings.invariant,
            output,
        )
    except (ValueError, TypeError) as error:
        raise Declined("arguments", str(error)) from None
    nanoseconds = time.perf_counter_ns() - start
    difference = (
        check.difference(layer, given, args, kwargs, plan, output) if settings.check else None
    )
    if room is not None:
        caches.keep(held, room, spare)
    switch.counts["calls"] += 1
    if observer.is_listening():
        shapes = f"{str(stream.dtype).removeprefix('torch.')}{list(stream.shape)}"
        observer.note(
            switch.OPERATOR, "calls", type(layer).__name__, shapes, nanoseconds, difference
        )
    return output if plan.padding is None else (output, *[None] * plan.padding)


def _require_no_gradient(*tensors: Tensor | None) -> None:
    if any(each is not None and each.requires_grad for each in tensors):
        raise Declined("gradient", "it needs a gradient; torch.no_grad() would avoid that")
