"""sort, argsort and msort: results against NumPy, and everything else against stock."""

import warnings

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx

import gemcut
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
    ours,
    outcome_of,
    stable_order,
    strided_tensors,
)

DTYPES = [torch.bool, *INTEGERS, *WIDE_UNSIGNED, *FLOATS]


def check_sort(x, dim=-1, descending=False):
    with ours("sort", "argsort"):
        values, indices = torch.sort(x, dim, descending)
        alone = torch.argsort(x, dim, descending)
    assert_picks(x, dim, stable_order(x, dim, descending), values, indices)
    assert_same_bits(alone, indices)
    return values, indices, alone


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(50, 11), (5, 700), (40_000,)], ids=str)
def test_every_dtype(device, dtype, shape):
    for kind in KINDS:
        for descending in (False, True):
            check_sort(make(shape, dtype, kind).to(device), -1, descending)


@settings(max_examples=400)
@given(data=st.data())
def test_any_layout_gives_the_stable_order_in_stocks_strides(device, data):
    x = data.draw(strided_tensors(DTYPES, device))
    dim = data.draw(dims_of(x))
    results = check_sort(x, dim, data.draw(st.booleans()))
    same_layout = torch.empty(x.untyped_storage().nbytes(), dtype=torch.uint8, device=device)
    stock = torch.sort(same_layout.as_strided(x.shape, x.stride()), dim)
    for result in results:
        assert_same_strides(result, stock.indices)


@pytest.mark.parametrize("length", [1, 5, 100, 1000, 17_000])
def test_small_cases_for_the_sanitizer(device, length):
    for dtype in (torch.int8, torch.bfloat16, torch.float32, torch.int64):
        x = make((3, length), dtype).to(device)
        check_sort(x)
        check_sort(x.T.contiguous(), 0)


def outs(x):
    return x.new_empty(0), x.new_empty(0, dtype=torch.int64)


FORMS = {
    "sort": [
        lambda x: torch.sort(x),
        lambda x: x.sort(0, True),
        lambda x: x.sort(stable=True, dim=0, descending=True),
        lambda x: torch.sort(x, stable=False),
        lambda x: torch.sort(x, 0, out=outs(x)),
        lambda x: torch.sort(x, stable=True, descending=True, out=outs(x)),
    ],
    "argsort": [
        lambda x: (torch.argsort(x),),
        lambda x: (x.argsort(0, True),),
        lambda x: (x.argsort(stable=True, descending=True),),
        lambda x: (torch.argsort(x, stable=True, dim=0, out=outs(x)[1]),),
        lambda x: (torch.argsort(x.clone().requires_grad_()),),
    ],
    "msort": [
        lambda x: (torch.msort(x),),
        lambda x: (x.msort(),),
        lambda x: (torch.msort(x, out=outs(x)[0]),),
        lambda x: (torch.msort(x.clone().requires_grad_()),),
    ],
}


@pytest.mark.parametrize(
    ("operator", "call"), [(name, call) for name, calls in FORMS.items() for call in calls]
)
def test_every_form_of_call(device, operator, call):
    x = torch.randperm(37 * 41, device=device).float().view(37, 41).T
    expected = call(x)
    with ours(operator):
        actual = call(x)
    for mine, stocks in zip(actual, expected, strict=True):
        assert_same_bits(mine, stocks)
        assert_same_strides(mine, stocks)


def test_channels_last_stays_channels_last(device):
    x = make((2, 5, 6, 7), torch.float32).to(device, memory_format=torch.channels_last)
    for result in check_sort(x, 1):
        assert result.is_contiguous(memory_format=torch.channels_last)


