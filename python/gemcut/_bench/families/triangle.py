from typing import Any

import torch

from gemcut._bench.families import ArrayCall
from gemcut._bench.sweep.cases import Case, Drawer


def reference(operator: str, x: torch.Tensor, diagonal: int = 0) -> Any:
    return getattr(torch, operator.rstrip("_"))(x, diagonal)


def with_arrays(
    library: Any, operator: str, x: torch.Tensor, diagonal: int = 0
) -> ArrayCall | None:
    """Neither library works in place."""
    if operator.endswith("_"):
        return None
    return ArrayCall(
        run=lambda array: getattr(library, operator)(array, diagonal),
        is_right=lambda answer: torch.equal(answer, reference(operator, x, diagonal)),
    )


def necessary_bytes(operator: str, x: torch.Tensor, diagonal: int = 0) -> int:
    """What is kept is read and everything is written; in place, only the zeros are written."""
    mask = reference(operator, x.new_ones(x.shape[-2:], dtype=torch.bool), diagonal)
    size: int = x.nbytes
    kept: int = size // mask.numel() * int(mask.count_nonzero())
    return size - kept if operator.endswith("_") else size + kept


def complete(case: Case, drawer: Drawer) -> None:
    case.dim = len(case.shape) - 1
    case.args = [drawer.source.choice([0, 1, drawer.source.randint(-case.shape[-2], case.length)])]
    if case.operator.endswith("_") and case.layout == "expanded":
        case.layout = "contiguous"
