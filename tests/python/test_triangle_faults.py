"""Faults that users have reported against other triu and tril kernels."""

import math

import numpy as np
import pytest
import torch

from support import assert_same_bits, ours


@pytest.mark.parametrize("distance", [2**31, 2**32, 2**32 + 2, 2**62, 2**63 - 1])
def test_a_diagonal_far_outside_keeps_all_or_nothing(device, distance):
    x = torch.arange(1.0, 16, device=device).view(3, 5)
    with ours("triu", "tril", "triu_", "tril_"):
        whole = x.triu(-distance - 1), x.tril(distance), x.clone().tril_(distance)
        nothing = x.triu(distance), x.tril(-distance - 1), x.clone().triu_(distance)
    assert all(torch.equal(result, x) for result in whole)
    assert not any(result.any() for result in nothing)


@pytest.mark.parametrize("name", ["triu_", "tril_"])
@pytest.mark.parametrize("strides", [(0, 1), (1, 0), (0, 0), (1, 1), (4, 2)], ids=str)
def test_in_place_refuses_a_matrix_that_shares_memory(device, name, strides):
    storage = torch.ones(30, device=device)
    with ours(name), pytest.raises(RuntimeError, match="share memory"):
        getattr(storage.as_strided((4, 4), strides), name)()
    assert storage.all()


def test_stride_0_is_harmless_in_a_dimension_of_one(device):
    storage = torch.ones(4, device=device)
    with ours("triu_"):
        storage.as_strided((1, 4), (0, 1)).triu_(2)
    assert storage.tolist() == [0, 0, 1, 1]


def test_what_is_dropped_becomes_plus_zero_even_from_nan(device):
    x = torch.tensor([[-0.0, math.nan], [-math.inf, -2]], device=device)
    with ours("triu", "tril"):
        assert_same_bits(x.triu().tril(), torch.tensor([[-0.0, 0], [0, -2]]))


def test_out_whose_batch_dimensions_have_no_common_stride(device):
    x = torch.randn(2, 3, 4, 5, device=device)
    out = torch.empty_like(x, memory_format=torch.channels_last)
    with ours("triu"):
        torch.triu(x, out=out)
    assert out.is_contiguous(memory_format=torch.channels_last)
    np.testing.assert_array_equal(out.cpu().numpy(), np.triu(x.cpu().numpy()))
