"""Faults that users have reported against other maxima and minima."""

import math

import pytest
import torch

from support import FLOATS, INTEGERS, assert_same_bits, ours


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("length", [5, 70, 3000, 400_001])
def test_the_first_nan_wins_over_infinities_and_later_nans(device, dtype, length):
    places = [2, length // 2 + 1, length - 1]
    x = torch.ones(3, length, dtype=dtype)
    x[:, :2] = torch.tensor([-math.inf, math.inf])
    x[:, -1] = math.nan
    x[range(3), places] = -math.nan
    x = x.to(device)
    with ours("argmax", "argmin", "max", "min", "amax", "amin", "aminmax"):
        for rows, dim in ((x, 1), (x.T.contiguous(), 0)):
            found = [rows.argmax(dim), rows.argmin(dim), rows.max(dim)[1], rows.min(dim)[1]]
            assert [indices.tolist() for indices in found] == [places] * 4
            for values in (rows.amax(dim), rows.amin(dim), *rows.aminmax(dim=dim), rows.min()):
                assert values.isnan().all()


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS], ids=str)
@pytest.mark.parametrize("shape", [(5000, 3), (70, 130), (1, 800_000)], ids=str)
def test_rows_of_the_worst_value_give_a_real_index(device, dtype, shape):
    limits = None if dtype.is_floating_point else torch.iinfo(dtype)
    low, high = (limits.min, limits.max) if limits else (-math.inf, math.inf)
    for name, worst in (("max", low), ("min", high)):
        x = torch.full(shape, worst, dtype=dtype, device=device)
        for dim in (0, 1):
            with ours(name, f"cum{name}"):
                values, indices = getattr(x, name)(dim)
                latest = getattr(x, f"cum{name}")(dim).indices
            assert (values == worst).all()
            assert not indices.any()
            assert (latest.movedim(dim, -1) == torch.arange(shape[dim], device=device)).all()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("length", [4, 100, 50_000])
def test_the_two_zeros_tie_and_keep_their_signs(device, dtype, length):
    x = torch.zeros(2, length, dtype=dtype, device=device)
    x[0, 1:] = x[1, 0] = -0.0
    with ours("max", "min", "cummax"):
        for values, indices in (x.max(1), x.min(1)):
            assert indices.tolist() == [0, 0]
            assert_same_bits(values, x[:, 0])
        assert_same_bits(x.cummax(1).values, x)


@pytest.mark.parametrize("width", [1, 6, 19, 35, 131])
def test_nothing_beyond_a_row_takes_part(device, width):
    padded = torch.full((50, width + 11), 1e9, device=device)
    padded[:, 3 : 3 + width] = torch.randn(50, width)
    inner = padded[:, 3 : 3 + width]
    expected = [row.index(max(row)) for row in inner.tolist()]
    with ours("argmax", "amax"):
        assert inner.argmax(1).tolist() == inner.T.argmax(0).tolist() == expected
        assert inner.amax().item() == max(inner.flatten().tolist())


def test_a_whole_argmax_counts_in_row_major_order_not_memory_order(device):
    x = torch.zeros(300, 200, device=device)
    x[1, 150] = x[250, 2] = 1
    with ours("argmax"):
        assert x.T.argmax().item() == 2 * 300 + 250


@pytest.mark.parametrize("repeat", [1, 70, 30_001])
def test_running_extrema_hold_nan_and_name_the_latest_tie(device, repeat):
    steps = torch.tensor([4, 4, 3, 6, math.nan, 8, math.nan, 1], device=device)
    x = steps.repeat_interleave(repeat)
    ends = torch.arange(1, 9, device=device) * repeat - 1
    with ours("cummax", "cummin"):
        results = x.cummax(0), (-x).cummin(0)
    for values, indices in results:
        assert values[ends[:4]].abs().tolist() == [4, 4, 4, 6]
        assert values[4 * repeat :].isnan().all()
        assert torch.equal(indices[ends], ends[[0, 1, 1, 3, 4, 4, 6, 6]])


@pytest.mark.huge
def test_indices_past_2_to_32(device):
    x = torch.zeros(2**32 + 8192, dtype=torch.uint8, device=device)
    x[2**32 + 4100] = 9
    with ours("argmax", "max", "amax"):
        assert x.argmax().item() == 2**32 + 4100
        assert x.amax().item() == 9
        assert x.view(-1, 4096).max(1).indices[-1].item() == 4
        assert x.view(-1, 4096).argmax(0)[4].item() == 2**20 + 1
        assert x.view(2, -1).T.argmax().item() == 2 * (2**31 + 4) + 1
        assert x[: x.numel() // 33 * 33].view(-1, 33).amax(1)[(2**32 + 4100) // 33].item() == 9
