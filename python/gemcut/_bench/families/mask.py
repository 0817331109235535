from typing import Any

import torch

from gemcut._bench.sweep.cases import Case, Drawer


def _assign(x: torch.Tensor, subscript: tuple[Any, ...], values: torch.Tensor) -> torch.Tensor:
    x = x.clone()
    x[subscript] = values
    return x


FUNCTIONS = {"index_by_mask": torch.Tensor.__getitem__, "index_put_by_mask": _assign}


def complete(case: Case, drawer: Drawer) -> None:
    """Its arguments are the share of trues, and whether the mask has only the one dim.

    For `isin` they are the number of members.
    """
    if case.operator == "isin":
        case.args = [drawer.up_to(case.rows * case.length)]
        return
    case.args = [drawer.source.choice([0.001, 0.05, 0.5, 0.5, 0.95]), drawer.flip()]
    if case.operator in ("any", "all"):
        drawer.with_dim(case, may_be_whole=True)


def arguments(case: Case, x: torch.Tensor) -> tuple[Any, ...]:
    if case.operator == "isin":
        return x, x.flatten()[torch.randint(x.numel(), case.args, device=x.device)]
    share, has_one_dim = case.args
    dim = case.dim or 0
    shape = [n if i == dim or not has_one_dim else 1 for i, n in enumerate(x.shape)]
    mask = torch.rand(shape, device=x.device) < share
    if case.operator in ("nonzero", "any", "all"):
        # Half of the cases are boolean, since most are in programs.
        truths = torch.empty_like(x, dtype=x.dtype if has_one_dim else torch.bool)
        return (truths.copy_(torch.rand(x.shape, device=x.device) < share),)
    if case.operator == "where":
        return mask, x, x.flip(0)
    if case.operator.startswith("masked"):
        more = {"masked_fill": (3,), "masked_scatter": (x.flip(0),)}.get(case.operator, ())
        return x, mask, *more
    subscript = (*[slice(None)] * dim, mask.flatten()) if has_one_dim else (mask,)
    return (x, subscript) if case.operator == "index_by_mask" else (x, subscript, x[subscript] + 1)
