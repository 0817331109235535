"""max, min and their kin: results against NumPy, and everything else against stock."""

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
    strided_tensors,
)

DTYPES = [torch.bool, *INTEGERS, *FLOATS]


def assert_same_numbers(actual, expected):
    assert actual.is_contiguous()
    np.testing.assert_array_equal(numbers(actual), expected, strict=True)


def check_reductions(x, dim):
    """NumPy too lets the first NaN win in both directions."""
    array, axis = numbers(x), dim if x.dim() else None
    for name in ("max", "min"):
        with ours(name):
            values, indices = getattr(x, name)(dim, keepdim=True)
            whole = getattr(x, name)()
        positions = np.asarray(getattr(array, f"arg{name}")(axis, keepdims=True))
        assert_picks(x, dim, positions, values, indices)
        assert_same_numbers(whole, getattr(array, name)())
        if x.dtype != torch.bool:
            with ours(f"arg{name}"):
                along, flat = getattr(x, f"arg{name}")(dim), getattr(x, f"arg{name}")()
            assert_same_numbers(along, getattr(array, f"arg{name}")(axis))
            assert_same_numbers(flat, getattr(array, f"arg{name}")())
    with ours("aminmax"):
        least, greatest = x.aminmax(dim=dim)
    assert_same_numbers(least, array.min(axis))
    assert_same_numbers(greatest, array.max(axis))


def check_scans(x, dim):
    array = numbers(x)
    columns = np.indices(array.shape)[dim]
    for name, better in (("cummax", np.maximum), ("cummin", np.minimum)):
        with ours(name):
            values, indices = getattr(x, name)(dim)
        with np.errstate(invalid="ignore"):
            is_new = (array == better.accumulate(array, dim)) | (array != array)
        assert_picks(x, dim, np.maximum.accumulate(columns * is_new, dim), values, indices)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(5000, 11), (40, 704), (200_001,)], ids=str)
def test_every_dtype(device, dtype, shape):
    for kind in KINDS:
        x = make(shape, dtype, kind).to(device)
        for dim in range(x.dim()):
            check_reductions(x, dim)
            check_scans(x, dim)


@settings(max_examples=300)
@given(data=st.data())
def test_any_layout(device, data):
    x = data.draw(strided_tensors(DTYPES, device, min_size=1))
    dim = data.draw(dims_of(x))
    check_reductions(x, dim)
    if x.dim():
        check_scans(x, dim)


@settings(max_examples=300)
@given(data=st.data())
def test_any_set_of_dims(device, data):
    x = data.draw(strided_tensors(DTYPES, device, min_size=1))
    dims = [dim for dim in data.draw(st.permutations(range(x.dim()))) if data.draw(st.booleans())]
    keepdim = data.draw(st.booleans())
    with ours("amax", "amin"):
        greatest, least = x.amax(dims, keepdim), x.amin(dims, keepdim)
    assert_same_numbers(greatest, numbers(x).max(tuple(dims) or None, keepdims=keepdim))
    assert_same_numbers(least, numbers(x).min(tuple(dims) or None, keepdims=keepdim))


@pytest.mark.parametrize("shape", [(1, 1), (4100, 3), (33, 130), (2, 9001)], ids=str)
def test_small_cases_for_the_sanitizer(device, shape):
    for dtype in (torch.int8, torch.bfloat16, torch.float64):
        x = make((1 + shape[0] * shape[1],), dtype).to(device)[1:].view(shape)
        for dim in (0, 1):
            check_reductions(x, dim)
            check_scans(x, dim)


def tensors_in(result):
    return (result,) if isinstance(result, torch.Tensor) else result


def outs(x):
    return x.new_empty(0), x.new_empty(0, dtype=torch.int64)


def forms(side):
    extreme, arg, over, running = (getattr(torch, f"{p}{side}") for p in ("", "arg", "a", "cum"))
    return [
        (side, lambda x: extreme(x)),
        (side, lambda x: extreme(x, out=outs(x)[0])),
        (side, lambda x: extreme(x, 1)),
        (side, lambda x: extreme(x, -1, keepdim=True, out=outs(x))),
        (side, lambda x: extreme(x[:0], 1)),
        (side, lambda x: extreme(x[1, 2, 3], -1, True)),
        (f"arg{side}", lambda x: arg(x, keepdim=True)),
        (f"arg{side}", lambda x: arg(x, 0, out=outs(x)[1])),
        (f"arg{side}", lambda x: arg(x[:, :0], 2)),
        (f"a{side}", lambda x: over(x)),
        (f"a{side}", lambda x: over(x, 1)),
        (f"a{side}", lambda x: over(x, (2, -3), True, out=outs(x)[0])),
        (f"cum{side}", lambda x: running(x, 1)),
        (f"cum{side}", lambda x: running(x, -3, out=outs(x))),
    ]


