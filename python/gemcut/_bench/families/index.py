import math
from typing import Any

import torch

from gemcut._bench.sweep.cases import MAX_ELEMENTS, Case, Drawer

FUNCTIONS = {"index": torch.Tensor.__getitem__}


def draw_indices(
    pattern: str, dtype: str, bound: int, shape: list[int], device: torch.device
) -> torch.Tensor:
    fractions = torch.rand(shape, device=device, dtype=torch.float64)
    if pattern == "sorted":
        fractions = fractions.sort().values
    return (fractions ** (8 if pattern == "skewed" else 1) * bound).to(getattr(torch, dtype))


def complete(case: Case, drawer: Drawer) -> None:
    """Its arguments are the number of indices along the dim, their dtype, and their pattern."""
    if case.operator == "embedding":
        case.shape, case.dim = [case.shape[0], math.prod(case.shape[1:])], 0
    count = drawer.up_to(max(1, 2 * MAX_ELEMENTS[drawer.device] // case.rows))
    is_narrow = not case.operator.startswith("take") and drawer.flip(0.25)
    pattern = drawer.source.choice(["random", "random", "sorted", "skewed", "second"])
    case.args = [
        max(count, drawer.up_to(2 * case.length)),
        "int32" if is_narrow else "int64",
        pattern,
    ]


def reference(operator: str, *args: Any) -> Any:
    """On the CPU, stock's `gather` misreads int32 indices that are expanded."""
    if operator == "gather":
        return torch.gather(args[0], args[1], args[2].long())
    return (FUNCTIONS.get(operator) or getattr(torch, operator))(*args)


def arguments(case: Case, x: torch.Tensor) -> tuple[Any, ...]:
    """The pattern "second" is a second index tensor, or indices that are expanded along rows."""
    count, dtype, pattern = case.args
    dim = case.dim or 0

    def indices(bound: int, *shape: int) -> torch.Tensor:
        return draw_indices(pattern, dtype, bound, list(shape), x.device)

    if case.operator == "index":
        dims = {dim, x.dim() - 1} if pattern == "second" else {dim}
        return x, tuple(
            indices(n, count) if i in dims else slice(None) for i, n in enumerate(x.shape)
        )
    if case.operator in ("gather", "take_along_dim"):
        shape = [count if i == dim else n for i, n in enumerate(x.shape)]
        own = [1 if i > dim and pattern == "second" else n for i, n in enumerate(shape)]
        index = indices(case.length, *own).expand(shape)
        return (x, dim, index) if case.operator == "gather" else (x, index, dim)
    if case.operator == "repeat_interleave":
        return x, indices(2 * count // case.length + 2, case.length), dim
    if case.operator == "take":
        return x, indices(x.numel(), count * case.rows)
    index = indices(case.length, count)
    return (x, index) if case.operator == "embedding" else (x, dim, index)
