from typing import Any

import torch

from gemcut._bench.families import ArrayCall
from gemcut._bench.sweep.cases import Case, Drawer


def reference(
    operator: str, x: torch.Tensor, dim: int = -1, descending: bool = False, stable: bool = False
) -> Any:
    if operator == "msort":
        return torch.msort(x)
    return getattr(torch, operator)(x, stable=True, dim=dim, descending=descending)


def with_arrays(
    library: Any, operator: str, x: torch.Tensor, dim: int = -1, **_: bool
) -> ArrayCall:
    """Indices alone, unstable, and ascending: a reversed view of them is free."""
    return ArrayCall(
        run=lambda array: array.argsort(axis=dim),
        is_right=lambda indices: torch.equal(x.gather(dim, indices), x.sort(dim).values),
    )


def complete(case: Case, drawer: Drawer) -> None:
    if case.operator == "msort":
        case.dim = 0
    else:
        case.kwargs = {"dim": case.dim, "descending": drawer.flip(), "stable": drawer.flip()}
