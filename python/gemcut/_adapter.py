"""Loads the PyTorch adapter, and calls it."""

import ctypes
from collections.abc import Callable

from gemcut import _build, _core

_Complain = ctypes.CFUNCTYPE(None, ctypes.c_char_p)
_Report = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_uint64)

_installed: ctypes.CDLL | None = None


def switch(operator: str, on: bool) -> None:
    _adapter().gemcut_switch(operator.encode(), ctypes.c_bool(on))


def configure(strict: bool, check: bool) -> None:
    _adapter().gemcut_configure(ctypes.c_bool(strict), ctypes.c_bool(check))


def observe(observer: Callable[..., None] | None, times: bool) -> None:
    """The caller keeps `observer` alive. Does nothing before the adapter is installed."""
    if _installed is not None:
        _installed.gemcut_observe(observer and ctypes.py_object(observer), ctypes.c_bool(times))


def counts() -> list[tuple[str, str, int]]:
    """Operator, verdict and count; nothing before the first `switch`."""
    rows: list[tuple[bytes, bytes, int]] = []
    if _installed is not None:
        _installed.gemcut_report_counts(_Report(lambda *row: rows.append(row)))
    return [(operator.decode(), verdict.decode(), count) for operator, verdict, count in rows]


def _adapter() -> ctypes.CDLL:
    global _installed
    if _installed is None:
        _installed = _install()
    return _installed


def _install() -> ctypes.CDLL:
    # The adapter holds no paths: it finds the core and PyTorch by their being loaded already.
    _core.load()
    path = _build.ensure_adapter()
    try:
        adapter = ctypes.CDLL(str(path))
    except OSError as error:
        raise RuntimeError(
            f"could not load gemcut's PyTorch adapter; delete {path} to rebuild it: {error}"
        ) from None
    complaints: list[bytes] = []
    is_rocm = _build.import_torch().version.hip is not None
    adapter.gemcut_install(ctypes.c_bool(is_rocm), _Complain(complaints.append))
    if complaints:
        raise RuntimeError(f"could not switch gemcut on: {complaints[0].decode(errors='replace')}")
    return adapter
