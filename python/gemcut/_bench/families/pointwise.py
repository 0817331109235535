from typing import Any

import torch

from gemcut._bench.sweep.cases import Case, Drawer

_UNARY = ("neg", "abs", "sqrt", "floor", "ceil", "round", "trunc", "bitwise_not", "logical_not")


def complete(case: Case, drawer: Drawer) -> None:
    """Its argument says what the other operand is."""
    if case.operator not in (*_UNARY, "pow", "clamp"):
        takes_number = not case.operator.startswith(("logical", "minimum", "maximum"))
        others = ["alike", "broadcast", "broadcast", "transposed", *["number"] * takes_number]
        case.args = [drawer.source.choice(others)]


def arguments(case: Case, x: torch.Tensor) -> tuple[Any, ...]:
    if not case.args:
        return x, *{"pow": (2,), "clamp": (0, 5)}.get(case.operator, ())
    if case.args == ["number"]:
        return x, 7
    other = torch.randint(1, 100, x.shape, device=x.device).to(x.dtype)
    if case.args == ["broadcast"]:
        return x, other.narrow(case.dim or 0, 0, 1).contiguous()
    if case.args == ["transposed"]:
        return x, other.transpose(0, -1).contiguous().transpose(0, -1)
    return x, other
