"""unique, mode, searchsorted and bucketize, against NumPy and stock."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from support import (
    FLOATS,
    INTEGERS,
    KINDS,
    WIDE_UNSIGNED,
    assert_picks,
    assert_same_bits,
    assert_same_strides,
    dims_of,
    falling_back,
    make,
    numbers,
    ours,
    outcome_of,
    peak_bytes,
    strided_tensors,
)

SEARCHED = INTEGERS + FLOATS
COUNTED = [*SEARCHED, torch.bool]
ORDERED = COUNTED + WIDE_UNSIGNED
ALL = {"return_inverse": True, "return_counts": True}


def expected_entries(x, dim, is_consecutive):
    """Each entry's first index, the inverse and the counts."""
    array = numbers(x)
    slices = array.reshape(-1, 1) if dim is None else np.moveaxis(array, dim, 0)
    slices = slices.reshape(len(slices), -1) if len(slices) else np.zeros((0, 1))
    order = np.arange(len(slices)) if is_consecutive else np.lexsort(slices.T[::-1])
    starts = np.ones(len(order), bool)
    starts[1:] = (slices[order[1:]] != slices[order[:-1]]).any(1)
    inverse = np.empty_like(order)
    inverse[order] = starts.cumsum() - 1
    return order[starts], inverse, np.bincount(inverse)


def check_unique(x, dim=None, is_consecutive=False):
    operator = "unique_consecutive" if is_consecutive else "unique"
    firsts, expected_inverse, expected_counts = expected_entries(x, dim, is_consecutive)
    with ours(operator):
        values, inverse, counts = getattr(torch, operator)(x, dim=dim, **ALL)
        alone = getattr(torch, operator)(x, dim=dim)
    for each in (values, alone):
        assert each.dtype == x.dtype
        np.testing.assert_array_equal(numbers(each), np.take(numbers(x), firsts, dim))
    assert inverse.shape == (x.shape if dim is None else (x.shape[dim],))
    np.testing.assert_array_equal(numbers(inverse).ravel(), expected_inverse)
    np.testing.assert_array_equal(numbers(counts), expected_counts)


@pytest.mark.parametrize("dtype", ORDERED, ids=str)
@pytest.mark.parametrize("is_consecutive", [False, True])
def test_small_unique_of_every_dtype(device, dtype, is_consecutive):
    for kind, dim in itertools.product(KINDS, [None, 0, -1]):
        check_unique(make((90, 3), dtype, kind).to(device), dim, is_consecutive)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.float32], ids=str)
@pytest.mark.parametrize("below", [1, 150, 10**6, 10**7, 2**31])
def test_unique_of_many_ids(device, dtype, below):
    x = (torch.randint(below, (400_000,)) - below // 3).to(dtype).to(device)
    check_unique(x)
    check_unique(x.view(-1, 2), 0)
    check_unique(x.sort().values, is_consecutive=True)


def test_unique_of_skewed_ids_and_of_wide_sparse_rows(device):
    check_unique((1 / torch.rand(500_000).clamp(min=1e-6)).long().to(device))
    check_unique(torch.eye(300)[torch.randint(300, (2000,))].to(device), 0)


@given(st.data())
def test_unique_of_any_layout(device, data):
    x = data.draw(strided_tensors(ORDERED, device))
    dim = data.draw(st.none() | dims_of(x)) if x.dim() and x.numel() else None
    check_unique(x, dim, data.draw(st.booleans()))


@pytest.mark.huge
def test_unique_past_2_to_the_31(device):
    x = torch.zeros(2**31 + 9, dtype=torch.uint8, device=device)
    x[-3:-1] = 7
    with ours("unique", "unique_consecutive"):
        assert x.unique(return_counts=True)[1].tolist() == [2**31 + 7, 2]
        assert x.unique_consecutive(return_counts=True)[1].tolist() == [2**31 + 6, 2, 1]


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (6,), (4, 3, 5)], ids=str)
def test_small_results_have_stocks_shapes_and_strides(device, shape):
    x, aten = torch.randint(2, shape, device=device), torch.ops.aten
    dims = range(-x.dim(), x.dim()) if x.numel() else []
    calls = [(aten._unique, (True, flag)) for flag in (False, True)]
    for flags in [(False, False), (True, False), (True, True)]:
        calls += [(aten._unique2, (False, *flags))]
        calls += [(aten.unique_consecutive, (*flags, dim)) for dim in [None, *dims]]
        calls += [(aten.unique_dim, (dim, True, *flags)) for dim in dims]
        calls += [(aten.unique_dim_consecutive, (dim, *flags)) for dim in dims]
    for call, arguments in calls:
        expected = call(x, *arguments)
        with ours():
            actual = call(x, *arguments)
        for mine, stocks in zip(actual, expected, strict=True):
            assert mine.shape == stocks.shape, (call, arguments)
            assert_same_bits(mine, stocks)
            assert_same_strides(mine, stocks)


