"""The int8 format, version 1. A row of n weights is stored as bytes:

n integers from -127 to 127, zeros up to a multiple of 16, the float32 that they are multiplied by,
the format's version, and 11 zeros.

Since a row carries its own scale, rows can be tied, split and joined like any others. Since the
shape is not the weights', a program that doesn't know the format fails to load it.
"""

import torch
from torch import Tensor

VERSION = 1
_TAIL = 16
_VERSION_PLACE = 4 - _TAIL
# Packing takes float32 copies of so many elements at a time.
_PIECE = 1 << 20


def pitch_for(inputs: int) -> int:
    return -(-inputs // _TAIL) * _TAIL + _TAIL


def _scales_in(packed: Tensor) -> Tensor:
    return packed[..., -_TAIL:_VERSION_PLACE].view(torch.float32)


def pack(weights: Tensor) -> Tensor:
    inputs = weights.shape[-1]
    packed = weights.new_zeros(*weights.shape[:-1], pitch_for(inputs), dtype=torch.int8)
    packed[..., _VERSION_PLACE] = VERSION
    count = max(_PIECE // inputs, 1)
    pieces = (each.flatten(0, -2).split(count) for each in (weights.detach(), packed))  # type: ignore[no-untyped-call]
    for given, rows in zip(*pieces, strict=True):
        given = given.float()
        scales = (given.abs().amax(-1, keepdim=True) / 127).clamp_min(torch.finfo().tiny)
        rows[:, :inputs] = (given / scales).round()
        _scales_in(rows).copy_(scales)
    return packed


def unpack(packed: Tensor, inputs: int, dtype: torch.dtype) -> Tensor:
    integers = packed[..., :inputs]
    return torch.mul(
        integers, _scales_in(packed), out=packed.new_empty(integers.shape, dtype=dtype)
    )


def check(packed: Tensor, inputs: int) -> None:
    if packed.shape[-1] != pitch_for(inputs):
        raise RuntimeError(f"int8 rows of {packed.shape[-1]} bytes don't hold {inputs} weights")
    if not packed[..., _VERSION_PLACE].eq(VERSION).all():
        raise RuntimeError(
            f"these int8 weights are not of version {VERSION}; a later gemcut may have saved them"
        )
