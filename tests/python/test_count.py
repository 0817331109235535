"""The count family under PyTorch, against stock and NumPy."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gemcut
from support import (
    FLOATS,
    INTEGERS,
    assert_as_stock,
    assert_gives_like_stock,
    counting,
    falling_back,
    make,
    ours,
    strided_tensors,
)


@settings(max_examples=200)
@given(data=st.data())
def test_sums_in_any_layout(device, data):
    x = data.draw(strided_tensors([torch.bool, *INTEGERS, *FLOATS], device))
    dims = data.draw(st.lists(st.integers(0, max(x.dim(), 1) - 1), unique=True))
    assert_gives_like_stock("count_nonzero", lambda: x.count_nonzero(dims))
    if not x.is_floating_point() and x.dtype != torch.int64:
        keepdim = data.draw(st.booleans())
        assert_gives_like_stock("sum", lambda: x.sum(dims, keepdim))
        assert_gives_like_stock("sum", x.sum)


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_short_rows_of_floats_are_added_in_stocks_order(device, dtype):
    values = make((1100 * 128,), dtype).to(device)
    values[:200] = -0.0
    values[-100:] = make((100,), dtype, "special")
    for length in range(2, 128):
        x = values[length % 3 :][: 1100 * length].view(11, 100, length)
        assert_gives_like_stock("sum", lambda x=x: x.sum(-1, keepdim=x.shape[-1] % 2 == 0))
    assert_gives_like_stock("sum", lambda: values.view(-1, 8, 1).sum(1))
    assert_gives_like_stock("sum", lambda: torch.sum(values.view(-1, 5), 1, out=x.new_empty(0)))
    rows = values.view(-1, 16)
    for call in (
        lambda: rows[:, :9].sum(1),
        lambda: rows[:1000].sum(1),
        lambda: rows.T.sum(0),
        lambda: rows.view(-1, 128).sum(1),
        lambda: rows.sum(1, dtype=torch.float64),
        lambda: torch.sum(rows, 1, out=torch.empty_like(rows)[:, 0]),
        lambda: rows.sum(2),
    ):
        assert_as_stock(call)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("count", [0, 7, 300_001])
def test_bincount_is_numpys(device, dtype, count):
    bound = min(torch.iinfo(dtype).max, 3_000_000)
    x = (torch.rand(2 * count) ** 9 * bound).to(device, dtype)[::2]
    for least in 0, 200:
        with ours("bincount"):
            actual = x.bincount(minlength=least)
        np.testing.assert_array_equal(actual.cpu(), np.bincount(x.cpu(), minlength=least))


def test_bincount_raises_stocks_error_for_a_negative_element(device):
    with falling_back("bincount", "arguments"), pytest.raises(RuntimeError, match="non-negative"):
        torch.tensor([3, -1], device=device).bincount()


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_histc_at_and_between_edges(device, dtype):
    bell = make((300_000,), dtype)
    x = torch.cat([bell, (bell * 30).round() / 10, make((100,), dtype, "special")]).to(device)
    for bins, low, high in (
        (1, -1, 1),
        (100, -5, 5),
        (170, -7.7, 9.3),
        (2048, 0, 0.3),
        (70_000, -3, 4),
    ):
        assert_gives_like_stock("histc", lambda a=(bins, low, high): x.histc(*a))
    assert_gives_like_stock("histc", lambda: x[:-100].view(600, 1000).T.histc())
    for arguments in (5, 2, 1), (0, 0, 1), (5, 0, 0), (5, 0, float("inf")):
        assert_as_stock(lambda a=arguments: x.histc(*a))
    assert_as_stock(torch.ones(5, device=device).histc)


def test_histc_counts_past_what_stocks_floats_reach_unless_strict(device):
    x = torch.zeros(1, device=device).expand(2**25 + 4)
    with ours("histc"):
        assert x.histc(1, -1, 1).item() == len(x)
    with gemcut.enabled(strict=True), counting("histc") as counted:
        x.histc(1, -1, 1)
    assert counted == {("histc", "strict"): 1}


@pytest.mark.huge
@pytest.mark.parametrize("step", [1, 2])
def test_past_2_to_the_31_elements(device, step):
    count = 2**31 + 5
    x = torch.zeros(count * step, dtype=torch.uint8, device=device)[::step]
    x[[0, 2**30 - 1, 2**30, 2**31, -1]] = 2
    with ours("bincount"):
        assert x.bincount().tolist() == [count - 5, 0, 5]
