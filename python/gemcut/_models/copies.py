"""Copies a layer's modules with other tensors, so that running its code changes nothing."""

import collections
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn


def copy_of(
    module: nn.Module, convert: Callable[[Tensor], Any], adjust: Callable[[Any], None]
) -> nn.Module:
    """The copies have no forward hooks. `adjust` gets each, once it has its children."""

    def mapped(function: Callable[[Any], Any], members: dict[str, Any]) -> dict[str, Any]:
        return {name: None if each is None else function(each) for name, each in members.items()}

    copy = object.__new__(type(module))
    vars(copy).update(
        vars(module),
        _parameters=mapped(convert, module._parameters),
        _buffers=mapped(convert, module._buffers),
        _modules=mapped(lambda child: copy_of(child, convert, adjust), module._modules),
        _forward_hooks=collections.OrderedDict(),
    )
    adjust(copy)
    return copy