@pytest.mark.parametrize(
    ("operator", "call"),
    [
        *forms("max"),
        *forms("min"),
        ("aminmax", lambda x: torch.aminmax(x)),
        ("aminmax", lambda x: torch.aminmax(x, dim=0, keepdim=True)),
        ("aminmax", lambda x: torch.aminmax(x, dim=1, out=(outs(x)[0], outs(x)[0]))),
    ],
)
def test_every_form_of_call(device, operator, call):
    x = torch.randint(1, 50, (7, 5, 9), device=device).float().permute(2, 0, 1)
    expected = tensors_in(call(x))
    with ours(operator):
        actual = tensors_in(call(x))
    for mine, stocks in zip(actual, expected, strict=True):
        assert_same_bits(mine, stocks)
        assert_same_strides(mine, stocks)


def test_whole_aminmax_with_keepdim_has_stocks_shape(device):
    x = torch.randn(3, 4, device=device)
    expected = x.aminmax(keepdim=True)
    with ours("aminmax") if device == "cpu" else falling_back("aminmax", "arguments"):
        actual = x.aminmax(keepdim=True)
    for mine, stocks in zip(actual, expected, strict=True):
        assert_same_bits(mine, stocks)


def test_strided_out_keeps_its_gaps(device):
    x = torch.tensor([[3.0, 8, 2], [0, -9, 4]], device=device)
    values, indices = x.new_full((2, 2), 7), x.new_full((2, 3), 7, dtype=torch.int64)
    with ours("max"):
        torch.max(x, 1, out=(values[:, 1], indices[:, 0]))
    assert (values.tolist(), indices.tolist()) == ([[7, 8], [7, 4]], [[1, 7, 7], [2, 7, 7]])


def test_out_of_another_shape_is_resized_with_stocks_warning(device):
    x, out = torch.tensor([[3.0, 1], [0, 9]], device=device), torch.zeros(5, device=device)
    with ours("amin"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert torch.amin(x, 0, out=out) is out
    assert ["was resized" in str(warning.message) for warning in caught] == [True]
    assert out.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("operator", "reason", "call"),
    [
        ("max", "arguments", lambda x: x.max(2)),
        ("max", "arguments", lambda x: x[:0].max()),
        ("min", "arguments", lambda x: x[:0].min(0)),
        ("min", "arguments", lambda x: torch.min(x, 0, out=(x[0].double(), x[0].long()))),
        ("argmax", "arguments", lambda x: x[:0].argmax()),
        ("argmin", "arguments", lambda x: x.argmin(-(2**40))),
        ("argmin", "arguments", lambda x: torch.argmin(x, 0, out=x[0].int())),
        ("amax", "arguments", lambda x: x.amax((1, -1))),
        ("amin", "arguments", lambda x: x[:, :0].amin(())),
        ("aminmax", "arguments", lambda x: x[:0].aminmax()),
        ("argmax", "dtype", lambda x: x.bool().argmax()),
        ("max", "dtype", lambda x: x.cfloat().max(0)),
        ("amax", "dtype", lambda x: x.to(torch.uint16).amax()),
        ("cummin", "dtype", lambda x: x.cfloat().cummin(0)),
        ("max", "overlap", lambda x: torch.max(x, 0, out=(x[0], x[0].long()))),
        ("cummax", "overlap", lambda x: torch.cummax(x, 0, out=(x, x.long()))),
        ("amax", "dimensions", lambda x: x.view([1] * 15 + [2, 3]).amax(-1).flatten()),
    ],
)
def test_what_we_decline_does_what_stock_does(device, operator, reason, call):
    expected = outcome_of(call, torch.ones(2, 3, device=device))
    with falling_back(operator, reason):
        assert outcome_of(call, torch.ones(2, 3, device=device)) == expected


@pytest.mark.parametrize(
    ("operator", "call"),
    [
        ("max", lambda x: x.max()),
        ("min", lambda x: x.min(1).values),
        ("amax", lambda x: x.amax(0)),
        ("cummin", lambda x: x.cummin(1).values),
    ],
)
def test_gradients(device, operator, call):
    x = torch.randn(4, 5, dtype=torch.float64, device=device, requires_grad=True)
    tied = torch.randint(2, (4, 5), device=device).double().requires_grad_()
    expected = torch.autograd.grad(call(tied).sum(), tied)[0]
    with ours(operator):
        assert torch.autograd.gradcheck(call, x, check_forward_ad=True)
        assert_same_bits(torch.autograd.grad(call(tied).sum(), tied)[0], expected)


@pytest.mark.parametrize("shape", [(4096, 4096), (1 << 24,), (1 << 21, 8), (64, 512, 512)], ids=str)
def test_the_input_is_not_copied(gpu, shape):
    x = torch.randn(shape, device=gpu).permute(*reversed(range(len(shape))))
    for dim in (None, *range(x.dim())):
        torch.cuda.reset_peak_memory_stats()
        with ours("argmax"):
            result = x.argmax(dim)
        assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < x.nbytes / 8
        del result


@pytest.mark.huge
def test_running_indices_past_2_to_31(device):
    x = torch.zeros(2**31 + 4100, dtype=torch.uint8, device=device)
    x[[5, 2**31 + 9]] = 3
    with ours("cummax"):
        values, indices = x.cummax(0)
    places = [4, 5, 2**31 + 8, 2**31 + 9, -1]
    assert values[places].tolist() == [0, 3, 3, 3, 3]
    assert indices[places].tolist() == [4, 5, 5, 2**31 + 9, 2**31 + 9]
