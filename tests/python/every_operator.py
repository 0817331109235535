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
}
RANDOM = {"randperm", "multinomial"}
SIZED_BY_DATA = {"unique", "unique_consecutive"}

each_operator = pytest.mark.parametrize("operator", CALLS)


def distinct(shape, device, dtype=torch.float32):
    """No ties, so that stock's answer is ours."""
    return (torch.randperm(torch.Size(shape).numel(), device=device) + 1).to(dtype).view(shape)


def edges_for(x):
    return torch.arange(0, 200, 7, dtype=x.dtype, device=x.device)


def places_in(x):
    """No place is named twice, so that gradients are added in no particular order."""
    return torch.arange(x.shape[-1] - 1, -1, -1, device=x.device)


def results_of(operator, x):
    result = CALLS[operator](x)
    return tuple(result) if isinstance(result, tuple) else (result,)


def seeded_results_of(operator, x):
    torch.manual_seed(1)
    return results_of(operator, x)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
