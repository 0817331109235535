import math
from typing import Any

import torch

from gemcut._bench.calls import tensors_in
from gemcut._bench.families import ArrayCall
from gemcut._bench.sweep.cases import MAX_ELEMENTS, Case, Drawer

# Stock's time for unique slices grows with their number far more than with their length.
_MAX_SLOW_ROWS = {"cpu": 50_000, "cuda": 1 << 22}
# On a GPU, one of its threads compares whole slices, which takes minutes if they are very long.
_MAX_SLICE_LENGTH = {"cpu": math.inf, "cuda": 1 << 14}


def reference(operator: str, x: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    if operator != "mode":
        return getattr(torch, operator)(x, *args, **kwargs)
    # Stock leaves the index open, and on a GPU the value too.
    dim = kwargs["dim"]
    ordered = x.movedim(dim, -1).contiguous().sort().values
    counts = torch.searchsorted(ordered, ordered, right=True) - torch.searchsorted(ordered, ordered)
    values = ordered.gather(-1, counts.argmax(-1, keepdim=True)).squeeze(-1)
    return values, (x == values.unsqueeze(dim)).byte().argmax(dim)


def with_arrays(
    library: Any, operator: str, x: torch.Tensor, *args: Any, **kwargs: Any
) -> ArrayCall | None:
    if operator == "mode":
        return None
    expected = tensors_in(reference(operator, x, *args, **kwargs))[0]
    others = [library.from_dlpack(each) for each in args]
    options = {"axis" if name == "dim" else name: value for name, value in kwargs.items()}

    def run(array: Any) -> Any:
        result = getattr(library, operator)(array, *others, **options)
        return result[0] if isinstance(result, tuple) else result

    return ArrayCall(run=run, is_right=lambda answer: torch.equal(answer, expected))


def complete(case: Case, drawer: Drawer) -> None:
    if case.operator == "mode":
        case.kwargs["dim"] = case.dim
    elif case.operator.startswith("unique"):
        case.kwargs = {"return_inverse": drawer.flip(), "return_counts": drawer.flip()}
        device = drawer.device
        is_quick = case.length <= _MAX_SLOW_ROWS[device] and case.rows <= _MAX_SLICE_LENGTH[device]
        if drawer.flip(0.3) and is_quick:
            case.kwargs["dim"] = case.dim
        else:
            case.dim = None
    else:
        is_batched = case.operator == "searchsorted" and len(case.shape) > 1 and drawer.flip()
        case.dim = len(case.shape) - 1 if is_batched else None
        case.args = [drawer.up_to(max(1, MAX_ELEMENTS[drawer.device] // case.rows))]
        case.kwargs = {"right": drawer.flip(), "out_int32": drawer.flip(0.2)}
