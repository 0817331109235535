"""What is particular to the product family under PyTorch."""

import math

import pytest
import torch
import torch.nn.functional as F

import gemcut
from accuracy import assert_as_accurate, fast
from support import assert_as_stock, assert_same_bits, counting, make

ATTENTION = "scaled_dot_product_attention"
each_dtype = pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str
)


@each_dtype
@pytest.mark.parametrize(
    ("rows", "columns", "depth"), [(1, 130, 4096), (7, 67, 1001), (70, 130, 2100)]
)
def test_both_weight_layouts(device, dtype, rows, columns, depth):
    x, w = make((rows, depth), dtype).to(device), make((columns, depth), dtype, seed=1).to(device)
    assert_as_accurate("linear", F.linear, x, w)
    assert_as_accurate("mm", torch.mm, x, w.T.contiguous())


@pytest.mark.parametrize("depth", [24, 48, 92])
@pytest.mark.parametrize("columns", [2, 8, 10])
def test_thin_float32_products_are_as_accurate_as_stocks_dot_products(columns, depth):
    assert_as_accurate("mm", torch.mm, torch.randn(8000, depth), torch.randn(depth, columns))


@pytest.mark.parametrize("columns", [5, 17, 37, 250])
def test_what_lies_between_a_matrixs_rows_reaches_no_result(columns):
    padded = torch.full((3000, columns + 2), math.nan)
    padded[:, :columns] = torch.randn(3000, columns)
    assert_as_accurate("mm", torch.mm, torch.randn(14, 3000), padded[:, :columns])


@pytest.mark.parametrize("keys", [4, 200])
@pytest.mark.parametrize("spread", [4, 12])
def test_large_float32_scores_keep_to_the_rule_in_every_call(device, keys, spread):
    for _ in range(100):
        q, k, v = (
            torch.randn(24, heads, n, 16, device=device) * spread
            for heads, n in [(4, 1), (2, keys), (2, keys)]
        )
        mask = torch.randn(1, keys, device=device)
        with fast(ATTENTION, check=True):
            F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)


@pytest.mark.parametrize("spread", [1e2, 1e3, 1e6, 1e15])
def test_a_vast_score_takes_all_the_weight(device, spread):
    q, k, v = (torch.randn(24, 4, n, 16, device=device) for n in (1, 300, 300))
    k[:, :, 7:8] = 9 * q
    with fast(ATTENTION):
        attended = F.scaled_dot_product_attention(q * spread, k * spread, v)
    torch.testing.assert_close(attended, v[:, :, 7:8], rtol=2e-7, atol=0)


@pytest.mark.parametrize("shape", [(2049, 1), (1, 65)])
def test_an_expanded_float32_factor_keeps_stocks_bits(shape):
    x, weight = torch.randn(9, 65), torch.randn(shape).expand(2049, 65)
    expected = F.linear(x, weight), x @ weight.T
    with gemcut.enabled(fast=True):
        assert_same_bits(F.linear(x, weight), expected[0])
        assert_same_bits(x @ weight.T, expected[1])


def test_an_addend_that_is_scaled_by_zero_is_not_read(device):
    x = torch.ones(4, 4, device=device)
    with fast("addmm"):
        assert torch.addmm(x * math.nan, x, x, beta=0).eq(4).all()


def test_products_of_bytes_are_exact_under_plain_enable():
    with counting("_int_mm") as counted:
        for kind in "any bits", "special":
            a, b = make((19, 1100), torch.int8, kind), make((37, 1100), torch.int8, kind, 1)
            for second in b.T, b.T.contiguous(), b:
                assert_as_stock(lambda a=a, second=second: torch._int_mm(a, second))
    stock_saturates = not torch.equal(torch._int_mm(a, b.T), a.int() @ b.T.int())
    assert counted["_int_mm", "version" if stock_saturates else "calls"] == 4


