from typing import Any

import torch

from gemcut._bench.calls import tensors_in
from gemcut._bench.families import ArrayCall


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
