"""Importing this registers the fused operators under `torch.ops.gemcut`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gemcut._fused import kernels, modes, ordinary

_SCHEMAS = (
    "add_and_norm(Tensor x, Tensor residual, Tensor? weight, Tensor? bias, float eps, "
    "bool centers, float weight_offset) -> (Tensor, Tensor)",
    "rotary(Tensor x, Tensor cos, Tensor sin, bool interleaved) -> Tensor",
    "activate_and_mul(Tensor gate, Tensor up, str activation) -> Tensor",
    "project(Tensor x, Tensor[] weights, Tensor?[] biases) -> Tensor[]",
    "cached_attention(Tensor query, Tensor key, Tensor value, Tensor(a!) key_cache, "
    "Tensor(b!) value_cache, SymInt length, Tensor? mask, bool is_causal, float scale, "
    "float softcap) -> Tensor",
    "route(Tensor logits, int top_k, str scoring, Tensor? bias, int groups, int kept_groups, "
    "int group_leaders, bool normalize, float scale) -> (Tensor, Tensor)",
    "experts(Tensor x, Tensor gate_up, Tensor down, Tensor indices, Tensor weights, "
    "str activation) -> Tensor",
)

_library: Any = torch.library.Library("gemcut", "FRAGMENT")  # type: ignore[no-untyped-call]


def _register(schema: str, fake: Callable[..., Any] | None) -> None:
    name = _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    operator = getattr(torch.ops.gemcut, name).default
    spelled, kernel = getattr(ordinary, name), getattr(kernels, name)

    def anywhere(*arguments: Any) -> Any:
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            return spelled(*arguments)

    def by_our_kernel(*arguments: Any) -> Any:
        try:
            return kernel(*arguments)
        except (ValueError, TypeError):
            pass
        # PyTorch's operators raise their own errors, or take what we don't, such as float64.
        return anywhere(*arguments)

    def with_autograd(*arguments: Any) -> Any:
        if modes.needs_gradient(*arguments):
            return anywhere(*arguments)
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*arguments)

    _library.impl(name, by_our_kernel, "CPU")
    _library.impl(name, by_our_kernel, "CUDA")
    _library.impl(name, anywhere, "CompositeExplicitAutograd")
    _library.impl(name, with_autograd, "Autograd")
    torch.library.register_fake(operator, fake or anywhere, lib=_library)


def _shape_of_mixture(x: Tensor, _: Tensor, down: Tensor, *__: object) -> Tensor:
    return x.new_empty(x.shape[0], down.shape[1])


for _schema in _SCHEMAS:
    _register(_schema, _shape_of_mixture if _schema.startswith("experts") else None)
