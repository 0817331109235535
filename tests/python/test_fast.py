"""What the fast tier promises for all its operators."""

import functools
import json
import math

import pytest
import torch
import torch.nn.functional as F

import gemcut
from accuracy import assert_as_accurate, fast, is_as_accurate
from gemcut import _operators
from support import assert_same_bits, counting, outcome_of, run_python

ROWS, LENGTH = 24, 320


def other(x, *shape):
    """The same numbers in every call, which every dtype holds."""
    numbers = torch.randn(shape, generator=torch.Generator().manual_seed(1))
    return (numbers * 16).round().div(16).to(x)


def classes(x):
    return torch.full(x.shape[:1], 7, device=x.device)


def odd_places(x):
    return (torch.arange(LENGTH) % 2).to(x).repeat(len(x), 1)


def in_heads(x):
    return x.view(len(x), 4, -1, 16)


def grouped(x):
    ends = torch.tensor([len(x), len(x)], dtype=torch.int32)
    weights = other(x, 2, LENGTH, 8)
    return x @ weights[0] if x.dtype == torch.float64 else torch._grouped_mm(x, weights, ends)


# Each takes rows of LENGTH, and gives a result for each row.
CALLS = {
    "sum": lambda x: x.sum(1),
    "mean": lambda x: x.view(-1, 10, 32).mean((1, 2)),
    "prod": lambda x: x[:, :9].prod(1),
    "var": lambda x: x.var(1),
    "std": lambda x: x.std(1, correction=0),
    "var_mean": lambda x: torch.var_mean(x, 1)[1],
    "std_mean": lambda x: torch.std_mean(x.T, 0)[0],
    "norm": lambda x: x.norm(dim=1),
    "logsumexp": lambda x: x.logsumexp(1),
    "softmax": lambda x: x.softmax(1),
    "log_softmax": lambda x: x.view(-1, 20, 16).log_softmax(1),
    "layer_norm": lambda x: F.layer_norm(x, (LENGTH,), other(x, LENGTH), other(x, LENGTH)),
    "group_norm": lambda x: F.group_norm(x.view(-1, 8, 40), 2, other(x, 8), other(x, 8)),
    "rms_norm": lambda x: F.rms_norm(x, (LENGTH,), other(x, LENGTH), 1e-6),
    "instance_norm": lambda x: F.instance_norm(x.view(-1, 4, 80), weight=other(x, 4)),
    "cross_entropy": lambda x: F.cross_entropy(x, classes(x), reduction="none"),
    "nll_loss": lambda x: F.nll_loss(x, classes(x), other(x, LENGTH), reduction="none"),
    "gelu": lambda x: F.gelu(x, approximate="tanh"),
    "mish": F.mish,
    "softplus": lambda x: F.softplus(x, 2, 5),
    "elu": F.selu,
    "tanh": torch.tanh,
    "logsigmoid": F.logsigmoid,
    "logaddexp": lambda x: x.logaddexp(other(x, LENGTH)),
    **{name: getattr(torch, name) for name in ("sinh", "cosh", "asinh", "sinc", "lgamma")},
    "atan": torch.atan,
    **{name: lambda x, name=name: getattr(x.frac(), name)() for name in ("asin", "acos")},
    "acosh": lambda x: (x.abs() + 2).acosh(),
    "digamma": lambda x: (x.abs() + 1).digamma(),
    "xlogy": lambda x: x.xlogy(other(x, LENGTH).abs() + 1),
    "xlog1py": lambda x: torch.special.xlog1py(x, other(x, LENGTH).abs()),
    "binary_cross_entropy": lambda x: F.binary_cross_entropy(
        x.nan_to_num().frac().abs(), odd_places(x), reduction="none"
    ),
    "binary_cross_entropy_with_logits": lambda x: F.binary_cross_entropy_with_logits(
        x, odd_places(x), other(x, LENGTH), reduction="none"
    ),
    "soft_margin_loss": lambda x: F.soft_margin_loss(
        x.clamp(-9, 9), odd_places(x) * 2 - 1, reduction="none"
    ),
    "mm": lambda x: x @ other(x, LENGTH, 70),
    "addmm": lambda x: torch.addmm(other(x, 70), x, other(x, 70, LENGTH).T, beta=2, alpha=0.5),
    "bmm": lambda x: x.view(-1, 80, 4)[:, :4] @ x.view(-1, 4, 80)[..., :4],
    "baddbmm": lambda x: x[:, None, :20].baddbmm(x[:, None, :16], x.view(-1, 16, 20)),
    "linear": lambda x: F.linear(x[:, None], other(x, 70, LENGTH), other(x, 70)),
    "mv": lambda x: x @ other(x, LENGTH),
    "_grouped_mm": grouped,
    "cdist": lambda x: torch.cdist(x, other(x, 70, LENGTH), p=1),
    "conv1d": lambda x: F.conv1d(
        x.view(-1, 4, 80), other(x, 4, 1, 3), other(x, 4), padding=2, groups=4
    ),
    "scaled_dot_product_attention": lambda x: F.scaled_dot_product_attention(
        in_heads(x)[:, :, :1].contiguous(), in_heads(x)[:, :2], in_heads(x)[:, 2:], enable_gqa=True
    ),
}
PRODUCTS = _operators.named("product")
ACTIVATIONS = _operators.named("activation")
OF_FLOAT32 = {each.name for each in _operators.OPERATORS if each.dtypes == ("float32",)}
each_operator = pytest.mark.parametrize("operator", CALLS)


