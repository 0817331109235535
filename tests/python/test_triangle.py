"""triu and tril: results against NumPy, and everything else against stock."""

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from support import (
    FLOATS,
    INTEGERS,
    WIDE_UNSIGNED,
    assert_same_bits,
    assert_same_strides,
    falling_back,
    make,
    ours,
    outcome_of,
    strided_tensors,
)

FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2]
DTYPES = [torch.bool, *INTEGERS, *WIDE_UNSIGNED, *FLOAT8, *FLOATS, torch.cfloat, torch.cdouble]

each_side = pytest.mark.parametrize("name", ["triu", "tril"])


def bytes_of(x):
    """With a first dimension for the bytes of an element."""
    flat = torch.empty(x.numel(), dtype=x.dtype)
    flat.view(x.shape).copy_(x)
    return np.moveaxis(flat.view(torch.uint8).numpy().reshape(*x.shape, x.element_size()), -1, 0)


def any_bits(shape, dtype, device):
    size = (*shape[:-1], shape[-1] * dtype.itemsize)
    top = 2 if dtype == torch.bool else 256
    return torch.randint(top, size, dtype=torch.uint8, device=device).view(dtype)


def check_copy(name, x, diagonal):
    with ours(name):
        result = getattr(torch, name)(x, diagonal)
    assert (result.dtype, result.is_contiguous()) == (x.dtype, True)
    np.testing.assert_array_equal(bytes_of(result), getattr(np, name)(bytes_of(x), diagonal))


def check_in_place(name, x, diagonal):
    expected = getattr(np, name)(bytes_of(x), diagonal)
    with ours(f"{name}_"):
        assert getattr(x, f"{name}_")(diagonal) is x
    np.testing.assert_array_equal(bytes_of(x), expected)


@each_side
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_small_cases_of_every_dtype(device, name, dtype):
    for layout in (
        lambda x: x,
        lambda x: x.mT,
        lambda x: x[1:, 3:, 1:-2],
        lambda x: x[:, ::2, ::3],
        lambda x: x.permute(2, 0, 1),
        lambda x: x[:1].expand(4, -1, -1),
    ):
        x = layout(any_bits((3, 37, 70), dtype, device))
        check_copy(name, x, 2)
        check_in_place(name, x, -1)


@each_side
@settings(max_examples=200)
@given(data=st.data())
def test_any_layout(device, name, data):
    x = data.draw(strided_tensors([torch.uint8, *FLOATS], device, kinds=["any bits"]))
    assume(x.dim() >= 2)
    check_copy(name, x, data.draw(st.integers(-x.size(-2) - 1, x.size(-1) + 1)))


@each_side
@pytest.mark.parametrize(
    "call",
    [
        lambda name, x: getattr(x, name)(),
        lambda name, x: getattr(torch, name)(x, diagonal=-2, out=x.new_empty(0)),
        lambda name, x: getattr(torch, name)(x, 1, out=x.new_empty(2, 9, 40, 30).mT),
        lambda name, x: getattr(torch, name)(x[:0]),
        lambda name, x: getattr(torch, name)((x * 1j).conj()).imag,
    ],
)
def test_every_form_of_call(device, name, call):
    x = make((2, 9, 30, 40), torch.float32).to(device, memory_format=torch.channels_last)
    expected = call(name, x)
    with ours(name):
        actual = call(name, x)
    assert_same_bits(actual, expected)
    assert_same_strides(actual, expected)


def test_the_gaps_of_a_strided_target_stay(device):
    x, wide = torch.ones(2, 2, device=device), torch.full((2, 4), 7.0, device=device)
    with ours("triu", "tril_"):
        torch.triu(x, out=wide[:, ::2])
        assert wide.tolist() == [[1, 7, 1, 7], [0, 7, 1, 7]]
        wide[:, 1::2].tril_()
        assert wide.tolist() == [[1, 7, 1, 0], [0, 7, 1, 7]]


@pytest.mark.parametrize(
    ("operator", "reason", "call"),
    [
        ("triu", "arguments", lambda x: x[0].triu()),
        ("tril_", "arguments", lambda x: x[0, 0].tril_()),
        ("tril", "arguments", lambda x: torch.tril(x, out=x.double())),
        ("triu", "overlap", lambda x: torch.triu(x, out=x)),
        ("triu_", "overlap", lambda x: x.as_strided((2, 2, 2), (1, 3, 1)).triu_()),
        ("tril", "dimensions", lambda x: x.cdouble().view([1] * 14 + [2, 3]).tril().flatten()),
    ],
)
def test_what_we_decline_does_what_stock_does(device, operator, reason, call):
    expected = outcome_of(call, torch.ones(2, 3, device=device))
    with falling_back(operator, reason):
        assert outcome_of(call, torch.ones(2, 3, device=device)) == expected


@pytest.mark.parametrize(
    ("operator", "call"), [("triu", lambda x: x.triu(1)), ("tril_", lambda x: x.clone().tril_(-1))]
)
def test_gradients(device, operator, call):
    x = torch.randn(2, 4, 5, dtype=torch.float64, device=device, requires_grad=True)
    with ours(operator):
        assert torch.autograd.gradcheck(call, x, check_forward_ad=True)


def test_a_transposed_input_is_not_copied(gpu):
    x = torch.ones(2048, 2048, device=gpu).mT
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with ours("triu"):
        x.triu()
    assert torch.cuda.max_memory_allocated() - before == x.nbytes


@pytest.mark.huge
def test_matrix_past_2_to_32_elements(device):
    side = 2**16 + 3
    x = torch.ones(side, side, dtype=torch.uint8, device=device)
    with ours("triu", "tril", "triu_"):
        results = x.triu(2), x.mT.triu(2), x.tril(-2).mT, x[:, 1:].triu(1), x.triu_(2)
    for result in results:
        for row in (0, side // 2 + 1, side - 3, side - 1):
            kept = max(side - row - 2, 0)
            assert result[row].sum().item() == result[row].flip(0)[:kept].sum().item() == kept
