"""Hands transformers' loop of greedy or sampled decoding a stand-in for its model.

The stand-in watches two ordinary steps. If they are alike, it runs the later ones in stretches.
"""

import functools
import inspect
import math
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn

from gemcut._arrays import native
from gemcut._fused import modes
from gemcut._models import caches, guards, purity, scripts, switch
from gemcut._models.declined import Declined
from gemcut._models.stopping import LateCheck
from gemcut._models.stretches import Stretch
from gemcut._report import observer
from gemcut._switch import state

# Fewer steps wouldn't be worth setting up a stretch.
_LEAST_STEPS = 4
_STEP_METHODS = "prepare_inputs_for_generation", "_update_model_kwargs_for_generation"
_PARAMETERS_OF_CHECK = ["unfinished_sequences", "tokens", "length"]
_NAMES_IN_LOOP = frozenset(
    ["StopCheck", "finish", "_undo_generation_steps", "_is_user_defined", *_STEP_METHODS]
)


class _StandIn:
    def __init__(self, model: Any, input_ids: Tensor, given: dict[str, Any]) -> None:
        self._model = model
        self._steps_left = given["stopping_criteria"].max_length - input_ids.shape[1] - 1
        self._steps_to_wait: float = 0
        self._scripts: list[scripts.Script] = []
        self._stretch: Stretch | None = None
        self._output: Any = None
        self._loops_inputs: dict[str, Any] = {}
        self._snapshot = guards.snapshot_of(model) if _calls_the_program(given) else None
        self.late_check = None
        if input_ids.is_cuda and self._snapshot is None:
            self.late_check = LateCheck(input_ids.device, given.get("streamer"))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def prepare_inputs_for_generation(self, input_ids: Tensor, **given: Any) -> Any:
        if self._snapshot is not None and not native._matches(self._model, self._snapshot):
            self._snapshot, self._steps_to_wait = None, math.inf
        if (stretch := self._stretch) is not None:
            if self.has_step_in_stretch():
                return {scripts.TOKENS: input_ids[:, -1:]}
            self.end_stretch()
            given |= self._model._update_model_kwargs_for_generation(
                self._output, self._loops_inputs, num_new_tokens=stretch.done
            )
        return self._model.prepare_inputs_for_generation(input_ids, **given)

    def _update_model_kwargs_for_generation(
        self, output: Any, inputs: dict[str, Any], **options: Any
    ) -> Any:
        if self._stretch is None:
            return self._model._update_model_kwargs_for_generation(output, inputs, **options)
        self._loops_inputs = inputs  # They catch up when the stretch ends.
        return inputs

    def __call__(self, **inputs: Any) -> Any:
        if self._stretch is None and len(self._scripts) == 2 and not self._steps_to_wait:
            self._begin_stretch(inputs)
        self._steps_left -= 1
        if self._stretch is not None:
            self._output.logits = self._stretch.step(inputs[scripts.TOKENS])
            return self._output
        if self._steps_to_wait or self._steps_left <= _LEAST_STEPS or not scripts.are_plain(inputs):
            self._steps_to_wait = max(self._steps_to_wait - 1, 0)
            return self._model(**inputs)
        self._output, script = scripts.watch_step(self._model, inputs)
        if script is not None and all(map(script.is_like, self._scripts)):
            self._scripts.append(script)
        else:
            self._steps_to_wait = math.inf
        return self._output

    def _begin_stretch(self, inputs: dict[str, Any]) -> None:
        # Learned positions end somewhere, and the text may stop before it gets there.
        cache = next(each for name, each in self._output.items() if name != "logits")
        positions = getattr(self._model.config, "max_position_embeddings", None) or math.inf
        usual = caches.least_spare(len(inputs[scripts.TOKENS]))
        count = min(self._steps_left, positions - cache.get_seq_length())
        count = count if count < usual + _LEAST_STEPS else usual
        try:
            if count >= _LEAST_STEPS:
                self._stretch = Stretch(self._model, inputs, cache, self._scripts[-1], int(count))
                return
        except (Declined, torch.OutOfMemoryError):
            pass
        self._scripts, self._steps_to_wait = [], usual

    def has_step_in_stretch(self) -> bool:
        stretch = self._stretch
        return stretch is not None and stretch.done < stretch.count and not self._steps_to_wait

    def end_stretch(self) -> None:
        stretch, self._stretch = self._stretch, None
        if stretch is not None:
            stretch.done -= self.steps_too_many()
            stretch.end()

    def steps_too_many(self) -> int:
        return int(self.late_check is not None and self.late_check.went_too_far)