def expected_mode(x, dim):
    def of_row(row):
        _, firsts, counts = np.unique(row, return_index=True, return_counts=True, equal_nan=False)
        return firsts[counts.argmax()]

    return np.expand_dims(np.apply_along_axis(of_row, dim, numbers(x)), dim)


def check_mode(x, dim=-1):
    with ours("mode"):
        kept, dropped = x.mode(dim, True), x.mode(dim)
    assert_picks(x, dim, expected_mode(x, dim), *kept)
    for each, other in zip(dropped, kept, strict=True):
        assert each.is_contiguous()
        assert_same_bits(each, other.squeeze(dim))


@pytest.mark.parametrize("dtype", COUNTED, ids=str)
def test_small_mode_of_every_dtype(device, dtype):
    for kind, dim in itertools.product(KINDS, [0, 1]):
        check_mode(make((9, 70), dtype, kind).to(device), dim)


@pytest.mark.parametrize("shape", [(2000, 64), (30, 8192), (3, 8193), (400_000,)], ids=str)
@pytest.mark.parametrize("below", [10, 100_000])
def test_mode_of_many_votes(device, shape, below):
    check_mode(torch.randint(below, shape, device=device))


@given(st.data())
def test_mode_of_any_layout(device, data):
    x = torch.atleast_1d(data.draw(strided_tensors(COUNTED, device, min_size=1)))
    check_mode(x, data.draw(dims_of(x)))


def test_small_mode_of_a_scalar_of_no_rows_and_into_outs(device):
    for x in (torch.tensor(3.0, device=device), torch.ones(0, 4, device=device)):
        expected = outcome_of(torch.mode, x)
        with ours("mode"):
            assert outcome_of(torch.mode, x) == expected
    x = torch.tensor([[4, 2, 2], [7, 7, 1]], device=device)
    storage = torch.zeros(5, dtype=torch.int64, device=device)
    with ours("mode"):
        _, indices = torch.mode(x, out=(storage[::3], storage.new_empty(0)))
    assert (storage.tolist(), indices.tolist()) == ([2, 0, 0, 7, 0], [1, 0])


def test_the_gradient_of_mode_goes_to_its_index(device):
    x = torch.tensor([[5.0, 1, 5], [3, 2, 2]], device=device, requires_grad=True)
    with ours("mode"):
        x.mode().values.sum().backward()
    assert x.grad.tolist() == [[1, 0, 0], [0, 1, 0]]


def check_search(boundaries, x, **options):
    """Stock is right unless a boundary is NaN."""
    for side in ("left", "right"):
        expected = torch.searchsorted(boundaries, x, side=side, **options)
        with ours("searchsorted"):
            actual = torch.searchsorted(boundaries, x, side=side, **options)
            by_flag = torch.searchsorted(boundaries, x, right=side == "right", **options)
        assert_same_bits(actual, expected)
        assert_same_bits(by_flag, expected)
        assert actual.is_contiguous()


def without_nan(x):
    return x.masked_fill(x.isnan(), 0)


