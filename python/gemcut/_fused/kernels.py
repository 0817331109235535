"""The fused operators on our kernels. Their arguments are those of ordinary.py.

They raise ValueError or TypeError, with nothing written, for whatever the kernels don't take.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from gemcut._arrays import native
from gemcut._fused import parts
from gemcut._switch import state

# With more, our GPU kernels would read the weights or the keys again, where cuBLAS doesn't.
_MOST_GPU_TOKENS = 16
# cuBLAS would need a floating copy of such weights.
_MOST_GPU_TOKENS_FOR_INT8 = 96


def _require_few(x: Tensor, tokens: int, most: float) -> None:
    if x.is_cuda and tokens > most:
        raise ValueError("on a GPU, our kernel is for a few tokens")


def _like(x: Tensor) -> Tensor:
    return x.new_empty(x.shape)


def add_and_norm(
    x: Tensor,
    residual: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    centers: bool,
    weight_offset: float,
) -> tuple[Tensor, Tensor]:
    results = _like(x), _like(x)
    norm = parts.Norm(centers, eps, weight, bias, weight_offset)
    native._add_and_norm(x, norm, residual, *results)
    return results


def rotary(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    result = _like(x)
    cos, sin = (each.expand(*x.shape[:-1], cos.shape[-1]) for each in (cos, sin))
    native._rotate(x, cos, sin, parts.NEIGHBOURS if interleaved else parts.HALVES, result)
    return result


def activate_and_mul(gate: Tensor, up: Tensor, activation: str) -> Tensor:
    result = _like(gate)
    native._activate_and_multiply(gate, up, parts.ACTIVATIONS[activation], result)
    return result


def project(x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor | None]) -> list[Tensor]:
    tokens = x.shape[:-1].numel()
    rows = x.reshape(tokens, x.shape[-1])
    maps = tuple(parts.Weights.of(*each) for each in zip(weights, biases, strict=True))
    has_int8 = any(each.matrix.dtype == torch.int8 for each in maps)
    _require_few(x, tokens, _MOST_GPU_TOKENS_FOR_INT8 if has_int8 else _MOST_GPU_TOKENS)
    if any(each.inputs != x.shape[-1] for each in maps):
        raise ValueError("the weights don't fit the input")
    results = [x.new_empty(*x.shape[:-1], each.outputs) for each in maps]
    outputs = tuple(each.view(len(rows), each.shape[-1]) for each in results)
    native._project(rows, maps, outputs, state.settings().invariant)
    return results


def cached_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    length: int,
    mask: Tensor | None,
    is_causal: bool,
    scale: float,
    softcap: float,
) -> Tensor:
    _require_few(query, query.shape[-2], _MOST_GPU_TOKENS)
    result = query.new_empty(*query.shape[:-1], value.shape[-1])
    if mask is not None:
        mask = mask.expand(*query.shape[:-1], length + query.shape[-2])
    cache = key_cache, value_cache, length
    is_invariant = state.settings().invariant
    native._append_and_attend(
        query, key, value, cache, mask, scale, softcap, is_causal, is_invariant, result
    )
    torch.autograd.graph.increment_version([key_cache, value_cache])
    return result


def route(
    logits: Tensor,
    top_k: int,
    scoring: str,
    bias: Tensor | None,
    groups: int,
    kept_groups: int,
    group_leaders: int,
    normalize: bool,
    scale: float,
) -> tuple[Tensor, Tensor]:
    shape = *logits.shape[:-1], top_k
    shares, choices = (logits.new_empty(shape, dtype=each) for each in (torch.float32, torch.int64))
    routing = parts.Routing(
        parts.SCORINGS[scoring], bias, groups, kept_groups, group_leaders, normalize, scale
    )
    native._route(
        logits.reshape(-1, logits.shape[-1]),
        routing,
        choices.view(-1, top_k),
        shares.view(-1, top_k),
    )
    return shares, choices


def experts(
    x: Tensor, gate_up: Tensor, down: Tensor, indices: Tensor, weights: Tensor, activation: str
) -> Tensor:
    _require_few(x, indices.numel(), 2 * _MOST_GPU_TOKENS * len(down))
    result = x.new_empty(len(x), down.shape[1])
    gate, up = parts.Weights.of(gate_up).halves()
    native._mix_experts(
        x,
        gate,
        up,
        parts.Weights.of(down),
        parts.ACTIVATIONS[activation],
        indices,
        weights,
        state.settings().invariant,
        result,
    )
    return result
