"""Faults that users have reported against other sorts."""

import math

import pytest
import torch

from support import FLOATS, INTEGERS, assert_picks, ours, stable_order


def sort_both_ways(x):
    for descending in (False, True):
        with ours("sort"):
            result = x.sort(descending=descending)
        assert_picks(x, -1, stable_order(x, -1, descending), *result)


@pytest.mark.parametrize("length", [20, 130, 1000, 9000, 50_000])
def test_nan_is_last_whatever_its_sign_and_payload(device, length):
    x = torch.randperm(length).float()
    places = [1, 6, 13, 17]
    x.view(torch.int32)[places] = torch.tensor(
        [-1, 0x7F800001, -0x400000, 0x7FFFFFFF], dtype=torch.int32
    )
    x = x.to(device)
    sort_both_ways(x)
    with ours("argsort"):
        assert x.argsort()[-4:].tolist() == x.argsort(descending=True)[:4].tolist() == places


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("length", [10, 600, 7000, 40_000])
def test_the_two_zeros_tie_and_keep_their_signs(device, dtype, length):
    choices = torch.tensor([0.0, -0.0, 3.0, -3.0], dtype=dtype, device=device)
    sort_both_ways(choices[torch.randint(4, (length,))])


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("length", [3, 21, 65, 1025, 4097, 50_001])
def test_keys_at_the_limits_are_not_taken_for_padding(device, dtype, length):
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    choices = torch.tensor([low, high, high // 2, *[low + 1] * 6], dtype=dtype, device=device)
    sort_both_ways(choices[torch.randint(len(choices), (3, length))])


@pytest.mark.parametrize("length", [8, 4000, 30_000])
def test_strided_out_keeps_its_gaps(device, length):
    x = torch.arange(length, 0.0, -1, device=device)
    values = torch.full((length, 2), -7.0, device=device)
    indices = torch.full((length, 3), -7, device=device)
    with ours("sort"):
        torch.sort(x, out=(values[:, 0], indices[:, 1]))
    assert values.tolist() == [[rank + 1, -7] for rank in range(length)]
    assert indices.tolist() == [[-7, length - 1 - rank, -7] for rank in range(length)]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_16_bit_floats_are_not_ordered_as_integers(device, dtype):
    x = torch.tensor([-1, math.nan, 2, -math.inf, -0.25, math.inf, -16], dtype=dtype, device=device)
    with ours("msort"):
        *finite, last = x.msort().tolist()
    assert finite == [-math.inf, -16, -1, -0.25, 2, math.inf]
    assert math.isnan(last)


@pytest.mark.parametrize("length", [17, 32, 2500, 80_000])
def test_ties_go_by_lowest_index_without_being_asked(device, length):
    sort_both_ways(torch.randint(3, (2, length), device=device).float())
