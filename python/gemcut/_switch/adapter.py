"""Loads the PyTorch adapter, hooks operators, and switches them. Callers hold the switch's lock."""

import contextlib
import ctypes
import functools
import itertools
from collections.abc import Callable, Collection, Iterator

from gemcut import _core, _operators
from gemcut._models import switch as models
from gemcut._switch import build, memory

_installed: ctypes.CDLL | None = None
_hooked: dict[str, ctypes.c_void_p] = {}
_on: set[str] = set()


def hook(names: Collection[str]) -> None:
    """Hooks these and the first families, switched off. If that fails, PyTorch acts as it did."""
    adapter = _adapter()
    for operator in _operators.OPERATORS:
        is_first = operator.family in _operators.FIRST_FAMILIES
        if operator.name in _hooked or not (is_first or operator.name in names):
            continue
        handle = adapter.gemcut_new_operator(operator.title.encode(), ctypes.c_bool(not is_first))
        for overload in operator.overloads:
            bind_family = adapter[f"gemcut_bind_{operator.family}"]
            _check(adapter.gemcut_hook(ctypes.c_void_p(handle), bind_family, overload.encode()))
        _hooked[operator.name] = ctypes.c_void_p(handle)


def switch(operator: str, on: bool) -> None:
    _adapter().gemcut_switch(_hooked[operator], ctypes.c_bool(on))
    if operator == "memory":
        limit = ctypes.c_size_t(memory.limit() if on else 0)
        _adapter().gemcut_hold_memory(_hooked[operator], limit)
    elif operator == models.OPERATOR:
        models.switch(on)
    (_on.add if on else _on.discard)(operator)


def configure(strict: bool, invariant: bool, check: bool) -> None:
    _adapter().gemcut_configure(*map(ctypes.c_bool, (strict, invariant, check)))


def take_small_calls(takes: bool) -> None:
    """Makes gemcut run calls that are too small to gain. Tests need that."""
    _adapter().gemcut_take_small_calls(ctypes.c_bool(takes))


@contextlib.contextmanager
def own_calls() -> Iterator[None]:
    """This thread's operators go to stock, and no count or report has them. It needs no lock."""
    were_own = _adapter().gemcut_own_calls(ctypes.c_bool(True))
    try:
        yield
    finally:
        _adapter().gemcut_own_calls(ctypes.c_bool(were_own))


def observe(observer: Callable[..., None] | None, times: bool, profiles: bool) -> None:
    """The caller keeps `observer` alive. Does nothing before the adapter is installed."""
    if _installed is not None:
        _installed.gemcut_observe(observer and ctypes.py_object(observer), ctypes.c_bool(times))
        _installed.gemcut_profile(ctypes.c_bool(profiles))


def counts(operator: str) -> dict[str, int]:
    """The calls for each verdict. It is empty for an operator that was never hooked."""
    if operator == models.OPERATOR:
        return dict(models.counts)
    if operator not in _hooked:
        return {}
    numbers = (ctypes.c_uint64 * len(_verdicts()))()
    _adapter().gemcut_read_counts(_hooked[operator], numbers)
    return dict(zip(_verdicts(), numbers, strict=True))


def reset_counts() -> None:
    models.counts.clear()
    for handle in _hooked.values():
        _adapter().gemcut_reset_counts(handle)


def is_on(operator: str) -> bool:
    return operator in _on


def is_any_on(operators: Collection[str]) -> bool:
    return not _on.isdisjoint(operators)


@functools.cache
def _verdicts() -> list[str]:
    names = (_adapter().gemcut_verdict_name(ctypes.c_size_t(i)) for i in itertools.count())
    return [name.decode() for name in itertools.takewhile(bool, names)]


def _adapter() -> ctypes.CDLL:
    global _installed
    if _installed is None:
        _installed = _install()
    return _installed


def _install() -> ctypes.CDLL:
    # The adapter holds no paths: it finds the core and PyTorch by their being loaded already.
    _core.load()
    path = build.ensure_adapter()
    try:
        adapter = ctypes.CDLL(str(path))
    except OSError as error:
        raise RuntimeError(
            f"could not load gemcut's PyTorch adapter; delete {path} to rebuild it: {error}"
        ) from None
    for function in adapter.gemcut_install, adapter.gemcut_hook, adapter.gemcut_verdict_name:
        function.restype = ctypes.c_char_p
    adapter.gemcut_own_calls.restype = ctypes.c_bool
    adapter.gemcut_new_operator.restype = ctypes.c_void_p
    _check(adapter.gemcut_install(ctypes.c_bool(build.import_torch().version.hip is not None)))
    return adapter


def _check(complaint: bytes | None) -> None:
    if complaint is not None:
        raise RuntimeError(f"could not switch gemcut on: {complaint.decode(errors='replace')}")
