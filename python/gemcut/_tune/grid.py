"""The standard grid: common calls on rows of every length. None of them is a race."""

from collections.abc import Iterator
from typing import Any

from gemcut._report.recording import CallForm, TensorForm

_LENGTHS = (
    *(6, 12, 24, 48, 100, 200, 400, 750, 1500, 3000, 6000, 12_000),
    *(25_000, 50_000, 100_000, 200_000, 750_000, 3_000_000),
)
_BATCH_ELEMENTS = {"cpu": 750_000, "cuda": 12_000_000}
_LEAST_SINGLE_ROW = 750  # Shorter ones take less time than the call around them.


def calls(device: str) -> Iterator[CallForm]:
    for length in _LENGTHS:
        rows = _BATCH_ELEMENTS[device] // length
        for count in ([1] if length >= _LEAST_SINGLE_ROW else []) + ([rows] if rows > 1 else []):
            for dtype in ("float32", "bfloat16"):
                yield from _along(TensorForm.contiguous(dtype, [count, length], device), dim=1)
            yield _call("argsort", TensorForm.contiguous("int64", [count, length], device), dim=1)
        if rows > 1:
            yield from _along(TensorForm.contiguous("float32", [length, rows], device), dim=0)
        yield from _lookups(length, max(rows, 1), device)
        if length * length <= 4 * _BATCH_ELEMENTS[device]:
            yield from _triangles(length, max(rows // length, 1), device)


def _along(x: TensorForm, dim: int) -> Iterator[CallForm]:
    yield _call("sort.stable", x, stable=True, dim=dim)
    for k in (3, 40, 1000):
        if 2 * k <= x.sizes[dim] and (dim == 1 or k == 3):
            yield _call("topk", x, k=k, dim=dim)
    yield _call("quantile.scalar", x, q=0.9, dim=dim)
    yield _call("argmax", x, dim=dim)
    yield _call("amax", x, dim=[dim])
    if x.dtype == "float32":
        indices = x._replace(dtype="int64")
        yield _call("_cummax_helper", x, values=x, indices=indices, dim=dim)


def _triangles(side: int, count: int, device: str) -> Iterator[CallForm]:
    for dtype in ("float32", "bfloat16", "bool"):
        x = TensorForm.contiguous(dtype, [count, side, side], device)
        yield _call("triu", x)
        yield _call("triu", x._replace(strides=[side * side, 1, side]))
        yield _call("tril_", x)


def _lookups(length: int, rows: int, device: str) -> Iterator[CallForm]:
    x = TensorForm.contiguous("float32", [rows, length], device)
    for dim in (0, 1):
        indices = TensorForm.contiguous("int64", [x.sizes[dim]], device)
        yield _call("index_select", x, dim=dim, index=indices)
    yield _call("gather", x, dim=1, index=x._replace(dtype="int64"))


def _call(overload: str, x: TensorForm, **arguments: Any) -> CallForm:
    return CallForm(overload, {"self": x, **arguments})
