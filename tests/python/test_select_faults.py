"""Faults that users have reported against other selection kernels."""

import math

import numpy as np
import pytest
import torch

from support import FLOATS, INTEGERS, assert_picks, ours, stable_order


@pytest.mark.parametrize("k", [1, 40, 2500])
def test_topk_of_values_that_differ_only_in_their_last_bits(device, k):
    x = (
        torch.stack([torch.randperm(140_003) + 0x41200000 for _ in range(2)])
        .int()
        .view(torch.float32)
        .to(device)
    )
    with ours("topk"):
        result = x.topk(k)
    assert_picks(x, 1, stable_order(x, 1, descending=True)[:, :k], *result)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_the_integer_minimum_is_not_lost_to_negation(device, dtype):
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    x = torch.tensor([high, low + 1, 3, low], dtype=dtype, device=device)
    with ours("topk", "kthvalue"):
        assert x.topk(3, largest=False).indices.tolist() == [3, 1, 2]
        assert x.kthvalue(1).values.item() == low


@pytest.mark.parametrize("length", [24, 2400, 60_000])
def test_ties_go_by_lowest_index(device, length):
    x, k = torch.randint(3, (2, length), device=device).float(), length // 4
    order = stable_order(x)
    with ours("topk", "kthvalue", "median"):
        assert_picks(x, 1, stable_order(x, 1, descending=True)[:, :k], *x.topk(k))
        assert_picks(x, 1, order[:, :k], *x.topk(k, largest=False))
        assert_picks(x, 1, order[:, [k - 1]], *x.kthvalue(k, keepdim=True))
        assert_picks(x, 1, order[:, [(length - 1) // 2]], *x.median(1, keepdim=True))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_16_bit_nans_are_the_largest_and_negatives_are_in_order(device, dtype):
    x = torch.tensor([-2, math.nan, math.inf, -0.5, -math.nan, -32], dtype=dtype, device=device)
    with ours("topk", "kthvalue"):
        assert x.topk(3).indices.tolist() == [1, 4, 2]
        assert x.kthvalue(2).values.item() == -2


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_selection_follows_the_inputs_strides(device, dim):
    x = torch.randperm(12 * 17 * 20, device=device).view(12, 17, 20).permute(1, 2, 0)[2:, ::3, 1::2]
    with ours("topk", "median"):
        order = stable_order(x, dim)
        assert_picks(x, dim, order.take([0, 1, 2], dim), *x.topk(3, dim, largest=False))
        assert_picks(
            x, dim, order.take([(x.shape[dim] - 1) // 2], dim), *x.median(dim, keepdim=True)
        )


@pytest.mark.parametrize("operator", ["median", "nanmedian"])
def test_median_along_a_dimension_of_stride_0(device, operator):
    x = torch.arange(30.0, device=device)[:3].view(3, 1).expand(3, 7)
    with ours(operator):
        assert getattr(x, operator)(1).values.tolist() == [0, 1, 2]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("length", [2000, 90_000])
def test_medians_of_rows_that_are_nearly_all_nan(device, dtype, length):
    x = torch.full((3, length), math.nan, dtype=dtype, device=device)
    x[0, [0, 1, 1500, -1]] = torch.tensor([7, 1, 5, 3], dtype=dtype, device=device)
    x[1, 40] = -2
    with ours("median", "nanmedian"):
        assert x.median(1).indices.tolist() == [2, 0, 0]
        values, indices = x.nanmedian(1)
    np.testing.assert_array_equal(values.tolist(), [3, -2, math.nan])
    assert indices.tolist() == [length - 1, 40, 0]


def test_a_negative_nan_does_not_become_the_lowest_quantile(device):
    x = torch.arange(5000.0)
    x.view(torch.int32)[100] = -1
    with ours("nanquantile"):
        assert x.to(device).nanquantile(0.0).item() == 0


def test_quantile_of_more_than_2_to_24_elements(device):
    half = 2**23 + 3  # The middle rank is half - 0.5, which float32 can't hold.
    x = torch.cat([torch.full((half,), 10.0), torch.full((half,), 2.0)]).to(device)
    with ours("quantile"):
        answers = [
            x.quantile(0.5, interpolation=name).item() for name in ("lower", "linear", "higher")
        ]
    assert answers == [2, 6, 10]


def test_ranks_are_rounded_as_the_installed_pytorch_rounds_them(device):
    x = torch.arange(11.0, device=device).flip(0)
    halves = torch.tensor([0.125, 0.375, 0.625, 0.875], device=device)
    with ours("quantile"):
        assert x.quantile(0.7, interpolation="lower").item() == (
            6 if torch.__version__ >= (2, 14) else 7
        )
        assert x[6:].quantile(halves, interpolation="nearest").tolist() == [0, 2, 2, 4]


def test_infinity_is_no_special_case(device):
    x = torch.tensor([0, math.inf], device=device)
    with ours("quantile"):
        result = x.quantile(torch.tensor([0.4, 0.6, 1], device=device))
    np.testing.assert_array_equal(result.tolist(), [math.inf, math.nan, math.nan])
