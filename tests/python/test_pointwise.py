"""The pointwise family under PyTorch, against stock's bits, strides and errors."""

import itertools
import math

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
    assert_same_bits,
    counting,
    falling_back,
    make,
    narrower,
    ours,
    values,
    with_storage,
)

DTYPES = [torch.bool, *INTEGERS, *FLOATS]
dtypes = st.sampled_from([*DTYPES, torch.float32, torch.float32])
shapes = st.lists(st.sampled_from([1, 2, 3, 3, 4, 17]), min_size=1, max_size=4)
numbers = st.sampled_from(
    [0, 1, 2, 7, -3, 300, 2**40 + 1, True, 0.5, 0.3, -0.0, 1e-9, 1e10, 1e300, math.inf, math.nan]
)

BINARY = [
    *("add", "sub", "mul", "div", "floor_divide", "remainder", "minimum", "maximum"),
    *("eq", "ne", "lt", "le", "gt", "ge"),
    *(f"{kind}_{name}" for kind in ("bitwise", "logical") for name in ("and", "or", "xor")),
]
UNARY = ["neg", "abs", "sqrt", "floor", "ceil", "round", "trunc", "bitwise_not", "logical_not"]


def in_place(name, x, *arguments):
    copy, memory = with_storage(x)
    getattr(copy, name + "_")(*arguments)
    return memory


def can_divide(name, x, y):
    """Stock stops the process for some quotients, and on a GPU leaves those by zero open."""
    if name not in ("floor_divide", "remainder", "div") or (
        torch.result_type(x, y).is_floating_point
    ):
        return True
    divisors = torch.as_tensor(y)
    return not (divisors == -1).any() and (x.is_cpu or divisors.all())


@pytest.mark.parametrize("name", BINARY)
def test_two_operands_in_any_layout_and_dtypes(device, name):
    @settings(max_examples=50)
    @given(data=st.data())
    def compare(data):
        shape, dtype = data.draw(shapes), data.draw(dtypes)
        x = data.draw(values(data.draw(st.just(shape) | narrower(shape)), dtype, device))
        y = data.draw(
            values(data.draw(narrower(shape)), data.draw(st.just(dtype) | dtypes), device)
        )
        function, is_open = getattr(torch, name), name in ("minimum", "maximum")
        for other in y, data.draw(numbers), y.flatten()[0].cpu():
            if not can_divide(name, x, other):
                continue
            assert_as_stock(lambda other=other: function(x, other), is_open)
            if not is_open:
                assert_as_stock(lambda other=other: in_place(name, x, other))
            if name == "div":
                for mode in "floor", "trunc":
                    assert_as_stock(lambda other=other, mode=mode: x.div(other, rounding_mode=mode))
        if name in ("add", "sub", "mul", "div"):
            number = data.draw(numbers)
            assert_as_stock(lambda: function(number, x))

    with counting(name) as counted:
        compare()
        gaps = torch.arange(18, device=device)[::2]
        assert_as_stock(lambda: getattr(torch, name)(gaps, torch.tensor(3)))
    # Few integer divisions are ours on a GPU.
    assert counted[name, "calls"] > (5 if device == "cpu" else 0)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_kind_of_number_with_every_dtype(device, dtype):
    x = (
        torch.cat([make((300,), dtype, kind) for kind in ("bell", "special", "any bits")])
        .to(device)
        .repeat(2)[::2]
    )
    for number in [
        0,
        3,
        -3,
        127,
        255,
        256,
        2049,
        2**31,
        2**53 + 1,
        True,
        0.1,
        0.5,
        1e-8,
        65520.0,
        1e39,
        math.nan,
    ]:
        for name in "add", "sub", "mul", "div", "floor_divide", "remainder", "eq", "lt", "ge":
            if can_divide(name, x, number):
                assert_as_stock(lambda name=name, number=number: getattr(x, name)(number))
        assert_as_stock(lambda number=number: x.clamp(number, 5), True)
        assert_as_stock(lambda number=number: x.clamp_max(number), True)
        assert_as_stock(lambda number=number: x.clamp_min(number), True)


def test_one_operand_in_any_layout(device):
    @settings(max_examples=120)
    @given(data=st.data())
    def compare(data):
        shape, dtype = data.draw(shapes), data.draw(dtypes)
        x = data.draw(values([*shape[:-1], 2 * shape[-1]], dtype, device))[..., ::2]
        for name in [*UNARY, "square"]:
            assert_as_stock(getattr(x, name))
            assert_as_stock(lambda name=name: in_place(name, x))
        least, greatest = (data.draw(st.none() | numbers) for _ in "lg")
        assert_as_stock(lambda: x.clamp(least, greatest), True)
        bounds = [
            data.draw(st.none() | values(data.draw(narrower(shape)), dtype, device)) for _ in "lg"
        ]
        assert_as_stock(lambda: x.clamp(*bounds), True)

    names = [name for name in [*UNARY, "pow", "clamp"] if name != "sqrt"]
    with counting(*names) as counted:
        compare()
    assert all(counted[name, "calls"] > 5 for name in names)