def rows_for(operator, device, dtype=torch.float32):
    is_for_stock = (
        (operator in PRODUCTS and dtype == torch.float64)
        or (operator in ACTIVATIONS and (dtype == torch.float64 or device != "cpu"))
        or (operator == "tanh" and dtype == torch.float32)
        or (operator in OF_FLOAT32 and dtype != torch.float32)
        or (operator == "_grouped_mm" and device != "cpu")
    )
    if is_for_stock:
        pytest.skip("stock keeps it")
    return torch.randn(ROWS, LENGTH).to(device, dtype)


def test_every_fast_operator_has_a_call():
    assert set(CALLS) == {
        each.title for each in _operators.OPERATORS if each.is_fast and each.overloads
    }


@each_operator
@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str
)
def test_as_accurate_as_stock(device, operator, dtype):
    x = rows_for(operator, device, dtype)
    outliers = x * torch.where(torch.rand_like(x) < 0.01, 30, 1)
    if "attention" in operator:  # Or the luck of one huge score's rounding would decide.
        outliers = (outliers * 16).round() / 16
    for data in x, outliers, x + 2:
        assert_as_accurate(
            operator, CALLS[operator], data, least_scale=LENGTH**0.5 * (operator in ("sum", "mv"))
        )


@each_operator
def test_plain_enable_keeps_stocks_bits(device, operator):
    x = rows_for(operator, device)
    expected = CALLS[operator](x)
    with gemcut.enabled(fast=True):
        pass  # The hooks are in place now.
    with gemcut.enabled(), counting(operator) as counted:
        assert_same_bits(CALLS[operator](x), expected)
    assert (operator, "calls") not in counted


@each_operator
def test_a_nan_reaches_what_it_does_in_stock(device, operator):
    x = rows_for(operator, device)
    # Stock's attention may take a query whose scores are all NaN for one that sees no key.
    x[3, 200 if "attention" in operator else 7] = math.nan
    expected = CALLS[operator](x).isnan()
    with fast(operator):
        assert torch.equal(CALLS[operator](x).isnan(), expected)


@each_operator
def test_threads_change_no_bit(operator):
    x = rows_for(operator, "cpu").repeat(40, 1)
    before, results = torch.get_num_threads(), []
    try:
        for threads in 1, 2, 5:
            torch.set_num_threads(threads)
            with fast(operator):
                results.append(CALLS[operator](x))
    finally:
        torch.set_num_threads(before)
    for each in results[1:]:
        assert_same_bits(each, results[0])


@each_operator
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_invariant_rows_ignore_their_companions(device, operator, dtype):
    if device != "cpu" and operator in PRODUCTS:
        pytest.skip("not promised")
    x = rows_for(operator, device, dtype).repeat(5, 1)
    with gemcut.enabled(invariant=True), counting(operator) as counted:
        whole = CALLS[operator](x)
        for rows in slice(0, 1), slice(5, 8), slice(17, 54):
            assert_same_bits(CALLS[operator](x[rows].clone()), whole[rows])
    assert counted[operator, "calls"] == 4