@each_dtype
def test_groups_may_be_empty(dtype):
    x, w = make((50, 64), dtype), make((4, 21, 64), dtype, seed=1).mT
    ends = torch.tensor([0, 33, 33, 50], dtype=torch.int32)

    def call(x, w):
        return (
            torch.cat([x[:33] @ w[1], x[33:] @ w[3]])
            if x.dtype == torch.float64
            else torch._grouped_mm(x, w, ends)
        )

    assert_as_accurate("_grouped_mm", call, x, w)


@each_dtype
@pytest.mark.parametrize(("queries", "keys"), [(1, 1500), (3, 70), (130, 130)])
@pytest.mark.parametrize("hiding", ["none", "causal", "bool", "float"])
def test_attention(device, dtype, queries, keys, hiding):
    if device != "cpu" and queries > 1:
        pytest.skip("stock keeps it")
    q = make((2, queries, 6, 64), dtype).to(device).transpose(1, 2)
    k, v = (make((2, 2, keys, 64), dtype, seed=seed).to(device) for seed in (1, 2))
    seen = torch.rand(2, 1, queries, keys, device=device) < 0.7
    masks = {"bool": [seen], "float": [torch.randn_like(seen, dtype=dtype).where(seen, -math.inf)]}

    def call(*inputs):
        return F.scaled_dot_product_attention(
            *inputs, is_causal=hiding == "causal", enable_gqa=True
        )

    assert_as_accurate(ATTENTION, call, q, k, v, *masks.get(hiding, []))


def test_a_query_that_sees_no_key_gives_zeros_and_finite_gradients():
    q, k, v = (torch.randn(1, 2, 5, 16, requires_grad=True) for _ in range(3))
    seen = torch.ones(5, 5, dtype=torch.bool).tril(-1)
    with fast(ATTENTION):
        result = F.scaled_dot_product_attention(q, k, v, seen)
    assert not result[:, :, 0].any()
    assert all(each.isfinite().all() for each in torch.autograd.grad(result.sum(), (q, k, v)))


@each_dtype
def test_invariant_attention_ignores_hidden_keys_and_other_queries(dtype):
    q, k, v = (make((1, 2, 700, 32), dtype, seed=seed) for seed in range(3))
    seen = torch.rand(700) < 0.6
    with gemcut.enabled(invariant=True):
        masked = F.scaled_dot_product_attention(q, k, v, seen[None])
        assert_same_bits(
            F.scaled_dot_product_attention(q[:, :, 9:10], k[:, :, seen], v[:, :, seen]),
            masked[:, :, 9:10],
        )
        causal = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        assert_same_bits(
            F.scaled_dot_product_attention(q[:, :, 299:300], k[:, :, :300], v[:, :, :300]),
            causal[:, :, 299:300],
        )


@each_dtype
@pytest.mark.parametrize(
    "options", [{}, {"stride": 2, "padding": 3}, {"dilation": 3, "padding": 20}], ids=str
)
def test_depthwise_convolution(device, dtype, options):
    x, w = make((2, 70, 33), dtype).to(device), make((33, 1, 4), dtype, seed=1).to(device)
    for laid_out in x.mT, x.mT.contiguous():
        assert_as_accurate("conv1d", lambda x, w: F.conv1d(x, w, groups=33, **options), laid_out, w)


@each_dtype
@pytest.mark.parametrize(("taps", "dilation"), [(4, 1), (9, 8), (9, 9), (32, 2), (33, 1)])
@pytest.mark.parametrize("length", [16, 17, 33, 64, 65, 128, 129, 256, 257, 700])
def test_convolutions_around_each_stretch(device, dtype, taps, dilation, length):
    x = make((2, 9, length + (taps - 1) * dilation - 6), dtype).to(device)
    w, bias = make((9, 1, taps), dtype, seed=1).to(device), make((9,), dtype, seed=2).to(device)
    assert_as_accurate(
        "conv1d", lambda *each: F.conv1d(*each, padding=3, dilation=dilation, groups=9), x, w, bias
    )
