"""What the array functions need of each library, beyond reading its arrays.

A library is imported only once a call needs it.
"""

import contextlib
import ctypes
import functools
import importlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

Shape = tuple[int, ...]
_MOST_DIMENSIONS = 16


class Library:
    """Any library that follows the array API standard."""

    # The array type's `__dlpack_c_exchange_api__`, which spares calls into Python.
    exchange: object = None
    # Takes a shape and a dtype. Only for a library whose arrays are all on the host.
    host_empty: Callable[[Shape, Any], Any] | None = None
    # Whether an array's memory lacks a sign that is applied on reading.
    is_negated: Callable[[Any], bool] | None = None
    needs_gradient: Callable[[Any], bool] | None = None
    # The library's own threads: the address of a function like `torch_parallel_for`.
    parallel_for = 0
    thread_count: Callable[[], int] | None = None

    def __init__(self, namespace: Any) -> None:
        self.xp = namespace

    def dtype(self, name: str) -> Any:
        return getattr(self.xp, name)

    def stream(self, device: int) -> int | None:
        """The current CUDA stream, or None if the library has no such thing."""
        return None

    def adopt(self, exported: Any) -> Any:
        """A result on the host, with no copy."""
        return self.xp.from_dlpack(exported)

    def gpu_empty(self, shape: Shape, dtype: Any, like: Any) -> Any:
        return self.xp.empty(shape, dtype=dtype, device=like.device)

    def gpu_scratch(self, size: int, like: Any) -> Any:
        return self.gpu_empty((size,), self.dtype("uint8"), like)

    def finish(self, result: Any, is_scalar: bool) -> Any:
        """What `gpu_empty` gave, once a call has waited for it to be written."""
        return result

    def permute(self, array: Any, axes: Shape) -> Any:
        return self.xp.permute_dims(array, axes)

    def convert(self, values: Any, dtype: Any, like: Any) -> Any:
        return self.xp.asarray(values, dtype=dtype, device=like.device)

    def common_dtype(self, array: Any, other: Any) -> Any:
        return self.xp.result_type(array, other)

    def dtype_beside_number(self, array: Any, number: Any) -> Any:
        """The library's choice, unless that is an integer too narrow for the number."""
        dtype = self.common_dtype(array, 0 if isinstance(number, int) else number)
        if isinstance(number, int) and "int" in str(dtype):
            limits = self.xp.iinfo(dtype)
            if not limits.min <= number <= limits.max:
                fits = -(2**63) <= number < 2**63 and limits.max < 2**63
                return self.dtype("int64" if fits else "float64")
        return dtype


class _LikeNumPy(Library):
    def permute(self, array: Any, axes: Shape) -> Any:
        return array.transpose(axes)

    def dtype_beside_number(self, array: Any, number: Any) -> Any:
        """As in NumPy's own search, the number is not rounded to the array's dtype."""
        dtype = self.xp.dtype(super().dtype_beside_number(array, number))
        with importlib.import_module("numpy").errstate(over="ignore"):
            is_exact = dtype.kind != "f" or float(dtype.type(number)) == number
        return dtype if is_exact else self.dtype("float64")


class NumPy(_LikeNumPy):
    def __init__(self, numpy: Any) -> None:
        super().__init__(numpy)
        self.host_empty = numpy.empty

    def convert(self, values: Any, dtype: Any, like: Any) -> Any:
        try:
            return self.xp.asarray(values, dtype=dtype)
        except OverflowError as error:
            raise ValueError(str(error)) from None


class CuPy(_LikeNumPy):
    def stream(self, device: int) -> int:
        return int(self.xp.cuda.get_current_stream(device).ptr)

    def gpu_empty(self, shape: Shape, dtype: Any, like: Any) -> Any:
        with like.device:
            return self.xp.ndarray(shape, dtype)

    def convert(self, values: Any, dtype: Any, like: Any) -> Any:
        with like.device:
            return self.xp.asarray(values, dtype=dtype)


class Torch(Library):
    def __init__(self, torch: Any) -> None:
        super().__init__(torch)
        self.exchange = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
        self.is_negated = lambda tensor: tensor.is_neg() or tensor.is_conj()
        forward = torch.autograd.forward_ad
        self.needs_gradient = lambda tensor: (
            (tensor.requires_grad and torch.is_grad_enabled())
            or (forward._current_level >= 0 and forward.unpack_dual(tensor).tangent is not None)
        )
        self.thread_count = torch.get_num_threads
        if self.exchange is not None:  # Both came with PyTorch 2.10.
            library = ctypes.CDLL("libtorch_cpu.so", os.RTLD_NOLOAD)
            self.parallel_for = ctypes.cast(library.torch_parallel_for, ctypes.c_void_p).value or 0

    def stream(self, device: int) -> int:
        return int(self.xp.cuda.current_stream(device).cuda_stream)

    def gpu_empty(self, shape: Shape, dtype: Any, like: Any) -> Any:
        return like.new_empty(shape, dtype=dtype)

    def permute(self, array: Any, axes: Shape) -> Any:
        return array.permute(axes)

    def convert(self, values: Any, dtype: Any, like: Any) -> Any:
        return self.xp.as_tensor(values, dtype=dtype, device=like.device)


