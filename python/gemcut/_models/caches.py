"""Appends to transformers' DynamicCache without copying it for every token.

A cache layer's keys and values stay plain tensors, but are views with spare room after them. That
room is used only by the layer that it was made for, and only while it still holds our last views.
After a crop, a reordering or a copy it gets new room, so no tensor that anyone holds ever changes.
"""

import functools
import sys
import weakref
from typing import Any

import torch
from torch import Tensor

from gemcut._models import guards, switch
from gemcut._models.declined import Declined

# Keys and values that end with room for the new tokens, and the number of earlier ones.
Room = tuple[Tensor, Tensor, int]

_MODULE = "transformers.cache_utils"
# For each sequence, and for the whole batch.
_LEAST_SPARE, _LEAST_SPARE_IN_ALL = 32, 128
# Memory grows by a sixteenth at most, and a token's keys are copied about 16 times in all.
_GROWTH = 16

_spare: "weakref.WeakKeyDictionary[Any, tuple[weakref.ref[Tensor], weakref.ref[Tensor], int]]" = (
    weakref.WeakKeyDictionary()
)


_NO_SPARE: Any = None, None, 0


def known_classes(cache: Any) -> tuple[type, type, type]:
    """The cache's, and those of its two kinds of layer."""
    names = "DynamicCache", "DynamicLayer", "DynamicSlidingWindowLayer"
    classes: Any = tuple(getattr(sys.modules.get(_MODULE), name, None) for name in names)
    if None not in classes:
        if type(cache) is not classes[0]:
            raise Declined("cache", f"its cache is a {type(cache).__name__}")
        if not all(guards.is_from_transformers(each.update) for each in classes):
            raise Declined("cache", "the program has changed the cache's update")
        if _append_as_we_do(*classes):
            return classes  # type: ignore[no-any-return]
    switch.warn_of_version()
    raise Declined("version", "this version of transformers has another cache")


def layer_of(cache: Any, index: int, classes: tuple[type, ...]) -> Any:
    if cache.offloading or "update" in vars(cache):
        raise Declined("cache", "its cache is offloaded or changed")
    while cache.layer_class_to_replicate is not None and len(cache.layers) <= index:
        cache.layers.append(cache.layer_class_to_replicate())
    layer = cache.layers[index] if index < len(cache.layers) else None
    if type(layer) not in classes or "update" in vars(layer) or vars(layer).get("record_past"):
        raise Declined("cache", f"its cache's {type(layer).__name__} is of another kind")
    return layer


def least_spare(batch: int) -> int:
    return max(_LEAST_SPARE, _LEAST_SPARE_IN_ALL // max(batch, 1))


def make_room(layer: Any, like: Tensor, groups: int, size: int) -> tuple[Room, int]:
    """For the tokens of [batch, tokens, width]. Also returns the room that is left after them."""
    batch, tokens, _ = like.shape
    keys: Any = layer.keys
    values: Any = layer.values
    last_keys, last_values, spare = _spare.pop(layer, _NO_SPARE)
    is_ours = spare > 0 and keys is not None and last_keys() is keys and last_values() is values
    if is_ours and spare >= tokens > 0:
        batch, groups, length, size = keys.shape
        shape, strides = (batch, groups, length + tokens, size), keys.stride()
        room = keys.as_strided(shape, strides), values.as_strided(shape, strides), length
        return room, spare - tokens
    length = keys.shape[-2] if layer.is_initialized and keys.numel() else 0
    end = length + tokens
    spare = max(least_spare(batch), end // _GROWTH)
    # Saving a view saves all its memory, so none of that is left unwritten.
    added = like.new_zeros(batch, groups, tokens + spare, size)
    if not length:
        return (added[:, :, :end], torch.zeros_like(added)[:, :, :end], 0), spare
    for held in keys, values:
        form = type(held), held.dtype, held.device, held.shape, held.requires_grad
        if form != (Tensor, like.dtype, like.device, (batch, groups, length, size), False):
            raise Declined("cache", "its cache holds tensors of another form")
    keys, values = (torch.cat([held, added], 2).narrow(2, 0, end) for held in (keys, values))
    # The old tensors are dropped now, or a chain of layers would hold the whole cache twice.
    layer.keys, layer.values = keys.narrow(2, 0, length), values.narrow(2, 0, length)
    return (keys, values, length), spare


def keep(layer: Any, room: Room, spare: int) -> None:
    """Leaves the layer as its own `update` would."""
    keys, values, length = room
    if not layer.is_initialized:
        layer.lazy_initialization(keys, values)
    if layer.is_sliding:
        layer.cumulative_length += keys.shape[2] - length
        if keys.shape[2] >= layer.sliding_window:
            keys, values = (each[:, :, -layer.sliding_window + 1 :] for each in (keys, values))
    layer.keys, layer.values = keys, values
    _spare[layer] = weakref.ref(keys), weakref.ref(values), spare


@functools.cache
def _append_as_we_do(cache_class: Any, *classes: Any) -> bool:
    def described(*things: object) -> str:
        return repr([each.tolist() if isinstance(each, Tensor) else each for each in things])

    try:
        ours, stocks = cache_class(), cache_class()
        for cache in ours, stocks:
            cache.layers += [classes[0](), classes[1](sliding_window=4)]
        for tokens, index in ((2, 0), (1, 0), (2, 1), (3, 1), (1, 1), (1, 2)):
            new = torch.arange(tokens * 2.0).view(1, 1, tokens, 2) + tokens
            layer = layer_of(ours, index, classes)
            (keys, values, length), spare = make_room(layer, new[0], 1, 2)
            keys[:, :, length:], values[:, :, length:] = new, -new
            keep(layer, (keys, values, length), spare)
            expected = *stocks.update(new, -new, index), *vars(stocks.layers[index]).values()
            if described(keys, values, *vars(layer).values()) != described(*expected):
                return False
    except Exception:
        return False
    return True
