"""Rows that an expanded input repeats are solved once, and their results copied."""

import pytest
import torch

import gemcut
from support import assert_gives_like_stock, assert_same_bits, counting

EXACT = {
    "max": lambda x, dim: x.max(dim).indices,
    "amin": lambda x, dim: x.amin(dim),
    "aminmax": lambda x, dim: torch.stack(x.aminmax(dim=dim)),
    "argmax": lambda x, dim: x.argmax(dim, keepdim=True),
    "topk": lambda x, dim: torch.stack([each.double() for each in x.topk(3, dim)]),
    "kthvalue": lambda x, dim: x.kthvalue(2, dim).indices,
    "quantile": lambda x, dim: x.quantile(x.new_tensor([0.2, 0.7]), dim, interpolation="lower"),
}


def expanded_inputs(device):
    """With one or two expanded dimensions, before and after those that are not."""
    length = 211 if device == "cpu" else 70_001
    for sizes in (1, 5, length, 1), (3, 1, 5, length), (5, length, 1, 3):
        x = torch.randperm(torch.Size(sizes).numel(), device=device).float().view(sizes)
        yield x.expand([4 if size == 1 else size for size in sizes]), sizes.index(5)


@pytest.mark.parametrize("operator", EXACT)
def test_results_are_stocks(device, operator):
    for x, dim in expanded_inputs(device):
        expected = EXACT[operator](x, dim)
        with gemcut.enabled(), counting() as counted:
            assert_same_bits(EXACT[operator](x, dim), expected)
        assert counted == {(operator, "calls"): 1}


def test_a_count_includes_every_repeat(device):
    for x, dim in expanded_inputs(device):
        for dims in (dim,), (0, 1), (2, 3), (0, 1, 2, 3):
            assert_gives_like_stock("count_nonzero", lambda x=x, dims=dims: x.count_nonzero(dims))


def test_a_variance_and_its_mean_reach_every_repeat(device):
    for x, dim in expanded_inputs(device):
        with gemcut.enabled(invariant=True), counting() as counted:
            actual = torch.var_mean(x, dim)
        assert counted == {("var_mean", "calls"): 1}
        torch.testing.assert_close(
            [each.double() for each in actual], torch.var_mean(x.double(), dim), rtol=1e-6, atol=0
        )