def _is_from_library(thing: object) -> bool:
    return type(thing).__module__.partition(".")[0] in ("torch", "transformers")


def _has_its_own_forward(kind: type[nn.Module]) -> bool:
    """A program may have replaced or wrapped this method of a library's class."""
    spaces = (
        getattr(each, "__globals__", {}) for each in (kind.forward, inspect.unwrap(kind.forward))
    )
    return all(guards.package_of(each) in purity.TRUSTED_PACKAGES for each in spaces)


def _calls_the_program(given: dict[str, Any]) -> bool:
    streamer = given.get("streamer")
    return not (streamer is None or _is_from_library(streamer)) or any(
        not _is_from_library(each) or any(map(callable, vars(each).values()))
        for each in (*given["logits_processor"], *given["stopping_criteria"])
    )


def _may_stand_in_for(model: Any, input_ids: Tensor, given: dict[str, Any]) -> bool:
    """None of the program's code may be skipped, or see a cache that lags."""

    def is_plain(module: nn.Module) -> bool:
        hooks = *module._forward_hooks.values(), *module._forward_pre_hooks.values()
        return (
            _is_from_library(module)
            and not (module.training or "forward" in vars(module) or module._compiled_call_impl)
            and all(map(guards.is_from_transformers, hooks))
        )

    settings, mixin = state.settings(), sys.modules[switch.LOOP_MODULE].GenerationMixin
    with modes.without_default_device():
        if modes.is_any_active() or settings.check or settings.invariant or observer.is_listening():
            return False
    has_own_cache = any(getattr(each, "_is_user_defined", False) for each in given.values())
    return (
        (given["stopping_criteria"].max_length or 0) > input_ids.shape[1] + _LEAST_STEPS + 2
        and not (given.get("synced_gpus") or model.config.is_encoder_decoder)
        and not (has_own_cache and _calls_the_program(given))
        and all(
            getattr(getattr(model, name), "__func__", None) is getattr(mixin, name)
            for name in _STEP_METHODS
        )
        and all(map(is_plain, modules := [*model.modules()]))
        and all(map(_has_its_own_forward, set(map(type, modules))))
    )


class _StopCheck:
    """Replaces transformers' own stopping test, for one call of its loop."""

    def __init__(self, stand_in: _StandIn, stocks: Any) -> None:
        self._stand_in, self._stocks = stand_in, stocks

    def __call__(self, unfinished: Tensor, tokens: Tensor, length: int) -> bool:
        if (late_check := self._stand_in.late_check) is None:
            return bool(self._stocks(unfinished, tokens, length))
        return late_check.has_ended(unfinished, tokens, self._stand_in.has_step_in_stretch())

    def finish(self) -> int:
        """Returns the number of steps to undo."""
        self._stand_in.end_stretch()  # Before a streamer tells anyone that the text is done.
        return self._stand_in.steps_too_many()


def _with_globals(function: Any, **changed: Any) -> Callable[..., Any]:
    """A copy, so that other threads' calls stay as they are."""
    names = function.__globals__ | changed
    copy = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _around_loop(own: Any) -> Callable[..., Any]:
    @functools.wraps(own)
    def loop(model: Any, /, input_ids: Tensor, *args: Any, **given: Any) -> Any:
        if torch.compiler.is_compiling() or args or not _may_stand_in_for(model, input_ids, given):
            return own(model, input_ids, *args, **given)
        stand_in, stock_check = _StandIn(model, input_ids, given), own.__globals__["StopCheck"]
        run = _with_globals(
            own, StopCheck=lambda streamer: _StopCheck(stand_in, stock_check(streamer))
        )
        try:
            return run(stand_in, input_ids, **given)
        finally:
            stand_in.end_stretch()

    return loop


def replacement() -> Callable[..., Any] | None:
    """For GenerationMixin._sample, if that is a loop that we know."""
    try:
        module = sys.modules[switch.LOOP_MODULE]
        own, check = module.GenerationMixin._sample, module.StopCheck
        is_known = (
            _NAMES_IN_LOOP.issubset(own.__code__.co_names + own.__code__.co_consts)
            and [*inspect.signature(check).parameters] == ["streamer"]
            and [*inspect.signature(check(None)).parameters] == _PARAMETERS_OF_CHECK
        )
    except AttributeError:
        return None
    return _around_loop(own) if is_known else None