@pytest.mark.parametrize("dtype", SEARCHED, ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_small_searches_of_every_dtype(device, dtype, kind):
    x = make((3, 200), dtype, kind).to(device)
    boundaries = without_nan(x[:, :50])
    ordered, sorter = boundaries.sort()
    check_search(ordered, x)
    check_search(boundaries, x, sorter=sorter, out_int32=True)
    check_search(boundaries, x)  # Out of order, and still as in stock.
    for right in (False, True):
        expected = torch.bucketize(x, ordered[0], right=right)
        with ours("bucketize"):
            assert_same_bits(torch.bucketize(x, ordered[0], right=right), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=str)
@pytest.mark.parametrize("length", [0, 1, 1000, 40_000, 1_300_000])
def test_many_searches(device, dtype, length):
    boundaries, x = ((torch.randn(n, device=device) * 1e5).to(dtype) for n in (length, 1_100_000))
    check_search(boundaries.sort().values, x)


@pytest.mark.filterwarnings("ignore:torch.searchsorted")
@given(st.data())
def test_searches_of_any_layout_and_pair_of_dtypes(device, data):
    x = data.draw(strided_tensors(COUNTED, device, kinds=["bell", "few"]))
    batch = x.shape[:-1] if data.draw(st.booleans()) else ()
    shape = (*batch, data.draw(st.integers(0, 40)), 2)
    boundaries = make(shape, data.draw(st.sampled_from(SEARCHED))).to(device).sort(-2).values
    check_search(boundaries[..., 0], x)


def test_small_searches_into_outs(device):
    boundaries, x = torch.arange(5, device=device), torch.tensor([3, 1], device=device)
    storage = torch.zeros(4, dtype=torch.int32, device=device)
    with ours("searchsorted", "bucketize"):
        torch.searchsorted(boundaries, x, out_int32=True, out=storage[::2])
        with pytest.warns(UserWarning, match="resized"):
            resized = torch.bucketize(x, boundaries, right=True, out=x.new_empty(7))
    assert (storage.tolist(), resized.tolist()) == ([3, 0, 1, 0], [4, 2])


_DECLINED = [
    ("unique", "dtype", lambda x: x.to(torch.complex64).unique()),
    ("unique", "arguments", lambda x: x.unique(dim=2)),
    ("unique", "arguments", lambda x: x[0, 0].unique(dim=0)),
    ("unique", "arguments", lambda x: x[:0].unique(dim=0)),
    ("unique", "arguments", lambda x: x[:0].unique(dim=1)),
    ("unique_consecutive", "arguments", lambda x: x.unique_consecutive(dim=-3)),
    ("mode", "dtype", lambda x: x.to(torch.uint16).mode()),
    ("mode", "arguments", lambda x: x.mode(2)),
    ("mode", "arguments", lambda x: x[:0].mode(0)),
    ("mode", "arguments", lambda x: torch.mode(x, out=(x.float(), x.clone()))),
    ("searchsorted", "dtype", lambda x: torch.searchsorted(x.bool(), x.bool())),
    ("searchsorted", "arguments", lambda x: torch.searchsorted(x[0, 0], x)),
    ("searchsorted", "arguments", lambda x: torch.searchsorted(x, x[:1])),
    ("searchsorted", "arguments", lambda x: torch.searchsorted(x, x, side="left", right=True)),
    ("searchsorted", "arguments", lambda x: torch.searchsorted(x, x, side="middle")),
    ("searchsorted", "arguments", lambda x: torch.searchsorted(x, x, sorter=x)),
    ("searchsorted", "arguments", lambda x: torch.searchsorted(x, x, sorter=-x)),
    ("searchsorted", "arguments", lambda x: torch.searchsorted(x, x, sorter=x.int())),
    ("searchsorted", "arguments", lambda x: torch.searchsorted(x, x, out=x.int())),
    ("searchsorted", "overlap", lambda x: torch.searchsorted(x[0].clone(), x, out=x)),
    ("bucketize", "arguments", lambda x: torch.bucketize(x, x)),
]


@pytest.mark.parametrize(("operator", "reason", "call"), _DECLINED)
def test_what_we_decline_goes_as_in_stock(device, operator, reason, call):
    first, second = (torch.arange(6, device=device).view(2, 3) for _ in range(2))
    expected = outcome_of(call, first)
    with falling_back(operator, reason):
        assert outcome_of(call, second) == expected


@pytest.mark.parametrize("dtype", [torch.int16, torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize("below", [150, 10**8, 2**31])
def test_scratch_on_a_gpu_is_within_sorts_bound(gpu, dtype, below):
    x = torch.randint(below, (8_000_000,), device=gpu).to(dtype)
    run_starts = len(x) // 4  # Two bits per element, which stock does without.
    for call in (x.unique, lambda: x.unique(**ALL), x.mode, lambda: x.view(-1, 2).unique(dim=0)):
        stocks = peak_bytes(call)
        with ours():
            assert peak_bytes(call) <= max(stocks + run_starts, peak_bytes(x.sort))