@pytest.mark.parametrize("operator", ["softmax", "log_softmax", "logsumexp"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_invariant_short_rows_ignore_infinite_companions(device, operator, dtype):
    x = (torch.randn(999, 19, device=device) * 3).to(dtype)
    spoilt = x.clone()
    spoilt[0::6], spoilt[3::6, 4] = -math.inf, math.inf
    call = getattr(torch, operator)
    with fast(operator, invariant=True):
        assert_same_bits(call(spoilt, 1)[1::3], call(x, 1)[1::3])


@each_operator
def test_gradients_follow_stocks(device, operator):
    x = rows_for(operator, device).requires_grad_()

    def gradient():
        result = CALLS[operator](x)
        return torch.autograd.grad(result, x, other(result, *result.shape))[0]

    expected = gradient()
    with fast():
        torch.testing.assert_close(gradient(), expected, rtol=1e-3, atol=1e-4)


@each_operator
def test_autocast_and_vmap_give_what_they_did(device, operator):
    x = rows_for(operator, device)
    calls = [torch.autocast(device, torch.bfloat16)(CALLS[operator])]
    if operator not in ("_grouped_mm", "scaled_dot_product_attention"):
        calls.append(
            lambda x: torch.vmap(CALLS[operator], randomness="same")(x.view(2, -1, LENGTH))
        )
    for call in calls:
        expected = call(x)
        with fast():
            torch.testing.assert_close(call(x), expected, rtol=0.02, atol=0.1)


@each_operator
def test_check_mode_finds_no_difference(device, operator):
    x = rows_for(operator, device)
    with fast(operator, check=True):  # A difference is a warning, and so an error here.
        CALLS[operator](x)


@each_operator
@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_no_rows_and_bad_dtypes_end_as_in_stock(device, operator):
    x = rows_for(operator, device)
    for bad in x[:0], x.int():
        expected = outcome_of(CALLS[operator], bad)
        with fast():
            assert outcome_of(CALLS[operator], bad) == expected


def test_check_mode_allows_for_the_error_of_stocks_long_float64_sums():
    x = torch.randn(1_000_000, dtype=torch.float64).relu()
    with fast("var", "softmax", check=True):
        variance, shares = x.var(correction=0), x.softmax(0)
    mean = math.fsum(x.tolist()) / len(x)
    assert variance == pytest.approx(math.fsum(((x - mean) ** 2).tolist()) / len(x), rel=1e-14)
    assert math.fsum(shares.tolist()) == pytest.approx(1, rel=1e-13)


def test_check_mode_passes_norms_of_equal_rows():
    with fast("layer_norm", check=True):
        for row in torch.randn(40, 96):
            F.layer_norm((row - row.mean()).expand(200, -1), (96,))


@pytest.mark.parametrize(
    ("operator", "call"),
    [
        ("layer_norm", lambda x, weight: F.layer_norm(x, weight.shape, weight)),
        ("rms_norm", lambda x, weight: F.rms_norm(x, weight.shape, weight)),
        ("softmax", lambda x, weight: x.softmax(1)),
    ],
)
@pytest.mark.parametrize(("length", "step"), [(14, 1), (16, 1), (64, 2), (256, 2)])
def test_the_worst_of_very_many_rows_keeps_to_the_rule(device, operator, call, length, step):
    rows = (1 << (21 if device == "cpu" else 25)) // length
    x = torch.randn(rows, length * step, device=device)[:, ::step]
    with fast(operator, check=True):
        call(x, torch.randn(length, device=device))


@pytest.mark.parametrize(
    ("operator", "call"),
    [
        ("layer_norm", lambda x, weight: F.layer_norm(x, weight.shape, weight, weight)),
        ("rms_norm", lambda x, weight: F.rms_norm(x, weight.shape, weight)),
        ("softmax", lambda x, weight: x.softmax(1)),
        ("log_softmax", lambda x, weight: x.log_softmax(1)),
        ("var", lambda x, weight: x.var(1)),
    ],
)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_rows_that_a_block_or_a_cluster_holds(gpu, operator, call, dtype):
    few = [(rows, length) for rows in (1, 25, 99) for length in (32_776, 50_257, 160_000)]
    many = [(70_000, 256), (9000, 2056), (520, 33_000), (340, 50_257), (96, 400_000), (96, 10**6)]
    for rows, length in few + many:
        x = (torch.randn(rows, length, device=gpu) * 3 + 2).to(dtype)
        with fast(operator, check=True):
            call(x, x[0].flip(0))


def test_no_block_of_a_cluster_ends_while_another_reads_it(gpu):
    x = torch.randn(24, 20_000, device=gpu).bfloat16()
    with fast("sum"):
        sums = torch.stack([x.sum(1) for _ in range(20_000)])
    assert_same_bits(sums, sums[:1].expand_as(sums).contiguous())


@pytest.mark.parametrize(
    ("operator", "call"),
    [("instance_norm", F.instance_norm), ("softmax", lambda x: x.softmax(1))],
)
def test_a_large_input_with_its_channels_last(device, operator, call):
    x = torch.randn(3, 70, 67, 80, device=device).contiguous(memory_format=torch.channels_last)
    with fast(operator, check=True):
        call(x)


def test_the_float32_statistics_of_very_many_narrow_rows_keep_to_the_rule(device):
    x = torch.randn(1 << (19 if device == "cpu" else 25), 3, device=device).bfloat16()
    with fast("layer_norm", check=True):
        F.layer_norm(x, (3,))


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str
)
@pytest.mark.parametrize("length", [3, 49, 1001, 151_889])
def test_only_equal_elements_have_no_deviation(device, dtype, length):
    x = (torch.rand(40, 1, dtype=dtype, device=device) * 900 + 100).repeat(1, length)
    for rows in x, x.T.contiguous().T:
        with fast("std"):
            assert not rows.std(1).any()
            rows[:, 1] = rows[:, 0].nextafter(rows[:, 0] * 2)
            assert rows.std(1).all()
        rows[:, 1] = rows[:, 0]


@pytest.mark.parametrize("length", [301, 5000, 70_000])
@pytest.mark.parametrize("dim", [0, 1])
def test_a_peak_swallows_no_term_of_a_softmax(length, dim):
    logits = torch.full((length, 70), -17.5)  # In float32, 1 + exp(-17.5) is 1.
    logits[0] = 0
    logits = logits.movedim(0, dim).contiguous()
    with fast("softmax"):
        shares = logits.softmax(dim)
    torch.testing.assert_close(shares.double(), logits.double().softmax(dim), rtol=3e-7, atol=0)


def dropping_the_tail(x):
    return x[:, :-1].sum(1)


def in_16_bits(x):
    return functools.reduce(torch.add, x.bfloat16().unbind(1)).to(x.dtype)


@pytest.mark.parametrize("faulty", [dropping_the_tail, in_16_bits])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_the_rule_catches_planted_faults(faulty, dtype):
    x = torch.randn(200, LENGTH).to(dtype)
    assert is_as_accurate(x.double().sum(1).to(dtype), x.sum(1), x.double().sum(1))
    assert not is_as_accurate(faulty(x), x.sum(1), x.double().sum(1))


def test_check_mode_catches_a_planted_fault():
    # The reference is another library's kernel, which drops the tail.
    code = """
import torch, gemcut
library = torch.library.Library("aten", "IMPL")
library.impl("logsumexp", lambda x, dim, keepdim=False: x[:, :-1].exp().sum(1).log(), "CPU")
gemcut.enable(fast=True, check=True)
torch.randn(100, 300).logsumexp(1)
"""
    assert (
        "logsumexp differs from stock: result 0 has a largest error"
        in run_python("-c", code).stderr
    )


def test_settings_that_contradict_each_other_are_refused(monkeypatch):
    for settings in (
        {"fast": True, "strict": True},
        {"invariant": True, "strict": True},
        {"invariant": True, "fast": False},
    ):
        with pytest.raises(ValueError, match="can't go with"):
            gemcut.enable(**settings)
    with pytest.raises(ValueError, match="'softmax' is of the fast tier"):
        gemcut.enable(only="softmax")
    monkeypatch.setenv("GEMCUT_FAST", "1")
    with pytest.raises(ValueError, match="can't go with"):
        gemcut.enable(strict=True)
    assert not gemcut.is_enabled()


def test_sum_is_one_name_for_both_tiers():
    floats, bools = torch.randn(3, 5000), torch.ones(3, 5000, dtype=torch.bool)
    for settings, calls in ({"only": "sum"}, 2), ({"exclude": "sum"}, 0), ({"only": "reduce"}, 1):
        with fast(**settings), counting("sum") as counted:
            floats.sum(1), bools.sum(1)
        assert counted.get(("sum", "calls"), 0) == calls


@pytest.mark.parametrize(("options", "calls"), [(["--invariant"], 1), (["--fast"], 1), ([], 0)])
def test_gemcut_run_passes_the_tier_on(tmp_path, options, calls):
    script = tmp_path / "program.py"
    script.write_text(
        "import json, torch, gemcut; torch.randn(999, 99).logsumexp(1)\n"
        "print(json.dumps(gemcut.stats()))"
    )
    done = run_python("-m", "gemcut", "run", *options, script)
    assert json.loads(done.stdout)["logsumexp"]["calls"] == calls


def test_rms_norm_keeps_channels_last():
    x = torch.randn(3, 5, 7, 64).contiguous(memory_format=torch.channels_last)
    assert_as_accurate("rms_norm", lambda x: F.rms_norm(x, (64,), eps=1e-6), x)
