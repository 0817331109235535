"""A call of each operator, for tests of what they all must do."""

import pytest
import torch

# Each takes a matrix of weights, and has one answer for a seed if that holds no ties.
CALLS = {
    "sort": lambda x: x.sort(),
    "argsort": lambda x: x.argsort(0, descending=True),
    "msort": lambda x: x.msort(),
    "topk": lambda x: x.topk(3),
    "kthvalue": lambda x: x.kthvalue(2),
    "median": lambda x: x.median(-1),
    "nanmedian": lambda x: x.nanmedian(),
    "quantile": lambda x: x.quantile(0.3, -1),
    "nanquantile": lambda x: x.nanquantile(0.6, 0, interpolation="nearest"),
    "max": lambda x: x.max(-1),
    "min": lambda x: x.min(),
    "argmax": lambda x: x.argmax(0),
    "argmin": lambda x: x.argmin(),
    "amax": lambda x: x.amax(-1),
    "amin": lambda x: x.amin(0),
    "aminmax": lambda x: x.detach().aminmax(dim=-1),  # It has no derivative in PyTorch 2.10.
    "cummax": lambda x: x.cummax(-1),
    "cummin": lambda x: x.cummin(0),
    "triu": lambda x: x.triu(1),
    "tril": lambda x: x.mT.tril(),
    "triu_": lambda x: x.clone().triu_(-1),
    "tril_": lambda x: x.clone().tril_(2),
    "randperm": lambda x: torch.randperm(x.numel(), device=x.device),
    "multinomial": lambda x: x.multinomial(3),
    "unique": lambda x: x.detach().unique(return_inverse=True, return_counts=True),
    "unique_consecutive": lambda x: x.detach().unique_consecutive(return_inverse=True),
    "mode": lambda x: x.mode(),
    "searchsorted": lambda x: torch.searchsorted(edges_for(x), x.detach().contiguous()),
    "bucketize": lambda x: torch.bucketize(x.detach().contiguous(), edges_for(x), right=True),
    "index": lambda x: x[:, places_in(x)],
    "index_select": lambda x: x.index_select(-1, places_in(x)),
    "embedding": lambda x: torch.nn.functional.embedding(places_in(x), x.mT),
    "gather": lambda x: x.gather(-1, places_in(x).repeat(len(x), 1)),
    "take": lambda x: x.take(places_in(x)),
    "take_along_dim": lambda x: x.take_along_dim(places_in(x).repeat(1, 1), -1),
    "repeat_interleave": lambda x: x.repeat_interleave(
        torch.full_like(places_in(x), 2), -1, output_size=2 * x.shape[-1]
    ),
    "index_put": lambda x: x.mT.index_put((places_in(x),), 2 * x.mT, accumulate=True),
    "scatter": lambda x: x.scatter(-1, places_in(x).repeat(len(x), 1), 2 * x),
    "scatter_add": lambda x: x.scatter_add(-1, places_in(x).repeat(len(x), 1), 2 * x),
    "scatter_reduce": lambda x: x.scatter_reduce(-1, places_in(x).repeat(len(x), 1), 2 * x, "sum"),
    "index_add": lambda x: x.index_add(-1, places_in(x), 2 * x),
    "index_copy": lambda x: x.index_copy(-1, places_in(x), 2 * x),
    "index_fill": lambda x: x.index_fill(-1, torch.arange(0, 2, device=x.device), 7),
    "index_reduce": lambda x: x.detach().index_reduce(-1, places_in(x), x.detach(), "prod"),
    "embedding_dense_backward": lambda x: torch.ops.aten.embedding_dense_backward(
        x.mT,
        places_in(x),
        x.shape[-1],
        -1,
        x.is_cuda,  # Otherwise a GPU leaves so few to stock.
    ),
    "segment_reduce": lambda x: torch.segment_reduce(
        x.detach(), "max", offsets=torch.arange(0, len(x) + 1, 2, device=x.device)
    ),
    "one_hot": lambda x: torch.nn.functional.one_hot(odd_in(x).long(), 2),
    "index_by_mask": lambda x: x[odd_in(x)],
    "index_put_by_mask": lambda x: x.index_put((odd_in(x),), torch.ones((), dtype=x.dtype)),
    "nonzero": lambda x: odd_in(x).nonzero(),
    "masked_select": lambda x: x.masked_select(odd_in(x)),
    "masked_fill": lambda x: x.masked_fill(odd_in(x), 7),
    "masked_scatter": lambda x: x.masked_scatter(odd_in(x), 2 * x),
    "where": lambda x: torch.where(odd_in(x), x, 2 * x),
    "any": lambda x: odd_in(x).any(0),
    "all": lambda x: odd_in(x).all(),
    "isin": lambda x: torch.isin(x.detach(), edges_for(x)),
}
RANDOM = {"randperm", "multinomial"}
# On a GPU. Strict and deterministic calls are left to stock.
SCATTERS_IN_ANY_ORDER = {
    *("scatter", "scatter_add", "scatter_reduce"),
    *("index_add", "index_copy", "index_reduce"),
}
SIZED_BY_DATA = {"unique", "unique_consecutive", "index_by_mask", "nonzero", "masked_select"}

each_operator = pytest.mark.parametrize("operator", CALLS)


def distinct(shape, device, dtype=torch.float32):
    """No ties, so that stock's answer is ours."""
    return (torch.randperm(torch.Size(shape).numel(), device=device) + 1).to(dtype).view(shape)


def edges_for(x):
    return torch.arange(0, 200, 7, dtype=x.dtype, device=x.device)


def places_in(x):
    """No place is named twice, so that gradients are added in no particular order."""
    return torch.arange(x.shape[-1] - 1, -1, -1, device=x.device)


def odd_in(x):
    return x.detach() % 2 == 1


def results_of(operator, x):
    result = CALLS[operator](x)
    return tuple(result) if isinstance(result, tuple) else (result,)


def seeded_results_of(operator, x):
    torch.manual_seed(1)
    return results_of(operator, x)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
