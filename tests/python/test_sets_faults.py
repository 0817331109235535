"""Mistakes that kernels of this family are known to make, stock's among them."""

import math

import pytest
import torch

from support import FLOATS, assert_same_bits, ours

NAN, INF = math.nan, math.inf


def test_nans_of_either_sign_come_last_and_stay_apart(device):
    x = torch.tensor([-NAN, 3, -0.0, NAN, 0, 3] * 100, dtype=torch.bfloat16, device=device)
    with ours("unique"):
        values, counts = x.unique(return_counts=True)
    assert values[:2].tolist() == [0, 3]
    assert values[2:].isnan().all()
    assert counts.tolist() == [200, 200] + [1] * 200


def test_equal_rows_merge_although_a_nan_stands_between_them(device):
    rows = [[6, 0], [NAN, 0], [1, 5], [6, 0], [NAN, 0], [1, NAN], [1, 5]]
    with ours("unique"):
        _, inverse, counts = torch.tensor(rows, device=device).unique(
            dim=0, return_inverse=True, return_counts=True
        )
    assert (inverse.tolist(), counts.tolist()) == ([2, 3, 0, 2, 4, 1, 0], [2, 1, 2, 1, 1])


def test_a_run_of_zeros_keeps_the_sign_of_its_first(device):
    x = torch.tensor([-0.0, 0, 1, 0, -0.0, NAN, NAN], device=device)
    with ours("unique_consecutive"):
        assert_same_bits(x.unique_consecutive(), x[[0, 2, 3, 5, 6]])


def test_integers_that_one_double_holds_stay_apart(device):
    limits = torch.iinfo(torch.int64)
    ascending = [limits.min, limits.min + 1, 2**53, 2**53 + 1, limits.max - 1, limits.max]
    x = torch.tensor(ascending, device=device)
    with ours("unique", "searchsorted"):
        assert x.flip(0).unique().tolist() == ascending
        assert x[-2:].unique().tolist() == ascending[-2:]
        assert torch.searchsorted(x, x).tolist() == [0, 1, 2, 3, 4, 5]
        assert torch.searchsorted(x, x, right=True).tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("repeats", [1, 5, 2000])
def test_the_mode_is_the_smallest_of_the_most_frequent_at_its_first_place(device, repeats):
    with ours("mode"):
        value, index = torch.tensor([8, 5, 8, -3, 1, -3], device=device).repeat(repeats).mode()
    assert (value.item(), index.item()) == (-3, 3)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_each_nan_counts_once_towards_the_mode(device, dtype):
    x = torch.tensor([[NAN, 2, NAN, 2, NAN, 1], [NAN] * 5 + [4], [NAN] * 6], dtype=dtype)
    with ours("mode"):
        assert x.to(device).mode().indices.tolist() == [1, 5, 0]


@pytest.mark.parametrize(("right", "expected"), [(False, [0, 1, 3, 3, 8]), (True, [0, 3, 3, 3, 8])])
def test_nan_boundaries_are_above_every_number(device, right, expected):
    boundaries = torch.tensor([-1, 4, 4] + [NAN] * 5, device=device)
    x = torch.tensor([-7, 4, 5, INF, NAN], device=device)
    with ours("searchsorted", "bucketize"):
        assert torch.searchsorted(boundaries, x, right=right).tolist() == expected
        assert torch.bucketize(x, boundaries, right=right).tolist() == expected
