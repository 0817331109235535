"""One call of a layer: fused if it is recognised and nothing needs to see inside it."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as _module

from gemcut._fused import modes
from gemcut._models import arguments, chains, check, plans, prompts, sizes, steps, switch
from gemcut._models.declined import Declined
from gemcut._report import observer
from gemcut._switch import state

Handler = Callable[[nn.Module, Any, dict[str, Any], FrameType], Any]

_handler: ContextVar[Handler | None] = ContextVar("handler", default=None)


@contextlib.contextmanager
def handed_to(handler: Handler) -> Iterator[None]:
    """This thread's calls of layers go to it. If it declines one, the layer's own code runs."""
    before = _handler.set(handler)
    try:
        yield
    finally:
        _handler.reset(before)


def in_front_of(own_call: Callable[..., Any] | None) -> Callable[..., Any]:
    """The `__call__` for a base class of layers, in place of its own if it has one."""

    def call(layer: nn.Module, *args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_compiling():
            try:
                result = (_handler.get() or _run_and_finish)(layer, args, kwargs, sys._getframe(1))
            except Declined as declined:
                _tell_of(layer, declined)
            else:
                for hook in tuple(layer._forward_hooks.values()):
                    if (changed := hook(layer, args, result)) is not None:
                        result = changed
                return result
        return (own_call or nn.Module.__call__)(layer, *args, **kwargs)

    return call


def _tell_of(layer: nn.Module, declined: Declined) -> None:
    switch.counts[declined.reason] += 1
    name = type(layer).__name__
    if observer.is_listening():
        observer.note(switch.OPERATOR, f"{name}: {declined.why}")
    if state.settings().invariant:
        switch.warn_once(f"{name} may depend on its batch: it isn't fused, since {declined.why}")


def _run_and_finish(layer: nn.Module, args: Any, kwargs: dict[str, Any], caller: FrameType) -> Any:
    return steps.finish(run(layer, args, kwargs, caller))


def run(layer: nn.Module, args: Any, kwargs: dict[str, Any], caller: FrameType) -> steps.Step:
    start, difference = time.perf_counter_ns(), None
    record = plans.record_of(layer)
    call = chains.Call(id(caller), tuple(kwargs), (*args, *kwargs.values()))
    step = chains.claim(record, call)
    if step is None:
        # PyTorch's default device is a mode, but none of our tensors is made without a device.
        with modes.without_default_device():
            step, difference = _run_afresh(layer, record, call, args, kwargs, caller)
    switch.counts["calls"] += 1
    if observer.is_listening():
        shapes = f"{str(step.input.dtype).removeprefix('torch.')}{list(step.input.shape)}"
        taken = time.perf_counter_ns() - start
        observer.note(switch.OPERATOR, "calls", type(layer).__name__, shapes, taken, difference)
    return step


def _run_afresh(
    layer: nn.Module,
    record: plans.Record,
    call: chains.Call,
    args: Any,
    kwargs: dict[str, Any],
    caller: FrameType,
) -> tuple[steps.Step, str | None]:
    """Also returns what check mode found."""
    _require_unwatched(layer)
    given, settings = arguments.sort_out(args, kwargs), state.settings()
    stream = given.stream
    if torch.is_grad_enabled() and modes.needs_gradient(
        stream, given.mask, given.tables, *layer.parameters()
    ):
        raise Declined("gradient", "it needs a gradient; torch.no_grad() would avoid that")
    if stream.is_cuda and settings.invariant:
        raise Declined("device", "it is on a GPU, where fused layers aren't invariant")
    plan = record.plan_for(layer, given, args, kwargs)
    tokens = stream.shape[:2].numel()
    if (
        stream.is_cpu
        and tokens > sizes.most_on_cpu(stream.dtype)
        and not (plan.is_quantized or settings.invariant)
    ):
        raise Declined("size", "stock's products are quicker for so many tokens")
    try:
        step = steps.prepare(record, plan, given, stream.contiguous())
        if is_prompt(plan, stream):
            prompts.run(layer, step, given)
        elif (
            tokens <= chains.MOST_TOKENS
            and not (settings.check or torch.is_grad_enabled())
            and chains.may_run_ahead_of(caller)
        ):
            chains.run(layer, step, given, call, settings.invariant)
        else:
            steps.run([step], given, settings.invariant)
    except torch.OutOfMemoryError:
        plans.drop_runners()
        raise Declined("memory", "it ran out of memory") from None
    except (ValueError, TypeError, RuntimeError) as error:
        record.forget()  # A weight may have been given another shape.
        raise Declined("arguments", str(error)) from None
    if not settings.check:
        return step, None
    return step, check.difference(layer, given, args, kwargs, plan, step.output)


def is_prompt(plan: plans.Plan, stream: Tensor) -> bool:
    return stream.is_cuda and stream.shape[:2].numel() > plan.most_gpu_tokens


def _require_unwatched(layer: nn.Module) -> None:
    if modes.is_any_active():
        raise Declined("mode", "it runs under autocast, a transform or a mode")
    if (
        _module._global_forward_hooks
        or _module._global_forward_pre_hooks
        or layer._forward_hooks_with_kwargs
        or layer._forward_hooks_always_called
    ):
        raise Declined("hooks", "it has a hook")
