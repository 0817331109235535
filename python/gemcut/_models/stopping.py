"""Lets `generate` queue a step on a GPU before it knows whether the last one ended the text.

Otherwise the GPU would idle while Python prepares each step. So one step too many may run, which
transformers' loop can undo. It is allowed only if none of the program's code could see that step.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules import module as _module

from gemcut._models import guards, switch

# A step too many would be a large share of a shorter text.
_STEPS_IN_TIME = 8
_NAMES_IN_LOOP = frozenset(["StopCheck", "finish", "_undo_generation_steps", "_is_user_defined"])
_STEP_METHODS = "prepare_inputs_for_generation", "_update_model_kwargs_for_generation"


class _Verdict(NamedTuple):
    """On its way to the host."""

    unfinished: Tensor
    tokens: Tensor | None
    arrival: torch.cuda.Event
    drawn: int  # The random generator's offset after its step.


class _LateCheck:
    """Stands in for transformers' StopCheck, in one call of its loop."""

    def __init__(self, model: nn.Module, device: torch.device, given: dict[str, Any]) -> None:
        self._model, self._given, self._streamer = model, given, given.get("streamer")
        self._device, self._generator = device, torch.cuda.default_generators[device.index]
        self._steps = self._steps_to_undo = 0
        self._awaited: _Verdict | None = None
        self._returned_caches: list[Any] = []
        self._last_length = 0
        self._drawn = self._drawn_by_a_step = 0
        # None until steps may run ahead. Each step adds only ones to the mask.
        self.is_padded: bool | None = None

    def __call__(self, unfinished: Tensor, tokens: Tensor, length: int) -> bool:
        self._steps += 1
        if self._steps == _STEPS_IN_TIME:
            self._begin_if_unseen()
        verdict = _Verdict(
            unfinished.to("cpu", non_blocking=True),
            None if self._streamer is None else tokens.to("cpu", non_blocking=True),
            torch.cuda.current_stream(self._device).record_event(),
            self._generator.get_offset(),
        )
        earlier, self._awaited = self._awaited, None
        if earlier is not None and self._ends_text(earlier):
            self._undo_step(earlier.drawn)
            return True
        if length < self._last_length and not verdict.arrival.query():
            self._awaited = verdict
            return False
        return self._ends_text(verdict)

    def finish(self) -> int:
        return self._steps_to_undo

    def _ends_text(self, verdict: _Verdict) -> bool:
        verdict.arrival.synchronize()
        self._drawn, self._drawn_by_a_step = verdict.drawn, verdict.drawn - self._drawn
        if verdict.tokens is not None:
            _call_with(None, self._streamer.put, verdict.tokens.clone())
        return not any(verdict.unfinished.tolist())

    def _undo_step(self, drawn: int) -> None:
        self._steps_to_undo = 1
        for cache in self._returned_caches:
            cache.crop(-1)
        # Any other amount has another thread's draws in it.
        if self._generator.get_offset() - drawn == self._drawn_by_a_step:
            self._generator.set_offset(drawn)

    def _begin_if_unseen(self) -> None:
        given, mask = self._given, self._given.get("attention_mask")
        caches = [each for each in given.values() if type(each).__name__ == "DynamicCache"]
        if len(caches) != 1 or not _runs_only_library_code(self._model, given):
            return
        is_returned = given["generation_config"].return_dict_in_generate
        if is_returned or getattr(caches[0], "_is_user_defined", False):
            if any(type(each).__name__ != "DynamicLayer" for each in caches[0].layers):
                return  # A sliding window can't take its oldest token back.
            self._returned_caches = caches
        self._last_length = given["stopping_criteria"].max_length or 0
        self.is_padded = mask is not None and not mask.all()


def _runs_only_library_code(model: nn.Module, given: dict[str, Any]) -> bool:
    def is_from_library(thing: object) -> bool:
        return type(thing).__module__.partition(".")[0] in ("torch", "transformers")

    def is_unhooked(module: nn.Module) -> bool:
        hooks = *module._forward_hooks.values(), *module._forward_pre_hooks.values()
        return "forward" not in vars(module) and all(map(guards.is_from_transformers, hooks))

    mixin = sys.modules[switch.LOOP_MODULE].GenerationMixin
    return (
        not (_module._global_forward_hooks or _module._global_forward_pre_hooks)
        and all(is_from_library(each) and is_unhooked(each) for each in model.modules())
        and all(
            getattr(getattr(model, name), "__func__", None) is getattr(mixin, name)
            for name in _STEP_METHODS
        )
        and all(
            is_from_library(each) and not any(map(callable, vars(each).values()))
            for each in (*given["logits_processor"], *given["stopping_criteria"])
        )
    )


_current: ContextVar[_LateCheck | None] = ContextVar("late_check", default=None)


def _call_with(
    check: _LateCheck | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    before = _current.set(check)
    try:
        return function(*args, **kwargs)
    finally:
        _current.reset(before)


def _current_check() -> _LateCheck | None:
    return None if torch.compiler.is_compiling() else _current.get()


def _around_loop(own: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(own)
    def loop(model: Any, input_ids: Tensor, *args: Any, **given: Any) -> Any:
        if torch.compiler.is_compiling():
            return own(model, input_ids, *args, **given)
        is_plain = input_ids.is_cuda and not (args or given.get("synced_gpus"))
        check = _LateCheck(model, input_ids.device, given) if is_plain else None
        return _call_with(check, own, model, input_ids, *args, **given)

    return loop


def _around_method(own: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(own)
    def method(stock_check: Any, *args: Any) -> Any:
        check = _current_check()
        return own(stock_check, *args) if check is None else getattr(check, own.__name__)(*args)

    return method


def _around_mask_test(own: Callable[..., bool]) -> Callable[..., bool]:
    """That test would wait for the GPU too, to see whether the mask has any padding."""

    def can_do_without(padding_mask: Tensor | None, *args: Any, **kwargs: Any) -> bool:
        check = _current_check()
        if check is None or check.is_padded is None:
            return own(padding_mask, *args, **kwargs)
        return not check.is_padded and own(None, *args, **kwargs)

    return can_do_without


def replacements() -> list[tuple[Any, str, Any]]:
    """Owners, names and new values. There are none unless the loop is one that can undo a step."""
    loops, masks = sys.modules[switch.LOOP_MODULE], sys.modules.get("transformers.masking_utils")
    try:
        stock_check, mixin = loops.StopCheck, loops.GenerationMixin
        mask_test = masks._ignore_causal_mask_sdpa  # type: ignore[union-attr]
        code = mixin._sample.__code__
        is_known = (
            _NAMES_IN_LOOP.issubset(code.co_names + code.co_consts)
            and _parameters(stock_check(None)) == ["unfinished_sequences", "tokens", "length"]
            and _parameters(mask_test)[0] == "padding_mask"
        )
    except (AttributeError, TypeError):
        return []
    if not is_known:
        return []
    return [
        (mixin, "_sample", _around_loop(mixin._sample)),
        (stock_check, "__call__", _around_method(stock_check.__call__)),
        (stock_check, "finish", _around_method(stock_check.finish)),
        (masks, "_ignore_causal_mask_sdpa", _around_mask_test(mask_test)),
    ]


def _parameters(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)