def test_out_of_another_shape_is_resized_with_stocks_warning(device):
    x = torch.tensor([[3.0, 1, 2], [0, 9, 4]], device=device)
    values, indices = x.new_zeros(5), x.new_zeros(0, dtype=torch.int64)
    with ours("sort"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = torch.sort(x, out=(values, indices))
    assert ["was resized" in str(warning.message) for warning in caught] == [True]
    assert result.values is values
    assert (values.tolist(), indices.tolist()) == ([[1, 2, 3], [0, 4, 9]], [[1, 2, 0], [0, 2, 1]])


def test_out_that_is_the_input_goes_to_stock(device):
    x = torch.tensor([3.0, 1, 2], device=device)
    with falling_back("sort", "overlap"):
        torch.sort(x, out=(x, outs(x)[1]))
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("operator", "reason", "call"),
    [
        ("sort", "arguments", lambda x: x.sort(2)),
        ("argsort", "arguments", lambda x: x.argsort(-3)),
        ("sort", "arguments", lambda x: x[0, 0].sort(1)),
        ("sort", "arguments", lambda x: x.sort(2**40)),
        ("sort", "arguments", lambda x: torch.sort(x, out=(x.double(), x.long()))),
        ("sort", "arguments", lambda x: torch.sort(x, out=(x.clone(), x.int()))),
        ("sort", "dtype", lambda x: x.cfloat().sort()),
        ("msort", "dtype", lambda x: x.cfloat().msort()),
        ("argsort", "dtype", lambda x: x.to(torch.float8_e5m2).argsort()),
        ("sort", "overlap", lambda x: torch.sort(x, out=(x[0].clone().expand(2, 3), x.long()))),
    ],
)
def test_what_we_decline_does_what_stock_does(device, operator, reason, call):
    expected = outcome_of(call, torch.ones(2, 3, device=device))
    with falling_back(operator, reason):
        assert outcome_of(call, torch.ones(2, 3, device=device)) == expected


def test_too_many_dimensions_go_to_stock(device):
    x = torch.tensor([2, 1], device=device).view([1] * 16 + [2])
    with falling_back("sort", "dimensions"):
        assert x.sort().indices.flatten().tolist() == [1, 0]


def test_lazily_negated_input(device):
    x = torch.tensor([1j, 3j, 2j], device=device).conj().imag
    assert x.is_neg()
    with ours("sort", "argsort", "msort"):
        assert x.sort().values.tolist() == x.msort().tolist() == [-3, -2, -1]
        assert x.argsort().tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    ("operator", "call"), [("sort", lambda x: x.sort(1, True).values), ("msort", torch.msort)]
)
def test_gradients_of_every_kind(device, operator, call):
    x = torch.randn(4, 5, dtype=torch.float64, device=device, requires_grad=True)
    with ours(operator):
        assert torch.autograd.gradcheck(call, x, check_forward_ad=True)
        assert torch.autograd.gradgradcheck(lambda t: call(t) ** 2, x)


def test_the_gradient_of_a_tie_follows_the_stable_order(device):
    x = torch.zeros(40, device=device, requires_grad=True)
    weights = torch.arange(40.0, device=device)
    with ours("sort"):
        (x.sort().values * weights).sum().backward()
    assert torch.equal(x.grad, weights)


def test_transforms_and_fake_tensors_see_the_usual_operators(device):
    x = torch.randperm(60, device=device).float().view(3, 4, 5)
    calls = [
        torch.vmap(torch.argsort),
        torch.vmap(torch.msort),
        torch.func.jacrev(torch.msort),
        torch.func.functionalize(torch.argsort),
    ]
    expected = [call(x) for call in calls]
    with ours("argsort", "msort"):
        actual = [call(x) for call in calls]
    for mine, stocks in zip(actual, expected, strict=True):
        assert_same_bits(mine, stocks)
    with gemcut.enabled():
        assert x.to("meta").argsort().shape == x.shape
        graph = make_fx(torch.argsort, tracing_mode="fake")(x)
    assert "aten.sort" in graph.code


@pytest.mark.huge
@pytest.mark.parametrize("length", [64, 2**20])
def test_tensor_past_2_to_31_elements(device, length):
    row = torch.randint(256, (length,), dtype=torch.uint8, device=device)
    x = row.repeat(2**31 // length + 3, 1)
    x[-1] = row.flip(0)
    with ours("argsort"):
        indices = x.argsort()
    for index in (0, -2, -1):
        assert torch.equal(indices[index], x[index].argsort(stable=True))


@pytest.mark.huge
@pytest.mark.parametrize(("dtype", "length"), [(torch.uint8, 2**32 + 5), (torch.int32, 2**31 + 5)])
def test_row_past_2_to_31_elements(device, dtype, length):
    x = torch.empty(length, dtype=dtype, device=device).random_(
        1, 250 if dtype == torch.uint8 else 2**30
    )
    x[-2] = 0
    with ours("sort"):
        values, indices = x.sort()
    assert indices[0].item() == length - 2
    for start in range(0, length, 2**27):
        keys, places = values[start : start + 2**27 + 1], indices[start : start + 2**27 + 1]
        assert torch.equal(x[places], keys)
        assert ((keys[:-1] < keys[1:]) | (keys[:-1] == keys[1:]) & (places[:-1] < places[1:])).all()
