"""Switching operators on and off, and counting what they did."""

import contextlib
import os
import threading
from collections.abc import Iterator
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


_lock = threading.Lock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
_in_force = Settings()


def enable(
    *,
    only: Names = None,
    exclude: Names = None,
    check: bool | None = None,
    strict: bool | None = None,
    autotune: bool | None = None,
    **unknown: NoReturn,
) -> None:
    """Run PyTorch's operators on gemcut's kernels, in every thread of this process.

    `only` and `exclude` take names of operators or families. `check` also runs stock on each
    call, and warns of differences. `strict` leaves to stock each call whose tie order stock
    doesn't specify. `autotune` times the variants for each new shape class. These replace all
    earlier settings; one that is left out comes from its variable, such as GEMCUT_CHECK.

    The first call for a PyTorch build compiles the adapter. If that fails it raises
    RuntimeError, and PyTorch stays as it was. Switch an operator on for the first time before
    other threads call it.
    """
    _switch_to(_settings.resolve(only, exclude, check, strict, autotune, **unknown))


def disable() -> None:
    """Leave every operator to stock PyTorch."""
    _switch_to(Settings())


def enabled(
    *,
    only: Names = None,
    exclude: Names = None,
    check: bool | None = None,
    strict: bool | None = None,
    autotune: bool | None = None,
    **unknown: NoReturn,
) -> "contextlib._GeneratorContextManager[None]":
    """Like `enable`, for a `with` block or a decorated function; then restore the state before."""
    return _switched_to(_settings.resolve(only, exclude, check, strict, autotune, **unknown))


def stats() -> dict[str, OperatorStats]:
    """Per operator, the calls that gemcut ran and, by reason, those that it left to stock.

    Only calls made while the operator was on count. Counts are never reset.
    """
    result = {}
    for operator in _operators.OPERATORS:
        counts = _adapter.counts(operator.name)
        calls = counts.pop("calls", 0)
        fallbacks = {reason: count for reason, count in counts.items() if count}
        result[operator.name] = OperatorStats(calls=calls, fallbacks=fallbacks)
    return result


def _switch_to(settings: Settings) -> Settings:
    """Returns those that were in force."""
    global _in_force
    if settings.operators:
        build.import_torch()  # Under `gemcut run` that switches gemcut on, so it comes first.
    with _lock:
        before = _in_force
        if settings.operators:
            _adapter.hook(settings.operators)
        # In this order, no operator that is being switched runs under the wrong settings.
        for operator in before.operators - settings.operators:
            _adapter.switch(operator, False)
        if settings.operators:
            _adapter.configure(strict=settings.strict, check=settings.check)
            observer.start()
        if settings.autotune != before.autotune:
            tuner.set_autotuning(
                tuner.Autotuning.UNKNOWN_CLASSES if settings.autotune else tuner.Autotuning.NONE
            )
        for operator in settings.operators - before.operators:
            _adapter.switch(operator, True)
        _in_force = settings
    return before


@contextlib.contextmanager
def _switched_to(settings: Settings) -> Iterator[None]:
    before = _switch_to(settings)
    try:
        yield
    finally:
        _switch_to(before)