def test_dimensions_of_one_element_get_stocks_strides(device):
    memory = torch.ones(12, dtype=torch.uint8, device=device)
    y = memory.long().as_strided((2, 1, 1), (1, 1, 2))
    with counting("eq", "add") as counted:
        for strides in itertools.product([0, 1, 2, 4], repeat=3):
            x = memory.as_strided((2, 1, 1), strides)
            assert_as_stock(lambda x=x: (x == 0, x == 0.5, x + y, y + x, x + 0.5))
    assert counted["eq", "calls"] >= 64 < counted["add", "calls"]


def test_results_are_numpys(device):
    random = np.random.default_rng(0)
    a, b = random.standard_normal((70_000, 3), np.float32), random.standard_normal(3, np.float32)
    x, y, whole = (torch.from_numpy(each).to(device) for each in (a, b, (a * 1e9).astype(np.int64)))
    with ours("sub", "mul", "lt", "maximum", "floor_divide"):
        pairs = [
            (x - y, a - b),
            (x * (x < y), a * (a < b)),
            (x[:, None, :2].maximum(y[:2]), np.maximum(a[:, None, :2], b[:2])),
            (
                whole.T.repeat(1, 2)[:, ::2] // 1001,
                np.tile(whole.cpu().numpy().T, 2)[:, ::2] // 1001,
            ),
        ]
    for actual, expected in pairs:
        np.testing.assert_array_equal(actual.cpu(), expected)


def test_what_stock_does_as_well_is_left_to_it_uncounted(device):
    x = torch.randn(600, 512, device=device)
    with gemcut.enabled(), counting("add", "mul", "copy_", "cat", "sum") as counted:
        x + x, x * 2, x.T * x.T, x.clone(), torch.cat([x, x]), x.sum(), x[:2, :3] + x[0, :3]
    assert counted == {}


def test_bad_calls_raise_stocks_errors_and_write_nothing():
    x, y = torch.randint(1, 9, (5000, 3)), torch.tensor([1, 0, 2])
    before = x.clone()
    for operator, reason, call, text in [
        ("floor_divide", "arguments", lambda: x // y, "ZeroDivisionError"),
        ("remainder", "arguments", lambda: x.clone().remainder_(y), "ZeroDivisionError"),
        ("remainder", "arguments", lambda: x.remainder_(0), "ZeroDivisionError"),
        ("add", "arguments", lambda: x.add_(y.float()), "can't be cast"),
        ("add", "arguments", lambda: x + y[:2], "must match"),
        ("add", "overlap", lambda: x[0].expand(5000, 3).add_(before), "more than one element"),
        ("sub", "dtype", lambda: x - y.bool(), "Subtraction"),
    ]:
        with falling_back(operator, reason), pytest.raises(RuntimeError, match=text):
            call()
    assert x.equal(before)


def test_strict_mode_keeps_stocks_nans_and_zeros():
    x, y = (make(shape, torch.float32, "special") for shape in ((4000, 3), (4000, 1)))
    zeros = torch.tensor([0.0, -0.0, 0.0])
    for operator, call, verdict in [
        ("add", lambda: x + y, "strict"),
        ("add", lambda: x.nan_to_num(0, 1, 1) + zeros, "calls"),
        ("add", lambda: x.clone().add_(y), "strict"),
        ("maximum", lambda: x.nan_to_num().maximum(zeros), "strict"),
        ("maximum", lambda: x.nan_to_num().abs().maximum(zeros.abs()), "calls"),
    ]:
        expected = call()
        with gemcut.enabled(strict=True), counting(operator) as counted:
            actual = call()
        assert_same_bits(actual, expected)
        assert counted == {(operator, verdict): 1}


@pytest.mark.huge
def test_past_2_to_the_31_elements(device):
    x = torch.ones(2**29 + 7, 4, dtype=torch.uint8, device=device)
    with ours("add", "copy_", "sum", "cat", "pad"):
        x += torch.arange(4, dtype=torch.uint8, device=device)
        assert x.T.contiguous()[:, -1].tolist() == [1, 2, 3, 4]
        assert x.sum().item() == 10 * len(x)
        assert torch.cat([x, x[:, :1]], 1)[-1].tolist() == [1, 2, 3, 4, 1]
        assert torch.nn.functional.pad(x, (1, 0))[-1].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_a_million_roots_are_stocks_however_it_rounds_them(device, dtype):
    x = torch.rand(2_000_000, dtype=dtype, device=device)[::2]
    assert_as_stock(x.sqrt)
