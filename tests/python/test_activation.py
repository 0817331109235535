"""The activation family and the gradients of softmax. test_fast.py covers the whole tier."""

import functools
import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

import gemcut
from accuracy import assert_as_accurate, fast
from gemcut import _operators
from support import counting, laid_out, outcome_of

aten = torch.ops.aten
NARROW = [torch.float16, torch.bfloat16, torch.float32]
OF_FLOAT32 = sorted(
    each.name
    for each in _operators.OPERATORS
    if each.family == "activation" and each.dtypes == ("float32",)
)
SPECIAL_FUNCTIONS = [*OF_FLOAT32, "asinh", "acosh", "sinc", "lgamma", "digamma"]
# Each takes any two tensors of one shape.
CURVES = [
    ("gelu", lambda x, y: F.gelu(x, approximate="tanh")),
    ("gelu", lambda x, y: aten.gelu_backward(y, x, approximate="tanh")),
    ("mish", lambda x, y: F.mish(x)),
    ("mish", lambda x, y: aten.mish_backward(y, x)),
    ("softplus", lambda x, y: F.softplus(x)),
    ("softplus", lambda x, y: F.softplus(x, -0.5, 1)),
    ("elu", lambda x, y: F.elu(x, 0.25)),
    ("elu", lambda x, y: F.selu(x)),
    ("logsigmoid", lambda x, y: F.logsigmoid(x)),
    ("logaddexp", torch.logaddexp),
    *((name, lambda x, y, name=name: getattr(x, name)()) for name in SPECIAL_FUNCTIONS),
    ("xlogy", torch.xlogy),
    ("xlog1py", torch.special.xlog1py),
]
SPECIALS = [
    -math.inf,
    -1e4,
    -80,
    -20,
    -1,
    -1e-30,
    -0.0,
    0.0,
    1e-30,
    1,
    20,
    100,
    1e4,
    math.inf,
    math.nan,
]
LOSSES = [F.binary_cross_entropy, F.binary_cross_entropy_with_logits]


@settings(max_examples=150)
@given(data=st.data())
def test_curves_in_any_layout(data):
    operator, call = data.draw(st.sampled_from(CURVES))
    shape = [*data.draw(st.lists(st.integers(1, 5), max_size=2)), data.draw(st.integers(64, 300))]
    dtype, spread = data.draw(st.sampled_from(NARROW)), data.draw(st.sampled_from([0.01, 1, 9]))
    dtype = torch.float32 if operator in OF_FLOAT32 else dtype
    x, y = (data.draw(laid_out((torch.randn(shape) * spread).to(dtype), False)) for _ in range(2))
    assert_as_accurate(operator, call, x, y)


@pytest.mark.parametrize(("operator", "call"), CURVES)
def test_special_values_give_what_they_do_in_stock(operator, call):
    x, y = (each.contiguous() for each in torch.cartesian_prod(*[torch.tensor(SPECIALS)] * 2).T)
    expected = call(x, y)
    with fast(operator):
        torch.testing.assert_close(call(x, y), expected, equal_nan=True)


@pytest.mark.parametrize("dtype", NARROW[:2], ids=str)
def test_tanh_of_every_16_bit_number(dtype):
    x = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    with fast("tanh"):
        actual = x.tanh()
    expected = x.double().tanh().to(dtype)
    torch.testing.assert_close(
        actual, expected, rtol=torch.finfo(dtype).eps, atol=0, equal_nan=True
    )


@pytest.mark.parametrize("name", SPECIAL_FUNCTIONS)
def test_special_functions_are_within_a_unit_for_any_bits(name):
    any_bits = torch.randint(-(2**31), 2**31, (200_000,), dtype=torch.int32).view(torch.float32)
    near_integers = torch.arange(-6, 7)[:, None] + torch.arange(-3000, 3000) * 2.0**-24
    x = torch.cat([any_bits, near_integers.flatten(), torch.randn(100_000) * 30])
    if name == "sinc":  # The reference rounds pi x.
        x = x[x.abs() < 100]
    with fast(name):
        actual = getattr(x, name)()
    torch.testing.assert_close(
        actual,
        getattr(x.double(), name)().float(),
        rtol=2**-23,
        atol=1e-12 if name in ("sinc", "digamma") else 0,
        equal_nan=True,
    )


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("dtype", NARROW, ids=str)
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_losses_with_and_without_weights(loss, dtype, reduction):
    x, targets, weights = (torch.rand(shape).to(dtype) for shape in [(70, 90), (70, 90), (90,)])
    call = functools.partial(loss, reduction=reduction)
    assert_as_accurate(loss.__name__, call, x, targets.round())
    assert_as_accurate(loss.__name__, call, x, targets, weights)
    if reduction != "none":
        assert_as_accurate(loss.__name__, call, x.T, targets.T.contiguous(), weights[:, None])


@pytest.mark.parametrize("loss", LOSSES)
def test_losses_at_the_ends_of_their_range(loss):
    ends = [0, 1e-44, 1e-30, 0.5, 1 - 2**-24, 1] if loss is F.binary_cross_entropy else SPECIALS
    pairs = torch.cartesian_prod(torch.tensor(ends), torch.tensor([0, 0.25, 1]))
    x, targets = (each.contiguous() for each in pairs.T)
    expected = loss(x, targets, reduction="none")
    with fast(loss.__name__):
        torch.testing.assert_close(loss(x, targets, reduction="none"), expected, equal_nan=True)


@pytest.mark.parametrize("bad", [-0.1, 1.1, math.nan])
@pytest.mark.parametrize("place", [0, 1])
def test_a_bad_probability_raises_stocks_error(bad, place):
    operands = torch.rand(2, 50_000)
    operands[place, 40_000] = bad
    call = functools.partial(aten.binary_cross_entropy, *operands)
    expected = outcome_of(call)
    with fast(), counting("binary_cross_entropy") as counted:
        assert outcome_of(call) == expected
    assert counted["binary_cross_entropy", "arguments"] == 1


@pytest.mark.parametrize("operator", ["softmax", "log_softmax"])
@pytest.mark.parametrize("length", [1, 2, 7, 15])
def test_gradients_of_a_softmax_of_short_rows(operator, length):
    backward = getattr(aten, f"_{operator}_backward_data")
    output = getattr(torch, operator)(torch.randn(3, 500, length) * 3, -1)
    for gradient in torch.randn_like(output), torch.randn(length, 500, 3).permute(2, 1, 0):
        assert_as_accurate(operator, lambda g, y: backward(g, y, -1, y.dtype), gradient, output)


def test_elu_is_left_to_stock_only_if_its_input_seems_positive():
    x = torch.rand(90, 7, 11).permute(1, 2, 0)
    for given_input, calls in (x, 0), (x - 0.5, 1), (x.bfloat16() - 0.5, 1):
        with gemcut.enabled(fast=True), counting("elu") as counted:
            F.elu(given_input)
        assert counted.get(("elu", "calls"), 0) == calls
