"""A case's `x` is the weights, the keys or the signal, and its argument sizes the other operand."""

from typing import Any

import torch
from torch.nn import functional

from gemcut._bench.sweep.cases import Case, Drawer

_ATTENTION = "scaled_dot_product_attention"
_BATCHED = ("bmm", "baddbmm", "_grouped_mm", "conv1d", _ATTENTION)
FUNCTIONS = {name: getattr(functional, name) for name in ("linear", "conv1d", _ATTENTION)}


def complete(case: Case, drawer: Drawer) -> None:
    if drawer.device == "cuda" and case.operator in ("_grouped_mm", "_int_mm"):
        case.operator, case.dtype = "mm", "bfloat16"  # We have those two only on the CPU.
    rank = 3 if case.operator in _BATCHED else 2
    case.shape = [1, 1, *case.shape][-rank:]
    case.dim, case.data = rank - 1, "normal"
    # Stock's worst kernels do a billion multiplications a second.
    case.args = [drawer.up_to(max(min(300, (1 << 26) // (case.rows * case.length)), 1))]
    if case.operator == _ATTENTION:
        case.shape = [
            min(case.shape[0], 32),
            min(max(case.shape[1:]), 4096),
            drawer.source.choice([32, 64, 128]),
        ]
        case.args = [drawer.up_to(64)]
        if drawer.device == "cuda" and case.layout == "padded":
            case.layout = "contiguous"  # Stock has no kernel for keys that are not aligned.
    elif case.operator == "conv1d":
        case.args = [min(case.args[0], case.length, 31)]
        case.kwargs["groups"] = case.shape[1]
    elif case.operator == "cdist":
        case.kwargs["p"] = 1
    elif case.operator in ("_grouped_mm", "_int_mm"):  # Stock refuses most other layouts.
        case.shape[-2:] = [-(-size // 8) * 8 for size in case.shape[-2:]]
        case.shape[0] = min(case.shape[0], 64) if rank == 3 else case.shape[0]
        case.layout, case.args = "contiguous", [max(case.args[0], 17)]


def arguments(case: Case, x: torch.Tensor) -> tuple[Any, ...]:
    def drawn(*shape: int) -> torch.Tensor:
        return (torch.randn(shape, device=x.device) * (1 if x.is_floating_point() else 30)).to(
            x.dtype
        )

    (count,), name = case.args, case.operator
    if name in ("linear", "cdist"):
        return drawn(count, x.shape[-1]), x
    if name == "mv":
        return x, drawn(x.shape[-1])
    if name == "conv1d":
        return x, drawn(x.shape[1], 1, count)
    if name == _ATTENTION:
        return drawn(1, len(x), count, x.shape[-1]), x[None], x[None]
    if name == "_grouped_mm":
        ends = torch.arange(1, len(x) + 1, device=x.device) * count // len(x)
        return drawn(count, x.shape[1]), x, ends.int()
    factors = drawn(*x.shape[:-2], count, x.shape[-2]), x
    return (drawn(x.shape[-1]), *factors) if "add" in name else factors
