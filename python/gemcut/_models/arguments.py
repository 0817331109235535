"""Sorts a layer's arguments by type and shape, since models name and order them differently."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemcut._arrays import native
from gemcut._models.declined import Declined

_CONSTANTS = frozenset([type(None), bool, int, float, str])
_FLOATS = frozenset([torch.float16, torch.bfloat16, torch.float32])


class Arguments(NamedTuple):
    stream: Tensor
    tables: tuple[Tensor, Tensor] | None  # Rotary cosines and sines.
    mask: Tensor | None
    cache: Any
    # Everything that distinguishes this kind of call. It begins with the arguments' names.
    form: tuple[Hashable, ...]


def sort_out(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    stream = tables = mask = cache = None
    form: list[Any] = [tuple(kwargs)]
    for value in (*args, *kwargs.values()):
        kind = type(value)
        if kind in _CONSTANTS:
            form.append(value)
        elif kind is Tensor:
            rank = value.dim()
            if rank == 3 and stream is None:
                stream = value
            elif rank == 4 and mask is None:
                mask = value
            else:
                rank = 0
            form.append((rank, value.dtype))
        elif kind is tuple and tables is None and _are_tables(value):
            tables = value
            form.append((value[0].shape[2], value[0].dtype, value[1].dtype))
        elif cache is None and hasattr(value, "layers") and hasattr(value, "update"):
            cache = value
            form.append(kind)
        else:
            raise Declined("arguments", f"it is given a {kind.__name__}")
    if stream is None or stream.is_nested or stream.layout != torch.strided:
        raise Declined("arguments", "it is given no dense [batch, tokens, width]")
    if not (stream.is_cpu or stream.is_cuda):
        raise Declined("device", f"it is on {stream.device.type}")
    if stream.is_cuda and not native._can_run_on_gpu(stream.get_device()):
        raise Declined("device", "gemcut has no kernels for its GPU")
    if stream.dtype not in _FLOATS:
        raise Declined("dtype", f"it is in {stream.dtype}")
    return Arguments(stream, tables, mask, cache, (*form, stream.device))


def _are_tables(pair: tuple[Any, ...]) -> bool:
    return (
        len(pair) == 2
        and type(pair[0]) is type(pair[1]) is Tensor
        and pair[0].dim() == 3
        and pair[0].shape == pair[1].shape
    )
