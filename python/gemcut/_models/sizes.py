"""Up to how many tokens our own products suit a layer. Beyond that, stock's gain more."""

import functools

import torch

from gemcut._arrays import native
from gemcut._fused import parts

# Our kernels read this many bytes in the time that Python takes to go through a layer with stock's.
_BYTES_OF_A_LAYER, _BYTES_OF_EXPERTS = 900e6, 1800e6
# Stock's products would need a floating copy of int8 weights, which costs this many reads.
_READINGS_TO_UNPACK = 6
# Our GPU kernels read transposed weights at about a tenth of the memory's speed.
_MOST_TRANSPOSED_BYTES = _BYTES_OF_A_LAYER / 10


@functools.cache
def most_on_cpu(dtype: torch.dtype) -> float:
    has_dots, has_tiles = native._product_units()
    if dtype == torch.float32:
        return 128
    if has_tiles:
        return 16
    return 64 if has_dots and dtype == torch.bfloat16 else torch.inf


def _bytes_in(*all_weights: parts.Weights | None) -> int:
    """For the weights of experts, this counts one expert."""
    return sum(
        (each.end - each.begin) * each.inputs * each.matrix.itemsize for each in all_weights if each
    )


def most_on_gpu(
    attention: parts.AttentionBlock, feed_forward: parts.FeedForwardBlock, dtype: torch.dtype
) -> int:
    """Our kernels read the weights again for each tile of tokens."""
    dense = _bytes_in(attention.queries, attention.keys, attention.values, attention.output)
    inner = _bytes_in(feed_forward.gate, feed_forward.up, feed_forward.down)
    if router := feed_forward.router:
        # Many tokens bring up half of the experts or more, whoever multiplies them.
        once, again = dense + inner * router.weights.outputs / 2, dense + inner * router.choices
    else:
        once = again = dense + inner
    is_transposed = attention.queries.is_transposed or feed_forward.gate.is_transposed
    if is_transposed and again > _MOST_TRANSPOSED_BYTES:
        return 0
    if not attention.queries.matrix.is_floating_point():
        once *= _READINGS_TO_UNPACK
    allowed = once + (_BYTES_OF_EXPERTS if router else _BYTES_OF_A_LAYER)
    tile = 16 if dtype.itemsize == 2 and not is_transposed else 4
    return tile * max(int(allowed / again), 1)
