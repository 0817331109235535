from typing import Any

import torch

from gemcut._bench.families import ArrayCall
from gemcut._bench.sweep.cases import Case, Drawer


def reference(operator: str, x: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    return getattr(torch, operator)(x, *args, **kwargs)


def with_arrays(
    library: Any, operator: str, x: torch.Tensor, dim: int | None = None
) -> ArrayCall | None:
    """Indices alone where the call has them. Neither library has the other operators."""
    if operator not in ("max", "min", "argmax", "argmin"):
        return None
    has_indices = operator.startswith("arg") or dim is not None
    method = f"arg{operator[-3:]}" if has_indices else operator
    expected = getattr(x, method)(dim) if has_indices else getattr(x, method)()
    return ArrayCall(
        run=lambda array: getattr(array, method)(axis=dim),
        is_right=lambda answer: torch.equal(answer, expected),
    )


def complete(case: Case, drawer: Drawer) -> None:
    drawer.with_dim(case, may_be_whole=not case.operator.startswith("cum"))
