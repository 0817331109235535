import math
from typing import Any

import torch

from gemcut._bench.families.index import draw_indices
from gemcut._bench.sweep.cases import MAX_ELEMENTS, Case, Drawer

FUNCTIONS = {
    "embedding_dense_backward": torch.ops.aten.embedding_dense_backward.default,
    "one_hot": torch.nn.functional.one_hot,
    "segment_reduce": lambda x, name, lengths: torch.segment_reduce(x, name, lengths=lengths),
}
_REDUCTIONS = {
    "scatter_reduce": ["sum", "mean", "amax", "amin"],
    "index_reduce": ["mean", "amax", "amin"],
    "segment_reduce": ["sum", "mean", "max"],
}


def complete(case: Case, drawer: Drawer) -> None:
    """Its arguments are the number of places along the dim, the indices' pattern, and a reduction.

    The case's own tensor holds the updates.
    """
    pick = drawer.source.choice
    room = max(1, MAX_ELEMENTS[drawer.device] // case.rows)
    if case.operator == "embedding_dense_backward":
        case.shape, case.dim = [case.shape[0], math.prod(case.shape[1:])], 0
        room = max(1, MAX_ELEMENTS[drawer.device] // case.rows)
    elif case.operator == "one_hot":
        case.shape, case.dim = [case.length], 0
        room = max(1, MAX_ELEMENTS[drawer.device] // case.length)
    case.args = [
        drawer.up_to(min(room, 16 * case.length)),
        pick(["random", "random", "sorted", "skewed", "expanded"]),
    ]
    if case.operator in _REDUCTIONS:
        case.args.append(pick(_REDUCTIONS[case.operator]))
        if case.args[-1] == "mean" and case.dtype.endswith("float16"):
            case.dtype = "float32"
    if case.operator == "segment_reduce":
        case.shape, case.dim = [case.length, case.rows], 0
        case.dtype = pick(["float32", "float32", "float64"])
    elif case.operator.endswith("_reduce"):
        case.kwargs["include_self"] = drawer.flip()
    elif case.operator == "index_put":
        case.kwargs["accumulate"] = drawer.flip()


def arguments(case: Case, source: torch.Tensor) -> tuple[Any, ...]:
    places, pattern, *reduction = case.args
    dim = case.dim or 0
    index = draw_indices(pattern, "int64", places, [case.length], source.device)
    if case.operator == "one_hot":
        return index, places
    if case.operator == "embedding_dense_backward":
        return source, index, places, -1, False
    if case.operator == "segment_reduce":
        return source, *reduction, index.bincount(minlength=places)
    x = source.new_ones([places if i == dim else n for i, n in enumerate(source.shape)])
    if case.operator == "index_put":
        return x.movedim(dim, 0), (index,), source.movedim(dim, 0)
    if case.operator.startswith("scatter"):
        own = [1 if i != dim and pattern == "expanded" else n for i, n in enumerate(source.shape)]
        index = draw_indices(pattern, "int64", places, own, x.device).expand_as(source)
    return x, dim, index, 3 if case.operator == "index_fill" else source, *reduction
