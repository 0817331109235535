"""Switching operators on and off, and counting what they did."""

import contextlib
import threading
from collections.abc import Iterable, Iterator
from typing import TypedDict

from gemcut import _adapter, _operators

Names = str | Iterable[str] | None


class OperatorStats(TypedDict):
    calls: int
    fallbacks: dict[str, int]


_lock = threading.Lock()
_switched_on: frozenset[str] = frozenset()


def enable(*, only: Names = None, exclude: Names = None) -> None:
    """Run PyTorch's operators on gemcut's kernels, in every thread of this process.

    `only` and `exclude` take names of operators or families, and replace any earlier choice.
    The first call for a PyTorch build compiles the adapter. If that fails it raises
    RuntimeError, and PyTorch stays as it was.
    """
    _switch_to(_select(only, exclude))


def disable() -> None:
    """Leave every operator to stock PyTorch."""
    _switch_to(frozenset())


def enabled(
    *, only: Names = None, exclude: Names = None
) -> "contextlib._GeneratorContextManager[None]":
    """Like `enable`, for a `with` block or a decorated function; then restore the state before."""
    return _switched_to(_select(only, exclude))


def stats() -> dict[str, OperatorStats]:
    """Per operator, the calls that gemcut ran and, by reason, those that it left to stock.

    Only calls made while the operator was on count. Counts are never reset.
    """
    result = {each.name: OperatorStats(calls=0, fallbacks={}) for each in _operators.OPERATORS}
    for operator, verdict, count in _adapter.counts():
        if verdict == "calls":
            result[operator]["calls"] = count
        elif count:
            result[operator]["fallbacks"][verdict] = count
    return result


def _select(only: Names, exclude: Names) -> frozenset[str]:
    chosen = _operators.NAMES if only is None else _operators.named(only)
    return chosen if exclude is None else chosen - _operators.named(exclude)


def _switch_to(operators: frozenset[str]) -> frozenset[str]:
    """Returns the operators that were on."""
    global _switched_on
    with _lock:
        before = _switched_on
        for operator in before ^ operators:
            _adapter.switch(operator, operator in operators)
        _switched_on = operators
    return before


@contextlib.contextmanager
def _switched_to(operators: frozenset[str]) -> Iterator[None]:
    before = _switch_to(operators)
    try:
        yield
    finally:
        _switch_to(before)
