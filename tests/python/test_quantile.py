"""quantile and nanquantile: the installed PyTorch's arithmetic to the bit, and its gradients."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx

import gemcut
from support import (
    assert_same_strides,
    dims_of,
    falling_back,
    make,
    numbers,
    ours,
    outcome_of,
    run_python,
    strided_tensors,
)

INTERPOLATIONS = ["linear", "lower", "higher", "nearest", "midpoint"]
each_operator = pytest.mark.parametrize("operator", ["quantile", "nanquantile"])
each_interpolation = pytest.mark.parametrize("interpolation", INTERPOLATIONS)
fractions = st.floats(0, 1) | st.sampled_from([0.0, 0.1, 0.5, 0.7, 1.0])


def assert_same_numbers(actual, expected):
    """The contract leaves a NaN's payload and a zero's sign free here."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(numbers(actual), numbers(expected))


def check_against_stock(operator, x, *args, **kwargs):
    # Stock's CUDA sort puts a NaN with the sign bit set first.
    tame = torch.where(x.isnan(), math.nan, x)
    expected = getattr(torch, operator)(tame, *args, **kwargs)
    with ours(operator):
        actual = getattr(torch, operator)(x, *args, **kwargs)
        tracked = getattr(torch, operator)(x.detach().requires_grad_(), *args, **kwargs)
    assert_same_numbers(actual, expected)
    assert_same_numbers(tracked, expected)
    assert_same_strides(actual, expected)


@each_operator
@settings(max_examples=300)
@given(data=st.data())
def test_any_call_gives_stocks_bits(device, operator, data):
    x = data.draw(strided_tensors([torch.float32, torch.float64], device, min_size=1))
    q = data.draw(fractions | st.lists(fractions, min_size=1, max_size=12))
    if isinstance(q, list) or data.draw(st.booleans()):
        q = torch.tensor(q, dtype=x.dtype, device=device)
    dim, keepdim = data.draw(st.none() | dims_of(x)), data.draw(st.booleans())
    check_against_stock(
        operator, x, q, dim, keepdim, interpolation=data.draw(st.sampled_from(INTERPOLATIONS))
    )


@each_operator
@each_interpolation
@pytest.mark.parametrize("count", [0, 3, 1000])
def test_long_rows_with_nans(device, operator, interpolation, count):
    x = torch.randn(3, 150_001, device=device)
    x[1, ::7] = x[2] = math.nan
    check_against_stock(
        operator, x, torch.rand(count, device=device), 1, interpolation=interpolation
    )


def test_stocks_kernels_for_old_processors_are_matched_too():
    code = """
import torch, gemcut
x, q = torch.randn(99), torch.rand(1000)
with gemcut.enabled():
    ours = x.quantile(q)
assert torch.equal(ours, x.quantile(q))
"""
    done = run_python("-c", code, ATEN_CPU_CAPABILITY="default")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("q", [0.1, 0.5, 0.9003])
def test_16_bit_floats_interpolate_in_float32_and_round_once(device, dtype, q):
    x = make((20_000, 2), dtype, "any bits").to(device)
    lower, upper = torch.where(x.isnan(), math.nan, x.float()).sort().values.unbind(1)
    expected = lower.lerp(upper, torch.tensor(q, device=device)).to(dtype)
    with ours("quantile"):
        assert_same_numbers(x.quantile(q, 1), expected)
        assert_same_numbers(x.requires_grad_().quantile(q, 1), expected)


def test_a_16_bit_floats_rank_comes_from_the_unrounded_q(device):
    x = torch.zeros(10_001, dtype=torch.bfloat16, device=device)
    x[9003:] = 1
    with ours("quantile"):
        assert [x.quantile(q, interpolation="lower").item() for q in (0.90025, 0.90035)] == [0, 1]


