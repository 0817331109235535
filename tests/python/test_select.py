"""topk, kthvalue, median and nanmedian: results against NumPy, the rest against stock."""

import warnings

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from support import (
    FLOATS,
    INTEGERS,
    KINDS,
    assert_picks,
    assert_same_bits,
    assert_same_strides,
    dims_of,
    falling_back,
    make,
    numbers,
    ours,
    outcome_of,
    stable_order,
    strided_tensors,
)

DTYPES = [*INTEGERS, *FLOATS]


def length_along(x, dim):
    return x.shape[dim] if x.dim() else 1


def at_ranks(x, dim, ranks, descending=False):
    """Positions, with the dimension kept."""
    order = stable_order(x, dim, descending)
    if x.dim() == 0:
        return order
    if np.ndim(ranks) == x.dim():
        return np.take_along_axis(order, ranks, dim)
    return order.take(np.atleast_1d(ranks).astype(np.int64), dim)


def check_topk(x, k, dim=-1, largest=True, is_sorted=True):
    with ours("topk"):
        result = torch.topk(x, k, dim, largest, is_sorted)
    order = stable_order(x, dim, largest)
    assert_picks(x, dim, order.take(np.arange(k), dim) if x.dim() else order, *result)
    assert all(each.is_contiguous() for each in result)


def check_kthvalue(x, k, dim=-1):
    with ours("kthvalue"):
        result = torch.kthvalue(x, k, dim, keepdim=True)
    assert_picks(x, dim, at_ranks(x, dim, k - 1), *result)


def check_medians(x, dim=-1):
    length = length_along(x, dim)
    is_nan = numbers(x) != numbers(x)
    count = length - (is_nan.sum(dim, keepdims=True) if x.dim() else is_nan)
    middle = np.maximum(count - 1, 0) // 2
    for name, ranks in (("nanmedian", middle), ("median", np.where(count < length, count, middle))):
        with ours(name):
            result = getattr(torch, name)(x, dim, keepdim=True)
            dropped = getattr(torch, name)(x, dim)
        assert_picks(x, dim, at_ranks(x, dim, ranks), *result)
        assert_same_bits(dropped.indices, result.indices.squeeze(dim))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(50, 11), (5, 700), (70_000,)], ids=str)
