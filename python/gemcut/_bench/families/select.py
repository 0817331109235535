from typing import Any

import torch

from gemcut._bench.families import ArrayCall
from gemcut._bench.sweep.cases import Case, Drawer


def reference(operator: str, x: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    if operator == "topk":
        ranks = torch.arange(args[0])
    elif operator == "kthvalue":
        ranks = torch.tensor(args[0] - 1)
    elif operator in ("median", "nanmedian") and "dim" in kwargs:
        ranks = torch.tensor((x.shape[kwargs["dim"]] - 1) // 2)
    else:  # No index, so no tie that stock leaves open.
        return getattr(torch, operator)(x, *args, **kwargs)
    dim = kwargs.get("dim", -1)
    descending = operator == "topk" and kwargs.get("largest", True)
    ordered = torch.sort(x, stable=True, dim=dim, descending=descending)
    picked = [each.index_select(dim, ranks.to(x.device)) for each in ordered]
    return picked if ranks.dim() else [each.squeeze(dim) for each in picked]


def with_arrays(
    library: Any, operator: str, x: torch.Tensor, *args: Any, **kwargs: Any
) -> ArrayCall:
    """A partition's indices, in no order, for top-k and k-th value."""
    expected = reference(operator, x, *args, **kwargs)
    expected = expected if isinstance(expected, torch.Tensor) else expected[0]
    if operator in ("topk", "kthvalue"):
        rank = -args[0] if operator == "topk" and kwargs.get("largest", True) else args[0] - 1
        last = expected[..., -1] if operator == "topk" else expected
        return ArrayCall(
            run=lambda array: library.argpartition(array, rank, axis=-1),
            is_right=lambda indices: torch.equal(x.gather(-1, indices)[..., rank], last),
        )
    fractions = [library.from_dlpack(q) if isinstance(q, torch.Tensor) else q for q in args]
    return ArrayCall(
        run=lambda array: getattr(library, operator)(array, *fractions, axis=kwargs.get("dim")),
        # Its median is a mean, and it rounds ranks in its own way.
        is_right=lambda values: torch.allclose(values.to(x.dtype), expected, atol=1e-3),
    )


def complete(case: Case, drawer: Drawer) -> None:
    drawer.with_dim(case, may_be_whole=case.operator not in ("topk", "kthvalue"))
    if case.operator == "topk":
        case.args = [drawer.up_to(case.length)]
        case.kwargs |= {"largest": drawer.flip(0.7), "sorted": drawer.flip(0.8)}
    elif case.operator == "kthvalue":
        case.args = [drawer.source.randint(1, case.length)]
    elif "quantile" in case.operator:
        fractions = [round(drawer.source.random(), 3) for _ in range(drawer.up_to(12))]
        case.args = [fractions if drawer.flip(0.4) else fractions[0]]
        # Stock takes no others, and before 2.14 no longer rows.
        case.dtype = "float64" if case.dtype == "float64" else "float32"
        while case.length > 1 << 24:
            case.shape[case.shape.index(max(case.shape))] //= 2
