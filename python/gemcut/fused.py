"""The steps of a transformer's layer, each as one operator of `torch.ops.gemcut`.

They are for inference, need no `enable()`, and are as accurate as the PyTorch code that they stand
for. That code runs in their place for a call that needs a gradient, for float64, and on a GPU for
projections, attention and experts of many tokens. Results are contiguous, and have the
first argument's dtype unless something else is said.
"""

from collections.abc import Collection, Sequence
from typing import Any, Literal, cast

import torch
from torch import Tensor

from gemcut._fused import library as _library  # noqa: F401
from gemcut._fused import parts as _parts

__all__ = [
    "add_layer_norm",
    "add_rms_norm",
    "cached_attention",
    "experts",
    "gelu_and_mul",
    "project",
    "rotary",
    "route",
    "silu_and_mul",
]

_ops: Any = torch.ops.gemcut
_GELUS = {"none": "gelu", "tanh": "gelu_tanh"}


def _require_among(name: str, given: str, choices: Collection[str]) -> None:
    if given not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {given!r}")


def add_rms_norm(
    x: Tensor,
    residual: Tensor,
    weight: Tensor | None = None,
    eps: float = 1e-6,
    *,
    weight_offset: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """The RMS norm of `x + residual` along the last dimension, and that sum.

    The norm is multiplied by `weight_offset + weight`; Gemma's offset is 1.
    """
    results = _ops.add_and_norm(x, residual, weight, None, eps, False, weight_offset)
    return cast(tuple[Tensor, Tensor], results)


def add_layer_norm(
    x: Tensor,
    residual: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> tuple[Tensor, Tensor]:
    """The layer norm of `x + residual` along the last dimension, and that sum."""
    return cast(tuple[Tensor, Tensor], _ops.add_and_norm(x, residual, weight, bias, eps, True, 0.0))


def rotary(x: Tensor, cos: Tensor, sin: Tensor, *, interleaved: bool = False) -> Tensor:
    """`x * cos + rotate_half(x) * sin` on the first `cos.shape[-1]` elements of each row.

    `cos` and `sin` are broadcast over the other dimensions. An element's partner is in the other
    half of those that turn or, if `interleaved`, its neighbour.
    """
    return cast(Tensor, _ops.rotary(x, cos, sin, interleaved))


def silu_and_mul(gate: Tensor, up: Tensor) -> Tensor:
    """`silu(gate) * up`"""
    return cast(Tensor, _ops.activate_and_mul(gate, up, "silu"))


def gelu_and_mul(
    gate: Tensor, up: Tensor, *, approximate: Literal["none", "tanh"] = "none"
) -> Tensor:
    """`gelu(gate) * up`"""
    _require_among("approximate", approximate, _GELUS)
    return cast(Tensor, _ops.activate_and_mul(gate, up, _GELUS[approximate]))


def project(
    x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor | None] | None = None
) -> list[Tensor]:
    """`linear(x, weight, bias)` for each of the weights."""
    biases = [None] * len(weights) if biases is None else biases
    return cast(list[Tensor], _ops.project(x, list(weights), list(biases)))


def cached_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    length: int,
    *,
    mask: Tensor | None = None,
    is_causal: bool = True,
    scale: float | None = None,
    softcap: float | None = None,
) -> Tensor:
    """Writes `key` and `value` after the caches' first `length` tokens, and attends to them all.

    All are [batch, heads, tokens, size]; keys and values may have fewer heads. A causal query sees
    the earlier tokens, and the new ones up to itself. `mask` and `scale` are as for
    `scaled_dot_product_attention`. A score s becomes `softcap * tanh(s / softcap)`.
    """
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    result = _ops.cached_attention(
        query, key, value, key_cache, value_cache, length, mask, is_causal, scale, softcap or 0.0
    )
    return cast(Tensor, result)


def route(
    logits: Tensor,
    top_k: int,
    *,
    scoring: Literal["softmax", "sigmoid"] = "softmax",
    normalize: bool = False,
    scale: float = 1.0,
    bias: Tensor | None = None,
    groups: int = 1,
    kept_groups: int | None = None,
    group_leaders: int = 1,
) -> tuple[Tensor, Tensor]:
    """Each token's `top_k` best scores, in float32, and their experts. Ties go by lowest index.

    `normalize` makes a token's scores add up to one, before they are multiplied by `scale`. `bias`
    is added to the scores for the choice alone. With `groups`, experts are chosen from the
    `kept_groups` groups whose `group_leaders` best have the greatest sum.
    """
    _require_among("scoring", scoring, _parts.SCORINGS)
    kept_groups = groups if kept_groups is None else kept_groups
    if min(top_k, groups, kept_groups, group_leaders) < 1:
        raise ValueError("top_k, groups, kept_groups and group_leaders must be positive")
    results = _ops.route(
        logits, top_k, scoring, bias, groups, kept_groups, group_leaders, normalize, scale
    )
    return cast(tuple[Tensor, Tensor], results)


def experts(
    x: Tensor,
    gate_up: Tensor,
    down: Tensor,
    indices: Tensor,
    weights: Tensor,
    *,
    activation: Literal["silu", "gelu", "gelu_tanh"] = "silu",
) -> Tensor:
    """For each token, the weighted sum of `down(activation(gate(x)) * up(x))` over its experts.

    `x` is [tokens, width], `gate_up` [experts, 2 * inner, width] with the gates first, and `down`
    [experts, width, inner]. `indices` and `weights` are [tokens, k], as `route` gives them.
    """
    _require_among("activation", activation, _parts.ACTIVATIONS)
    return cast(Tensor, _ops.experts(x, gate_up, down, indices, weights, activation))
