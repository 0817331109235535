# mypy: disable-error-code="overload-overlap"
# Most arrays also have `__array__`, and the first overload that fits them is the right one.
from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from gemcut._results import (
    SortByKeyResult,
    TopkResult,
    UniqueAllResult,
    UniqueCountsResult,
    UniqueInverseResult,
)

class _SupportsDLPack(Protocol):
    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...

class _SupportsArray(Protocol):
    def __array__(self) -> Any: ...

# NumPy's types say their dtype, so they have overloads of their own.
_Array = TypeVar("_Array", bound=_SupportsDLPack)
_Other = TypeVar("_Other", bound=_SupportsDLPack)
_Element = TypeVar("_Element", bound=np.generic)
_Indices: TypeAlias = NDArray[np.int64]
_Listed: TypeAlias = Sequence[Any] | _SupportsArray
_Axes: TypeAlias = int | tuple[int, ...] | None
_Method: TypeAlias = Literal["linear", "lower", "higher", "nearest", "midpoint"]

@overload
def sort(
    x: _Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> _Array: ...
@overload
def sort(
    x: _Listed, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> NDArray[Any]: ...
@overload
def argsort(
    x: NDArray[Any], /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> _Indices: ...
@overload
def argsort(
    x: _Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> _Array: ...
@overload
def argsort(
    x: _Listed, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> NDArray[Any]: ...
@overload
def sort_by_key(
    keys: _Array,
    values: _Other,
    /,
    *,
    axis: int = -1,
    descending: bool = False,
    stable: bool = True,
) -> SortByKeyResult[_Array, _Other]: ...
@overload
def sort_by_key(
    keys: _Listed,
    values: _Listed,
    /,
    *,
    axis: int = -1,
    descending: bool = False,
    stable: bool = True,
) -> SortByKeyResult[Any, Any]: ...
@overload
def topk(
    x: NDArray[_Element], /, k: int, *, axis: int = -1, largest: bool = True
) -> TopkResult[NDArray[_Element], _Indices]: ...
@overload
def topk(
    x: _Array, /, k: int, *, axis: int = -1, largest: bool = True
) -> TopkResult[_Array, _Array]: ...
@overload
def topk(
    x: _Listed, /, k: int, *, axis: int = -1, largest: bool = True
) -> TopkResult[NDArray[Any], NDArray[Any]]: ...
@overload
def quantile(
    x: NDArray[_Element],
    /,
    q: float | Sequence[float] | _SupportsDLPack,
    *,
    axis: _Axes = None,
    keepdims: bool = False,
    method: _Method = "linear",
) -> NDArray[_Element]: ...
@overload
def quantile(
    x: _Array,
    /,
    q: float | Sequence[float] | _SupportsDLPack,
    *,
    axis: _Axes = None,
    keepdims: bool = False,
    method: _Method = "linear",
) -> _Array: ...
@overload
def quantile(
    x: _Listed,
    /,
    q: float | Sequence[float] | _SupportsDLPack,
    *,
    axis: _Axes = None,
    keepdims: bool = False,
    method: _Method = "linear",
) -> NDArray[Any]: ...
@overload
def nanquantile(
    x: NDArray[_Element],
    /,
    q: float | Sequence[float] | _SupportsDLPack,
    *,
    axis: _Axes = None,
    keepdims: bool = False,
    method: _Method = "linear",
) -> NDArray[_Element]: ...
@overload
def nanquantile(
    x: _Array,
    /,
    q: float | Sequence[float] | _SupportsDLPack,
    *,
    axis: _Axes = None,
    keepdims: bool = False,
    method: _Method = "linear",
) -> _Array: ...
@overload
def nanquantile(
    x: _Listed,
    /,
    q: float | Sequence[float] | _SupportsDLPack,
    *,
    axis: _Axes = None,
    keepdims: bool = False,
    method: _Method = "linear",
) -> NDArray[Any]: ...
@overload
def median(x: NDArray[Any], /, *, axis: _Axes = None, keepdims: bool = False) -> NDArray[Any]: ...
@overload
def median(x: _Array, /, *, axis: _Axes = None, keepdims: bool = False) -> _Array: ...
@overload
def median(x: _Listed, /, *, axis: _Axes = None, keepdims: bool = False) -> NDArray[Any]: ...
@overload
def nanmedian(
    x: NDArray[Any], /, *, axis: _Axes = None, keepdims: bool = False
) -> NDArray[Any]: ...
@overload
def nanmedian(x: _Array, /, *, axis: _Axes = None, keepdims: bool = False) -> _Array: ...
@overload
def nanmedian(x: _Listed, /, *, axis: _Axes = None, keepdims: bool = False) -> NDArray[Any]: ...
@overload
def argmax(x: NDArray[Any], /, *, axis: int | None = None, keepdims: bool = False) -> _Indices: ...
@overload
def argmax(x: _Array, /, *, axis: int | None = None, keepdims: bool = False) -> _Array: ...
@overload
def argmax(x: _Listed, /, *, axis: int | None = None, keepdims: bool = False) -> NDArray[Any]: ...
@overload
def argmin(x: NDArray[Any], /, *, axis: int | None = None, keepdims: bool = False) -> _Indices: ...
@overload
def argmin(x: _Array, /, *, axis: int | None = None, keepdims: bool = False) -> _Array: ...
@overload
def argmin(x: _Listed, /, *, axis: int | None = None, keepdims: bool = False) -> NDArray[Any]: ...
@overload
def triu(x: _Array, /, *, k: int = 0) -> _Array: ...
@overload
def triu(x: _Listed, /, *, k: int = 0) -> NDArray[Any]: ...
@overload
def tril(x: _Array, /, *, k: int = 0) -> _Array: ...
@overload
def tril(x: _Listed, /, *, k: int = 0) -> NDArray[Any]: ...
@overload
def unique_values(x: NDArray[_Element], /) -> NDArray[_Element]: ...
@overload
def unique_values(x: _Array, /) -> _Array: ...
@overload
def unique_values(x: _Listed, /) -> NDArray[Any]: ...
@overload
def unique_all(x: NDArray[_Element], /) -> UniqueAllResult[NDArray[_Element], _Indices]: ...
@overload
def unique_all(x: _Array, /) -> UniqueAllResult[_Array, _Array]: ...
@overload
def unique_all(x: _Listed, /) -> UniqueAllResult[NDArray[Any], NDArray[Any]]: ...
@overload
def unique_counts(x: NDArray[_Element], /) -> UniqueCountsResult[NDArray[_Element], _Indices]: ...
@overload
def unique_counts(x: _Array, /) -> UniqueCountsResult[_Array, _Array]: ...
@overload
def unique_counts(x: _Listed, /) -> UniqueCountsResult[NDArray[Any], NDArray[Any]]: ...
@overload
def unique_inverse(x: NDArray[_Element], /) -> UniqueInverseResult[NDArray[_Element], _Indices]: ...
@overload
def unique_inverse(x: _Array, /) -> UniqueInverseResult[_Array, _Array]: ...
@overload
def unique_inverse(x: _Listed, /) -> UniqueInverseResult[NDArray[Any], NDArray[Any]]: ...
@overload
def searchsorted(
    x1: NDArray[Any],
    /,
    x2: _SupportsDLPack | _Listed | float,
    *,
    side: Literal["left", "right"] = "left",
    sorter: _SupportsDLPack | None = None,
) -> _Indices: ...
@overload
def searchsorted(
    x1: _Array,
    /,
    x2: _SupportsDLPack | _Listed | float,
    *,
    side: Literal["left", "right"] = "left",
    sorter: _SupportsDLPack | None = None,
) -> _Array: ...
@overload
def searchsorted(
    x1: _Listed,
    /,
    x2: _SupportsDLPack | _Listed | float,
    *,
    side: Literal["left", "right"] = "left",
    sorter: _SupportsDLPack | None = None,
) -> NDArray[Any]: ...
@overload
def permutation(
    n: int, *, seed: int | None = None, like: NDArray[Any] | None = None
) -> _Indices: ...
@overload
def permutation(n: int, *, seed: int | None = None, like: _Array) -> _Array: ...
def set_num_threads(count: int) -> None: ...
def get_num_threads() -> int: ...
def _sample(
    logits: _Array,
    uniforms: _Array | float,
    temperature: _Array | float,
    top_k: _Array | int,
    top_p: _Array | float,
    min_p: _Array | float,
    /,
) -> _Array: ...
def _first_uniform(seed: int, offset: int, /) -> float: ...
def _count_keys(x: _Array, starts: _Array, shift: int, counts: _Array, /) -> None: ...
def _add_and_norm(
    x: object, norm: object, residual: object, output: object, total: object, /
) -> None: ...
def _rotate(x: object, cosines: object, sines: object, pairs: int, output: object, /) -> None: ...
def _activate_and_multiply(
    gates: object, values: object, activation: int, output: object, /
) -> None: ...
def _project(x: object, weights: object, outputs: object, is_invariant: bool, /) -> None: ...
def _append_and_attend(
    queries: object,
    keys: object,
    values: object,
    cache: object,
    mask: object,
    scale: float,
    cap: float,
    is_causal: bool,
    is_invariant: bool,
    output: object,
    /,
) -> None: ...
def _route(logits: object, routing: object, choices: object, shares: object, /) -> None: ...
def _mix_experts(
    x: object,
    gate: object,
    up: object,
    down: object,
    activation: int,
    choices: object,
    shares: object,
    is_invariant: bool,
    output: object,
    /,
) -> None: ...
def _runner(layers: object, /) -> object: ...
def _run_layers(
    x: object, runner: object, steps: object, tables: object, mask: object, is_invariant: bool, /
) -> bool: ...
def _place_heads(
    queries: object,
    keys: object,
    values: object,
    block: object,
    cache: object,
    tables: object,
    mask: object,
    is_invariant: bool,
    /,
) -> None: ...
def _can_run_on_gpu(index: int, /) -> bool: ...
def _matches(owner: object, snapshot: object, /) -> bool: ...
def _still_hold(facts: object, /) -> bool: ...
def _product_units() -> tuple[bool, bool]: ...
def _observe(function: Callable[[str, int], None] | None) -> None: ...
