"""Loads the PyTorch adapter, and calls it."""

import ctypes

from gemcut import _build, _core

_Complain = ctypes.CFUNCTYPE(None, ctypes.c_char_p)
_Report = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_uint64)

_installed: ctypes.CDLL | None = None


def switch(operator: str, on: bool) -> None:
    global _installed
    if _installed is None:
        _installed = _install()
    _installed.gemcut_switch(operator.encode(), ctypes.c_bool(on))


def counts() -> list[tuple[str, str, int]]:
    """Operator, verdict and count; nothing before the first `switch`."""
    rows: list[tuple[bytes, bytes, int]] = []
    if _installed is not None:
        _installed.gemcut_report_counts(_Report(lambda *row: rows.append(row)))
    return [(operator.decode(), verdict.decode(), count) for operator, verdict, count in rows]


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
    adapter.gemcut_install(_Complain(complaints.append))
    if complaints:
        raise RuntimeError(f"could not switch gemcut on: {complaints[0].decode(errors='replace')}")
    return adapter
