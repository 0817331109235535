"""The fused operators, spelled with PyTorch's own. Their arguments are those of `gemcut.fused`.

These serve gradients and whatever the kernels don't take. In float64 they are also what a layer is
compared with, when it is recognised.
"""

import functools
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
}


def _widened(x: Tensor) -> Tensor:
    torch._check(x.is_floating_point(), lambda: f"expected a floating tensor, not {x.dtype}")
    return x.to(torch.promote_types(x.dtype, torch.float32))


def standardize(
    x: Tensor, centers: bool, eps: float, weight: Tensor | None, bias: Tensor | None, offset: float
) -> Tensor:
    if centers:
        x = x - x.mean(-1, keepdim=True)
    x = x * (x.square().mean(-1, keepdim=True) + eps).rsqrt()
    if weight is not None:
        x = x * (_widened(weight) + offset)
    return x if bias is None else x + bias


def add_and_norm(
    x: Tensor,
    residual: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    centers: bool,
    weight_offset: float,
) -> tuple[Tensor, Tensor]:
    total = _widened(x) + residual
    normed = standardize(total, centers, eps, weight, bias, weight_offset)
    return normed.to(x.dtype).contiguous(), total.to(x.dtype).contiguous()


def rotary(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    count = cos.shape[-1]
    turned, kept = _widened(x).split([count, x.shape[-1] - count], -1)  # type: ignore[no-untyped-call]
    axis = -1 if interleaved else -2
    first, second = turned.unflatten(-1, (-1, 2) if interleaved else (2, -1)).unbind(axis)
    partners = torch.stack([-second, first], axis).flatten(-2)
    parts = [turned * cos.expand_as(turned) + partners * sin.expand_as(turned), kept]
    return torch.cat(parts, -1).to(x.dtype).contiguous()


def activate_and_mul(gate: Tensor, up: Tensor, activation: str) -> Tensor:
    return (ACTIVATIONS[activation](_widened(gate)) * up).to(gate.dtype).contiguous()


def project(x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor | None]) -> list[Tensor]:
    return [F.linear(x, *each).contiguous() for each in zip(weights, biases, strict=True)]


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    is_causal: bool,
    scale: float,
    softcap: float,
) -> Tensor:
    """The last causal query sees all keys."""
    copies = query.shape[1] // key.shape[1]
    key, value = (_widened(each).repeat_interleave(copies, 1) for each in (key, value))
    scores = _widened(query) @ key.mT * scale
    if softcap:
        scores = (scores / softcap).tanh() * softcap
    if mask is not None:
        mask = mask.expand_as(scores)
        scores = scores.where(mask, -torch.inf) if mask.dtype == torch.bool else scores + mask
    if is_causal:
        queries, keys = scores.shape[-2:]
        is_seen = scores.new_ones(queries, keys, dtype=torch.bool).tril(keys - queries)
        scores = scores.where(is_seen, -torch.inf)
    is_blind = scores.isneginf().all(-1, keepdim=True)
    weights = scores.masked_fill(is_blind, 0).softmax(-1).masked_fill(is_blind, 0)
    return (weights @ value).to(query.dtype)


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
    pairs = (key_cache, key), (value_cache, value)
    keys, values = (torch.cat([held.narrow(2, 0, length), new], 2) for held, new in pairs)
    places = [held.narrow(2, length, query.shape[2]) for held, _ in pairs]
    result = attend(query, keys, values, mask, is_causal, scale, softcap)
    for place, (_, new) in zip(places, pairs, strict=True):  # Only now can nothing fail.
        place.copy_(new)
    return result


def _best(merits: Tensor, count: int) -> Tensor:
    return merits.argsort(dim=-1, descending=True, stable=True).narrow(-1, 0, count)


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
    scores = _widened(logits).softmax(-1) if scoring == "softmax" else _widened(logits).sigmoid()
    merits = (scores if bias is None else scores + bias).unflatten(-1, (groups, -1))  # type: ignore[no-untyped-call]
    size = merits.shape[-1]
    kept = _best(merits.topk(group_leaders).values.sum(-1), kept_groups).sort().values
    offered = (kept[..., None] * size + torch.arange(size, device=logits.device)).flatten(-2)
    choices = offered.gather(-1, _best(merits.flatten(-2).gather(-1, offered), top_k))
    shares = scores.gather(-1, choices)
    if normalize:
        shares = shares / (shares.sum(-1, keepdim=True) + 1e-20)
    return shares * scale, choices


def experts(
    x: Tensor, gate_up: Tensor, down: Tensor, indices: Tensor, weights: Tensor, activation: str
) -> Tensor:
    result = _widened(x).new_zeros(len(x), down.shape[1])
    for expert in indices.unique().tolist():  # type: ignore[no-untyped-call]
        if not 0 <= expert < len(gate_up):
            raise IndexError(f"expert {expert} is not among the {len(gate_up)} that there are")
        tokens, places = torch.where(indices == expert)
        gate, up = F.linear(x[tokens], gate_up[expert]).chunk(2, -1)
        own = F.linear(activate_and_mul(gate, up, activation), down[expert])
        result = result.index_add(
            0, tokens, (_widened(own) * weights[tokens, places, None]).to(result.dtype)
        )
    return result.to(x.dtype)
