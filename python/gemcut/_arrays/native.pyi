from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from gemcut._results import SortByKeyResult, TopkResult, UniqueAllResult

class _SupportsDLPack(Protocol):
    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...

# NumPy's types say their dtype, so they have overloads of their own.
_Array = TypeVar("_Array", bound=_SupportsDLPack)
_Other = TypeVar("_Other", bound=_SupportsDLPack)
_Element = TypeVar("_Element", bound=np.generic)
_Indices: TypeAlias = NDArray[np.int64]
_Method: TypeAlias = Literal["linear", "lower", "higher", "nearest", "midpoint"]

def sort(
    x: _Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> _Array: ...
@overload
def argsort(
    x: NDArray[Any], /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> _Indices: ...
@overload
def argsort(
    x: _Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> _Array: ...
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
def topk(
    x: NDArray[_Element], /, k: int, *, axis: int = -1, largest: bool = True
) -> TopkResult[NDArray[_Element], _Indices]: ...
@overload
def topk(
    x: _Array, /, k: int, *, axis: int = -1, largest: bool = True
) -> TopkResult[_Array, _Array]: ...
@overload
def quantile(
    x: NDArray[_Element],
    /,
    q: float | Sequence[float] | _SupportsDLPack,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    method: _Method = "linear",
) -> NDArray[_Element]: ...
@overload
def quantile(
    x: _Array,
    /,
    q: float | Sequence[float] | _SupportsDLPack,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    method: _Method = "linear",
) -> _Array: ...
@overload
def argmax(x: NDArray[Any], /, *, axis: int | None = None, keepdims: bool = False) -> _Indices: ...
@overload
def argmax(x: _Array, /, *, axis: int | None = None, keepdims: bool = False) -> _Array: ...
@overload
def argmin(x: NDArray[Any], /, *, axis: int | None = None, keepdims: bool = False) -> _Indices: ...
@overload
def argmin(x: _Array, /, *, axis: int | None = None, keepdims: bool = False) -> _Array: ...
def triu(x: _Array, /, *, k: int = 0) -> _Array: ...
def tril(x: _Array, /, *, k: int = 0) -> _Array: ...
@overload
def unique_values(x: NDArray[_Element], /) -> NDArray[_Element]: ...
@overload
def unique_values(x: _Array, /) -> _Array: ...
@overload
def unique_all(x: NDArray[_Element], /) -> UniqueAllResult[NDArray[_Element], _Indices]: ...
@overload
def unique_all(x: _Array, /) -> UniqueAllResult[_Array, _Array]: ...
@overload
def searchsorted(
    x1: NDArray[Any],
    /,
    x2: _SupportsDLPack | float,
    *,
    side: Literal["left", "right"] = "left",
    sorter: _SupportsDLPack | None = None,
) -> _Indices: ...
@overload
def searchsorted(
    x1: _Array,
    /,
    x2: _SupportsDLPack | float,
    *,
    side: Literal["left", "right"] = "left",
    sorter: _SupportsDLPack | None = None,
) -> _Array: ...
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