def test_every_dtype(device, dtype, shape):
    for kind in KINDS:
        x = make(shape, dtype, kind).to(device)
        check_topk(x, 3)
        check_topk(x, shape[-1] // 2, largest=False)
        check_kthvalue(x, 5)
        check_medians(x)


@settings(max_examples=300)
@given(data=st.data())
def test_any_layout(device, data):
    x = data.draw(strided_tensors(DTYPES, device))
    dim = data.draw(dims_of(x))
    length = length_along(x, dim)
    k = data.draw(st.integers(0 if x.dim() else 1, length))
    check_topk(x, k, dim, data.draw(st.booleans()), data.draw(st.booleans()))
    if length:
        check_kthvalue(x, max(k, 1), dim)
        check_medians(x, dim)


@settings(max_examples=150)
@given(data=st.data())
def test_median_of_a_whole_tensor(device, data):
    x = data.draw(strided_tensors(DTYPES, device, min_size=1))
    ordered = np.sort(numbers(x), axis=None)
    kept = ordered[ordered == ordered]
    with ours("median", "nanmedian"):
        median, nanmedian = x.median(), x.nanmedian()
    assert (median.shape, median.dtype) == ((), x.dtype)
    middle = kept[(len(kept) - 1) // 2] if len(kept) else np.nan
    np.testing.assert_array_equal(numbers(nanmedian), middle)
    np.testing.assert_array_equal(numbers(median), middle if len(kept) == len(ordered) else np.nan)


@pytest.mark.parametrize("length", [1, 9, 300, 5000, 130_001])
def test_small_cases_for_the_sanitizer(device, length):
    for dtype in (torch.int8, torch.bfloat16, torch.float64):
        x = make((2, length), dtype).to(device)
        check_topk(x, 1 + length // 10)
        check_medians(x)


CALLS = {
    "topk": lambda x, **out: torch.topk(x, 2, 1, **out),
    "kthvalue": lambda x, **out: torch.kthvalue(x, 2, 1, **out),
    "median": lambda x, **out: torch.median(x, 1, **out),
    "nanmedian": lambda x, **out: torch.nanmedian(x, 0, True, **out),
}


@pytest.mark.parametrize("operator", CALLS)
@pytest.mark.parametrize("layout", ["empty", "wrong shape", "gapped"])
def test_out_is_treated_as_stock_treats_it(device, operator, layout):
    x = torch.randperm(60, device=device).float().view(3, 4, 5).transpose(0, 2)
    shape = CALLS[operator](x).values.shape

    def call():
        sizes = {"empty": (0,), "wrong shape": (7,), "gapped": (*shape, 2)}[layout]
        bases = [
            torch.full(sizes, -1, dtype=dtype, device=device) for dtype in (x.dtype, torch.int64)
        ]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            CALLS[operator](x, out=tuple(b[..., 0] if layout == "gapped" else b for b in bases))
        return bases, len(caught)

    expected, _ = call()
    with ours(operator):
        actual, our_warnings = call()
    assert our_warnings == (2 if layout == "wrong shape" else 0)
    for mine, stocks in zip(actual, expected, strict=True):
        assert_same_bits(mine, stocks)
        assert_same_strides(mine, stocks)


@pytest.mark.parametrize(
    ("operator", "reason", "call"),
    [
        ("topk", "arguments", lambda x: x.topk(4)),
        ("topk", "arguments", lambda x: x.topk(-1)),
        ("topk", "arguments", lambda x: x.topk(1, 2)),
        ("topk", "dtype", lambda x: x.bool().topk(1)),
        ("topk", "overlap", lambda x: torch.topk(x, 3, out=(x, x.long())).values),
        ("kthvalue", "arguments", lambda x: x.kthvalue(0)),
        ("kthvalue", "arguments", lambda x: x[:, :0].kthvalue(1)),
        ("kthvalue", "dtype", lambda x: x.to(torch.uint16).kthvalue(1)),
        ("median", "arguments", lambda x: x[:, :0].median(1)),
        ("median", "arguments", lambda x: x[:, :0].median()),
        ("nanmedian", "dtype", lambda x: x.cfloat().nanmedian()),
    ],
)
def test_what_we_decline_does_what_stock_does(device, operator, reason, call):
    expected = outcome_of(call, torch.ones(2, 3, device=device))
    with falling_back(operator, reason):
        assert outcome_of(call, torch.ones(2, 3, device=device)) == expected


@pytest.mark.parametrize("operator", CALLS)
def test_gradients(device, operator):
    x = torch.randn(3, 5, dtype=torch.float64, device=device, requires_grad=True)
    with ours(operator):
        assert torch.autograd.gradcheck(
            lambda t: CALLS[operator](t).values, x, check_forward_ad=True
        )


def test_a_whole_median_splits_its_gradient_among_ties(device):
    x = torch.tensor([1.0, 5, 5, 9], device=device, requires_grad=True)
    with ours("median"):
        x.median().backward()
    assert x.grad.tolist() == [0, 0.5, 0.5, 0]


@pytest.mark.huge
@pytest.mark.parametrize("length", [2**31 + 9, 2**32 + 9])
def test_row_past_2_to_31_elements(device, length):
    x = torch.ones(length, dtype=torch.uint8, device=device)
    x[-3], x[-2], x[5] = 7, 0, 7
    with ours("topk", "median"):
        assert x.topk(3).indices.tolist() == [5, length - 3, 0]
        assert x.median(0).indices.item() == (length - 1) // 2
