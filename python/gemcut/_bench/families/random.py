from typing import Any

import torch

from gemcut._bench.families import ArrayCall
from gemcut._bench.sweep.cases import Case, Drawer

# Later versions make their noise in another way, so `multinomial` below float64 stays with them.
TAKES_GPU_DRAWS = torch.__version__ < "2.16.0.dev0"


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


def complete(case: Case, drawer: Drawer) -> None:
    case.dim = len(case.shape) - 1
    if case.operator == "randperm":
        case.dtype = "int64" if drawer.flip(0.8) else "int32"
        case.data, case.layout = "uniform", "contiguous"
        return
    if drawer.device != "cpu" and not TAKES_GPU_DRAWS:
        case.dtype = "float64"
    case.shape[-1] = min(case.length, 1 << 24)
    samples = 1 if drawer.flip() else drawer.up_to(case.length)
    case.args = [samples, drawer.device == "cpu" and drawer.flip(0.3)]
    # With zeros or tiny weights in float16, stock is wrong on the CPU.
    case.data = "weights" if case.dtype == "float16" or drawer.flip() else "probabilities"
