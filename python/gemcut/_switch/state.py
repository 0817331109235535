"""Switching operators on and off, and counting what they did."""

import dataclasses
import os
import threading
from typing import NoReturn, TypedDict

from gemcut import _operators
from gemcut._report import observer
from gemcut._switch import adapter as _adapter
from gemcut._switch import build
from gemcut._switch import settings as _settings
from gemcut._switch.settings import Names, Settings
from gemcut._tune import tuner


class OperatorStats(TypedDict):
    calls: int
    fallbacks: dict[str, int]


@dataclasses.dataclass(eq=False)
class Layer:
    """The settings of an open `enabled()` block, or those beneath all blocks."""

    settings: Settings
    thread: int = dataclasses.field(default_factory=threading.get_ident)


# Reentrant, since a generator's block may be closed by the garbage collector at any time.
_lock = threading.RLock()
_in_force = Settings()
# The last is in force. Blocks of different threads or tasks may end in any order.
_layers = [Layer(_in_force)]


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(
    before=lambda: _lock.acquire(),
    after_in_parent=lambda: _lock.release(),
    after_in_child=_renew_lock,
)


def enable(
    *,
    only: Names = None,
    exclude: Names = None,
    check: bool | None = None,
    strict: bool | None = None,
    autotune: bool | None = None,
    fast: bool | None = None,
    invariant: bool | None = None,
    **unknown: NoReturn,
) -> None:
    """Run PyTorch's operators on gemcut's kernels, in every thread of this process.

    `only` and `exclude` take names of operators or families. `check` also runs stock on each call,
    and warns of differences. `strict` leaves to stock whatever the order of ties could change.
    `autotune` times the variants for each new shape class. `fast` adds the floating-point kernels
    that are as accurate as stock, but have other bits, and fuses the layers of transformers'
    models. `invariant` implies that, and makes a row's bits independent of its batch. These replace
    all earlier settings; one that is left out comes from its variable, such as GEMCUT_CHECK. With
    GEMCUT_DISABLE=1, gemcut stays off.

    Spawned workers don't run what stands under `if __name__ == "__main__"`: call this at the top
    of the module, or use `gemcut run`.

    The first call for a PyTorch build compiles the adapter. If that fails it raises
    RuntimeError, and PyTorch stays as it was. Switch an operator on for the first time before
    other threads call it.
    """
    _replace(_settings.resolve(only, exclude, check, strict, autotune, fast, invariant, **unknown))


def disable() -> None:
    """Leave every operator to stock PyTorch."""
    _replace(Settings())


def is_enabled() -> bool:
    """Whether any operator is switched on."""
    return bool(_in_force.operators)


def settings() -> Settings:
    return _in_force


def stats() -> dict[str, OperatorStats]:
    """Per operator, the calls that gemcut ran and, by reason, those that it left to stock.

    Only calls made while the operator was on count, from the start or the last `reset_stats()`.
    """
    result: dict[str, OperatorStats] = {}
    for operator in _operators.OPERATORS:
        counts = _adapter.counts(operator.name)
        own = result.setdefault(operator.title, OperatorStats(calls=0, fallbacks={}))
        own["calls"] += counts.pop("calls", 0)
        for reason in filter(counts.get, counts):
            own["fallbacks"][reason] = own["fallbacks"].get(reason, 0) + counts[reason]
    return result


def reset_stats() -> None:
    """Set all counts of `stats()` to zero."""
    with _lock:
        _adapter.reset_counts()


def open_block(settings: Settings) -> Layer:
    _import_torch_for(settings)
    with _lock:
        _apply(settings)
        _layers.append(Layer(settings))
        return _layers[-1]


def close_block(layer: Layer) -> None:
    with _lock:
        _layers.remove(layer)
        _apply(_layers[-1].settings)


def _replace(settings: Settings) -> None:
    """They last until this thread's innermost block ends, whatever other threads' blocks do."""
    _import_torch_for(settings)
    with _lock:
        _apply(settings)
        for layer in reversed(_layers):
            layer.settings = settings
            if layer.thread == threading.get_ident():
                break


def _import_torch_for(settings: Settings) -> None:
    """Under `gemcut run` that switches gemcut on, so it comes first."""
    if settings.operators:
        build.import_torch()


def _apply(settings: Settings) -> None:
    global _in_force
    before = _in_force
    if settings.operators:
        _adapter.hook(settings.operators)
    # In this order, no operator that is being switched runs under the wrong settings.
    for operator in before.operators - settings.operators:
        _adapter.switch(operator, False)
    if settings.operators:
        _adapter.configure(settings.strict, settings.invariant, settings.check)
        observer.start()
    if settings.autotune != before.autotune:
        tuner.set_autotuning(
            tuner.Autotuning.UNKNOWN_CLASSES if settings.autotune else tuner.Autotuning.NONE
        )
    for operator in settings.operators - before.operators:
        _adapter.switch(operator, True)
    _in_force = settings
