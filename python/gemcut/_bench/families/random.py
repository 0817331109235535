from typing import Any

import torch

from gemcut._bench.families import ArrayCall


def reference(operator: str, *args: Any, **kwargs: Any) -> Any:
    """The generator must be as it was before the call that this checks."""
    return getattr(torch, operator)(*args, **kwargs)


def with_arrays(library: Any, operator: str, n: Any, *args: Any, **kwargs: Any) -> ArrayCall | None:
    """Their permutations come from other draws, and neither samples rows of weights."""
    if operator != "randperm":
        return None
    return ArrayCall(
        run=lambda _array: library.random.permutation(n),
        is_right=lambda order: torch.equal(order.sort().values.cpu(), torch.arange(n)),
    )


def necessary_bytes(operator: str, first: Any, *args: Any, **kwargs: Any) -> int:
    return int(8 * first if operator == "randperm" else first.nbytes)