class Jax(Library):
    """Results on a GPU come from JAX's pool, and are written before anyone else can see them."""

    def __init__(self, jax: Any) -> None:
        super().__init__(jax.numpy)
        self.jax = jax

    def gpu_empty(self, shape: Shape, dtype: Any, like: Any) -> Any:
        with self._with_any_dtype():
            # A 0-dim array might be a shared constant.
            return super().gpu_empty(shape or (1,), dtype, like)

    def finish(self, result: Any, is_scalar: bool) -> Any:
        result = self.xp.asarray(result, dtype=self.jax.dtypes.canonicalize_dtype(result.dtype))
        return result.reshape(()) if is_scalar else result

    def convert(self, values: Any, dtype: Any, like: Any) -> Any:
        with self._with_any_dtype():
            return super().convert(values, dtype, like)

    @contextlib.contextmanager
    def _with_any_dtype(self) -> Iterator[None]:
        with self.jax.enable_x64(True), self.jax.ensure_compile_time_eval():
            yield


class Bare(Library):
    """An array with nothing but DLPack can't make its like: results are NumPy's, or CuPy's."""

    def dtype(self, name: str) -> Any:
        return name

    def gpu_empty(self, shape: Shape, dtype: Any, like: Any) -> Any:
        try:
            cupy = importlib.import_module("cupy")
        except ImportError:
            raise TypeError(f"results for a {type(like).__name__} on a GPU need CuPy") from None
        with cupy.cuda.Device(like.__dlpack_device__()[1]):
            return cupy.empty(
                shape, dtype if isinstance(dtype, str) else cupy.from_dlpack(like).dtype
            )

    def permute(self, array: Any, axes: Shape) -> Any:
        return array.transpose(axes)

    def convert(self, values: Any, dtype: Any, like: Any) -> Any:
        raise TypeError(f"can't convert arguments for a {type(like).__name__}; give them one dtype")

    def common_dtype(self, array: Any, other: Any) -> Any:
        return None


_ARRAY_TYPES = (
    ("numpy", "ndarray", NumPy),
    ("torch", "Tensor", Torch),
    ("cupy", "ndarray", CuPy),
    ("jax", "Array", Jax),
)


def of(array: Any) -> Library | None:
    """The same for all arrays of one type. None for NumPy's scalars, which count as numbers."""
    numpy = importlib.import_module("numpy")
    if isinstance(array, numpy.generic):
        return None
    _refuse_wrappers(array)
    for module_name, type_name, kind in _ARRAY_TYPES:
        module = sys.modules.get(module_name)
        if module is not None and isinstance(array, getattr(module, type_name)):
            return _shared(kind, module)
    if hasattr(array, "__array_namespace__"):
        return _shared(Library, array.__array_namespace__())
    return _shared(Bare, numpy)


def as_array(values: Any, beside: Any) -> Any:
    """A list, or an object with `__array__`, as NumPy's array or as one like `beside`.

    Anything else is returned as it is.
    """
    if not isinstance(values, (list, tuple, range)) and not hasattr(type(values), "__array__"):
        return values
    if "numpy.ma" in sys.modules:
        _refuse_masked_parts(values)
    array = importlib.import_module("numpy").asanyarray(values)
    _refuse_wrappers(array)
    library = None if beside is None else of(beside)
    if library is None or isinstance(library, (NumPy, Bare)) or array.dtype.kind not in "biufc":
        return array
    return library.convert(array, None, beside)


def _refuse_masked_parts(values: Any, depth: int = 0) -> None:
    """NumPy drops the masks of a list's arrays."""
    _refuse_wrappers(values)
    is_nested = isinstance(values, (list, tuple)) and not set(map(type, values)) <= {int, float}
    for each in values if is_nested and depth < _MOST_DIMENSIONS else ():
        _refuse_masked_parts(each, depth + 1)


@functools.cache
def _shared(kind: type[Library], namespace: Any) -> Library:
    return kind(namespace)


def _refuse_wrappers(array: Any) -> None:
    """A wrapper tensor's memory doesn't hold its values."""
    kind = type(array)
    masked, torch = sys.modules.get("numpy.ma"), sys.modules.get("torch")
    if masked is not None and issubclass(kind, masked.MaskedArray):
        raise TypeError(
            "gemcut would ignore a masked array's mask; pass its filled() or compressed()"
        )
    is_tensor = torch is not None and issubclass(kind, torch.Tensor)
    if is_tensor and kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:  # type: ignore[union-attr]
        raise TypeError(f"a {kind.__name__} has no memory of its own to share through DLPack")
