import functools
from typing import Any

import torch

from gemcut._bench.sweep.cases import Case, Drawer


def _draw(operator: str, x: torch.Tensor, *args: Any) -> Any:
    return getattr(torch.empty_like(x), operator)(*args)


_OPERATORS = ("uniform_", "normal_", "exponential_", "random_", "bernoulli_")
FUNCTIONS = {operator: functools.partial(_draw, operator) for operator in _OPERATORS}


def complete(case: Case, drawer: Drawer) -> None:
    if case.operator == "random_":
        case.args = [0, drawer.up_to(200)]
    elif case.operator == "bernoulli_":
        case.args = [drawer.source.choice([0.1, 0.5, 0.9])]
