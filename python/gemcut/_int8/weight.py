"""A weight that is stored in 8 bits, and looks to the program like the one that it replaced.

Linear layers and embeddings use the integers. Any other operator gets a floating copy, so all code
that reads the weight still works.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils import _pytree

from gemcut._int8 import packing

_aten: Any = torch.ops.aten
_FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64


class Int8Weight(Tensor):
    packed: Tensor

    @staticmethod
    def __new__(cls, packed: Tensor, inputs: int, dtype: torch.dtype) -> "Int8Weight":
        shape = *packed.shape[:-1], inputs
        weight = Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device=packed.device)
        weight.packed = packed
        return weight

    def unpacked(self) -> Tensor:
        return packing.unpack(self.packed, self.shape[-1], self.dtype)

    def _holding(self, packed: Tensor, dtype: torch.dtype | None = None) -> "Int8Weight":
        return Int8Weight(packed, self.shape[-1], dtype or self.dtype)

    def __repr__(self) -> str:  # type: ignore[override]
        return f"Int8Weight(shape={tuple(self.shape)}, dtype={self.dtype}, device='{self.device}')"

    def __tensor_flatten__(self) -> tuple[list[str], tuple[int, torch.dtype]]:
        return ["packed"], (self.shape[-1], self.dtype)

    @staticmethod
    def __tensor_unflatten__(
        inner: dict[str, Tensor], form: tuple[int, torch.dtype], *_: object
    ) -> "Int8Weight":
        return Int8Weight(inner["packed"], *form)

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if func is F.linear and not kwargs and (result := _linear(*args)) is not None:
                return result
            return func(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        # A view of an ordinary tensor must be an ordinary tensor, even in inference mode.
        if func.is_view and torch.is_inference_mode_enabled() and not args[0].is_inference():
            with torch.inference_mode(False):
                return _run(func, args, kwargs or {})
        return _run(func, args, kwargs or {})

    def _on_bytes(self, func: Any, *args: Any, **kwargs: Any) -> Tensor | None:
        """None if the operator needs the floating values."""
        if func in (_aten.detach.default, _aten.alias.default):
            return self._holding(self.packed.detach())
        if func is _aten.clone.default:
            return self._holding(self.packed.clone())
        if func is _aten._to_copy.default and kwargs.get("dtype", self.dtype) in _FLOATS:
            return self._holding(
                self.packed.to(kwargs.get("device"), copy=True), kwargs.get("dtype")
            )
        if func is _aten.select.int and self.dim() == 3 and args[0] == 0:
            return self._holding(self.packed[args[1]])
        if func is _aten.embedding.default:
            return packing.unpack(F.embedding(args[0], self.packed), self.shape[-1], self.dtype)
        if func is _aten.copy_.default:
            source = args[0]
            is_packed = isinstance(source, Int8Weight) and source.shape == self.shape
            self.packed.copy_(source.packed if is_packed else packing.pack(source.expand_as(self)))
            return self
        return None


def _run(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if isinstance(args[0], Int8Weight):
        result = args[0]._on_bytes(func, *args[1:], **kwargs)
        if result is not None:
            return result
    for place, parameter in enumerate(func._schema.arguments):
        given = args[place] if place < len(args) else kwargs.get(parameter.name)
        is_written = parameter.alias_info and parameter.alias_info.is_write
        if is_written and any(isinstance(each, Int8Weight) for each in _pytree.tree_leaves(given)):
            raise RuntimeError(f"{func} can't change an int8 weight; do that before quantising")
    args, kwargs = _pytree.tree_map_only(Int8Weight, Int8Weight.unpacked, (args, kwargs))
    return func(*args, **kwargs)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    """None unless our kernel takes the call."""
    if (
        torch.compiler.is_compiling()
        or type(x) not in (Tensor, torch.nn.Parameter)
        or not isinstance(weight, Int8Weight)
        or not (x.dtype == weight.dtype and x.layout == torch.strided and x.dim() > 0)
    ):
        return None
    from gemcut._fused import kernels, modes

    if modes.is_any_active() or modes.needs_gradient(x, weight, bias):
        return None
    try:
        return kernels.project(x, [weight], [bias])[0]
    except (ValueError, TypeError):
        return None