@each_operator
@pytest.mark.parametrize("shape", [(0,), (2, 3)], ids=str)
def test_out(device, operator, shape):
    x, q = torch.randn(3, 9, device=device), torch.tensor([0.8, 0.1], device=device)
    out = torch.empty(shape, device=device)
    with ours(operator):
        assert getattr(torch, operator)(x, q, 1, out=out) is out
    assert_same_numbers(out, x.quantile(q, 1))


@each_operator
@each_interpolation
@pytest.mark.parametrize("dim", [None, 0, 1])
def test_gradients_are_stocks(device, operator, interpolation, dim):
    x = torch.randn(4, 3, 5, dtype=torch.float64, device=device).transpose(0, 2)
    if dim is not None:
        x[1, 1, 1] = math.nan
    q = torch.tensor([0.3, 0.9, 0.3], dtype=x.dtype, device=device)

    def gradients():
        inputs = x.clone().requires_grad_(), q.clone().requires_grad_()
        result = getattr(torch, operator)(*inputs, dim, interpolation=interpolation)
        weights = torch.arange(result.numel(), device=device).view(result.shape)
        return torch.autograd.grad((result * weights).sum(), inputs, materialize_grads=True)

    expected = gradients()
    with ours(operator):
        torch.testing.assert_close(gradients(), expected, equal_nan=True)


def test_higher_and_forward_derivatives(device):
    x = torch.randn(3, 7, dtype=torch.float64, device=device, requires_grad=True)
    q = torch.tensor([0.3, 0.55], dtype=x.dtype, device=device, requires_grad=True)
    with gemcut.enabled():
        assert torch.autograd.gradcheck(
            lambda *both: torch.quantile(*both, 1), (x, q), check_forward_ad=True
        )
        assert torch.autograd.gradgradcheck(lambda *both: torch.quantile(*both, 1) ** 2, (x, q))


@pytest.mark.parametrize(
    "transform",
    [
        torch.vmap,
        torch.func.jacrev,
        torch.func.jacfwd,
        torch.func.functionalize,
        torch.inference_mode(),
        lambda call: lambda x: make_fx(call)(x)(x),
        lambda call: lambda x: call(torch._neg_view(x)),
    ],
)
def test_transforms_give_what_they_give_with_stock(device, transform):
    x = torch.randn(4, 9, device=device)

    def call():
        return transform(lambda t: t.quantile(0.3, -1))(x)

    expected = outcome_of(call)
    with gemcut.enabled():
        assert outcome_of(call) == expected


@pytest.mark.parametrize(
    ("reason", "call"),
    [
        ("arguments", lambda x: x.quantile(1.0000000001)),
        ("arguments", lambda x: x.quantile(math.nan)),
        ("arguments", lambda x: x.cpu().quantile(torch.tensor([0.5, -0.1]))),
        ("arguments", lambda x: x.quantile(x[0].double())),
        ("arguments", lambda x: x.quantile(x)),
        ("arguments", lambda x: x.quantile(0.5, interpolation="cubic")),
        ("arguments", lambda x: x.quantile(0.5, 2)),
        ("arguments", lambda x: x[:0].quantile(0.5, 1)),
        ("arguments", lambda x: torch.quantile(x, 0.5, out=x.double())),
        ("dtype", lambda x: x.int().quantile(0.5)),
    ],
)
def test_what_we_decline_does_what_stock_does(device, reason, call):
    expected = outcome_of(call, torch.ones(2, 3, device=device))
    with falling_back("quantile", reason):
        assert outcome_of(call, torch.ones(2, 3, device=device)) == expected


@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize("dim", [0, 1, 2, None])
def test_results_that_need_a_gradient_have_stocks_strides(device, dim, keepdim):
    x = torch.randn(3, 4, 5, device=device, requires_grad=True)
    q = torch.tensor([0.2, 0.9], device=device)
    expected = x.quantile(q, dim, keepdim)
    with ours("quantile"):
        assert_same_strides(x.quantile(q, dim, keepdim), expected)
