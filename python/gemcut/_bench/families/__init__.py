"""What the benchmark knows of each family: its random calls, its right answers, and its peers.

A family's module has `complete(case, drawer)`, which draws the arguments of a sweep's case. Where
those are tensors, `arguments(case, x)` makes them. `FUNCTIONS` has the operators that are not
spelled `torch.<operator>`.

The first families have more functions, which get an operator's name and a call's arguments:

- `reference(operator, *args, **kwargs)`: the right result, where stock leaves ties open.
- `with_arrays(library, operator, *args, **kwargs)`: an `ArrayCall` for NumPy or CuPy, or None.
- `necessary_bytes(operator, *args, **kwargs)`, where that is not the size of the input and results.
"""

import dataclasses
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from gemcut import _operators


@dataclasses.dataclass
class ArrayCall:
    """Another library's fastest spelling of a call."""

    run: Callable[[Any], Any]  # Takes the call's first argument, as that library's array.
    is_right: Callable[[torch.Tensor], bool]


def of(operator: str) -> ModuleType:
    family = next(each.family for each in _operators.OPERATORS if each.name == operator)
    return importlib.import_module(f"{__name__}.{family}")
