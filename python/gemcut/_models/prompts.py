"""A layer for many tokens on a GPU: stock's products and attention, with our kernels between them.

It computes what src/ops/models_layer.cpp does.
"""

import sys
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.backends import cuda

from gemcut._arrays import native
from gemcut._fused import kernels, ordinary, parts
from gemcut._int8 import packing
from gemcut._models.arguments import Arguments
from gemcut._models.caches import Room
from gemcut._models.declined import Declined
from gemcut._models.steps import Step

# Our attention reads the keys again for every eight queries that share them.
_MOST_OWN_QUERIES = 4
_ACTIVATIONS = {number: name for name, number in parts.ACTIVATIONS.items()}
_SCORINGS = {number: name for name, number in parts.SCORINGS.items()}


def run(layer: nn.Module, step: Step, given: Arguments) -> None:
    attention, feed_forward = step.plan.attention, step.plan.feed_forward
    stream = _attention(attention, _normed(step.input, attention.junction.before), step.room, given)
    _join(attention.junction, step.input, stream, stream)
    source = _normed(
        step.input if feed_forward.is_parallel else stream, feed_forward.junction.before
    )
    if feed_forward.router:
        result = _experts(layer, feed_forward.router, source)
    else:
        result = _linear(_hidden(feed_forward, source), feed_forward.down)
    _join(feed_forward.junction, stream, result, step.output)


def _normed(x: Tensor, norm: parts.Norm | None) -> Tensor:
    if norm is None:
        return x
    result = torch.empty_like(x)
    native._add_and_norm(x, norm, None, result, None)
    return result


def _join(junction: parts.Junction, stream: Tensor, result: Tensor, output: Tensor) -> None:
    if junction.after:
        native._add_and_norm(result, junction.after, None, result, None)
    if junction.around and junction.scale == 1:
        return native._add_and_norm(result, junction.around, stream, output, None)
    torch.add(stream, result, alpha=junction.scale, out=output)
    if junction.around:
        native._add_and_norm(output, junction.around, None, output, None)


def _linear(x: Tensor, weights: parts.Weights) -> Tensor:
    matrix, bias = weights.matrix.T if weights.is_transposed else weights.matrix, weights.bias
    if len(matrix) != weights.outputs:
        raise ValueError("a weight has been given another shape")
    if weights.end - weights.begin < weights.outputs:
        own = slice(weights.begin, weights.end)
        matrix, bias = matrix[own], None if bias is None else bias[own]
    if matrix.dtype == torch.int8:
        matrix = packing.unpack(matrix, weights.inputs, x.dtype)
    return F.linear(x, matrix, bias)


def _hidden(block: parts.FeedForwardBlock, x: Tensor) -> Tensor:
    gates = _linear(x, block.gate)
    if block.up is None:
        return ordinary.ACTIVATIONS[_ACTIVATIONS[block.activation]](gates)
    native._activate_and_multiply(gates, _linear(x, block.up), block.activation, gates)
    return gates


def _experts(layer: nn.Module, router: parts.Router, x: Tensor) -> Tensor:
    rows, routing = x.flatten(0, 1), router.routing
    shares, choices = kernels.route(
        _linear(rows, router.weights), router.choices, _SCORINGS[routing.scoring], *routing[1:]
    )
    module: Any = next(each for each in layer.modules() if hasattr(each, "_apply_gate"))
    # `generate` switches to a kernel that copies the weights for each token.
    if module.config._experts_implementation == "batched_mm":
        registry = sys.modules["transformers.integrations.moe"].ALL_EXPERTS_FUNCTIONS
        return registry["grouped_mm"](module, rows, choices, shares).view(x.shape)  # type: ignore[no-any-return]
    return module.forward(rows, choices, shares).view(x.shape)  # type: ignore[no-any-return]


def _attention(
    block: parts.AttentionBlock, x: Tensor, room: Room | None, given: Arguments
) -> Tensor:
    batch, tokens, _ = x.shape
    is_ours = room is not None and tokens <= _MOST_OWN_QUERIES
    if not is_ours and (block.cap or (block.is_causal and given.mask is not None)):
        raise Declined("size", "stock's attention kernels can't do its kind for so many tokens")
    rows = [_linear(x, each) for each in (block.queries, block.keys, block.values)]
    cache = None if is_ours else room
    native._place_heads(rows[0], rows[1], rows[2], block, cache, given.tables, None, False)
    heads = [each.view(batch, tokens, -1, block.head_size).transpose(1, 2) for each in rows]
    if room is not None and is_ours:
        given_heads = heads[0], heads[1], heads[2], room[0], room[1], room[2]
        attended = kernels.cached_attention(
            *given_heads, given.mask, block.is_causal, block.scale, block.cap
        )
    else:
        keys, values = room[:2] if room else heads[1:]
        attended = _attend(heads[0], keys, values, given.mask, block)
    return _linear(attended.transpose(1, 2).reshape(batch, tokens, -1), block.output)


def _attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, block: parts.AttentionBlock
) -> Tensor:
    """It names its kernels, since cuDNN's would make a plan for each new length."""
    is_causal, scale = block.is_causal, block.scale
    if (
        mask is None
        and block.head_size % 8 == 0
        and cuda.can_use_flash_attention(
            cuda.SDPAParams(queries, keys, values, None, 0, is_causal, True)
        )
    ):
        return torch._scaled_dot_product_flash_attention(
            queries, keys, values, 0, is_causal, scale=scale
        )[0]
    if (copies := queries.shape[1] // keys.shape[1]) > 1:
        keys, values = (each.repeat_interleave(copies, 1) for each in (keys, values))
    bias = None if mask is None else _as_bias(mask, queries, keys.shape[2])
    if cuda.can_use_efficient_attention(
        cuda.SDPAParams(queries, keys, values, bias, 0, is_causal, False)
    ):
        return torch._scaled_dot_product_efficient_attention(
            queries, keys, values, bias, False, 0, is_causal, scale=scale
        )[0]
    return F.scaled_dot_product_attention(queries, keys, values, bias, 0, is_causal, scale=scale)


def _as_bias(mask: Tensor, queries: Tensor, keys: int) -> Tensor:
    """With rows that start at multiples of 16 elements, as the memory-efficient kernel needs."""
    bias = queries.new_zeros(*mask.shape[:3], -(-keys // 16) * 16)[..., :keys]
    bias = bias.masked_fill_(~mask, -torch.inf) if mask.dtype == torch.bool else bias.copy_(mask)
    return bias.expand(*queries.shape[:3], keys)
