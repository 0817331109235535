"""`gemcut.fused`, against the PyTorch code that each operator stands for."""

import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from accuracy import is_as_accurate
from gemcut import fused
from gemcut._arrays import native
from gemcut._fused import kernels
from support import assert_same_bits, laid_out

DTYPES = [torch.float16, torch.bfloat16, torch.float32]


def half_turned(x):
    first, second = x.chunk(2, -1)
    return torch.cat([-second, first], -1)


def partly_turned(x, cos, sin):
    own = x[..., :24]
    partners = torch.stack([-own[..., 1::2], own[..., ::2]], -1).flatten(-2)
    return torch.cat([own * cos + partners * sin, x[..., 24:]], -1)


def cached(query, key, value, *caches, **options):
    caches = [each.clone() for each in caches]
    return fused.cached_attention(query, key, value, *caches, 30, **options), *caches


def attended(query, key, value, *caches, softcap=None):
    caches = [
        torch.cat([held[:, :, :30], new, held[:, :, 47:]], 2)
        for held, new in zip(caches, (key, value), strict=True)
    ]
    key, value = (each[:, :, :47].repeat_interleave(3, 1) for each in caches)
    scores = query @ key.mT / math.sqrt(40)
    scores = (scores / softcap).tanh() * softcap if softcap else scores
    is_seen = scores.new_ones(17, 47).bool().tril(30)
    return scores.where(is_seen, -math.inf).softmax(-1) @ value, *caches


def mixed(x, gate_up, down, weights):
    result = torch.zeros_like(x)
    for expert in range(len(down)):
        tokens, places = torch.where(CHOICES.to(x.device).eq(expert))
        gate, up = F.linear(x[tokens], gate_up[expert]).chunk(2, -1)
        own = F.linear(F.silu(gate) * up, down[expert]) * weights[tokens, places, None]
        result = result.index_add(0, tokens, own)
    return result


CHOICES = torch.tensor([[0, 4, 0], [4, 1, 2], [2, 4, 1]] * 3)
ATTENTION = [(2, 6, 17, 40), *[(2, 2, 17, 40)] * 2, *[(2, 2, 50, 40)] * 2]
# Ours, the code that it stands for, and the shapes of their arguments.
CASES = {
    "rms": (
        lambda x, r, w: fused.add_rms_norm(x, r, w, 0.1, weight_offset=1),
        lambda x, r, w: (F.rms_norm(x + r, [203], w + 1, 0.1), x + r),
        [(3, 5, 203), (3, 5, 203), (203,)],
    ),
    "layer": (
        fused.add_layer_norm,
        lambda x, r, w, b: (F.layer_norm(x + r, [67], w, b), x + r),
        [(130, 67), (130, 67), (67,), (67,)],
    ),
    "rotary": (
        fused.rotary,
        lambda x, cos, sin: x * cos + half_turned(x) * sin,
        [(2, 3, 5, 70), (2, 1, 5, 70), (2, 1, 5, 70)],
    ),
    "partial": (
        lambda *given: fused.rotary(*given, interleaved=True),
        partly_turned,
        [(3, 5, 65), (5, 24), (5, 24)],
    ),
    "silu": (fused.silu_and_mul, lambda x, y: F.silu(x) * y, [(7, 131)] * 2),
    "gelu": (fused.gelu_and_mul, lambda x, y: F.gelu(x) * y, [(7, 131)] * 2),
    "tanh": (
        lambda x, y: fused.gelu_and_mul(x, y, approximate="tanh"),
        lambda x, y: F.gelu(x, approximate="tanh") * y,
        [(7, 131)] * 2,
    ),
    "project": (
        lambda x, v, w, b: tuple(fused.project(x, [v, w], [None, b])),
        lambda x, v, w, b: (F.linear(x, v), F.linear(x, w, b)),
        [(2, 35, 100), (130, 100), (67, 100), (67,)],
    ),
    "attention": (cached, attended, ATTENTION),
    "softcap": (
        lambda *given: cached(*given, softcap=1.5),
        lambda *given: attended(*given, softcap=1.5),
        ATTENTION,
    ),
    "experts": (
        lambda x, gate_up, down, weights: fused.experts(
            x, gate_up, down, CHOICES.to(x.device), weights
        ),
        mixed,
        [(9, 70), (5, 66, 70), (5, 70, 33), (9, 3)],
    ),
}


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


@pytest.fixture
def any_tokens(monkeypatch):
    monkeypatch.setattr(kernels, "_MOST_GPU_TOKENS", math.inf)


@pytest.fixture
def kernel_calls():
    calls = []

    def observe(name, _):
        calls.append(name)

    native._observe(observe)
    yield calls
    native._observe(None)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=9)
@given(data=st.data(), dtype=st.sampled_from(DTYPES))
def test_results_are_as_accurate_as_stocks(name, data, dtype, device, kernel_calls, any_tokens):
    ours, spelled, shapes = CASES[name]
    torch.manual_seed(data.draw(st.integers(0, 99)))
    inputs = [data.draw(laid_out(torch.randn(shape).to(device, dtype), False)) for shape in shapes]
    kernel_calls.clear()
    results = ours(*inputs), spelled(*inputs), spelled(*(each.double() for each in inputs))
    assert len(kernel_calls) == 1
    for own, stocks, exact in zip(*map(as_tuple, results), strict=True):
        assert (own.dtype, own.shape) == (stocks.dtype, stocks.shape)
        assert is_as_accurate(own, stocks, exact, pool=1024)


@pytest.mark.parametrize("name", CASES)
def test_a_gradient_goes_the_ordinary_way(name, kernel_calls, device):
    ours, spelled, shapes = CASES[name]
    inputs = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]
    own, stocks = (
        torch.autograd.grad(as_tuple(each(*inputs))[0].sin().sum(), inputs, materialize_grads=True)
        for each in (ours, spelled)
    )
    for mine, expected in zip(own, stocks, strict=True):
        assert (mine - expected).norm() <= 1e-3 * expected.norm()
    assert not kernel_calls


@pytest.mark.parametrize(("tokens", "calls"), [(16, 1), (17, 0)])
def test_a_gpu_leaves_many_tokens_to_cublas(gpu, tokens, calls, kernel_calls):
    x, weight = (torch.randint(4, (rows, 64), device=gpu).half() for rows in (tokens, 40))
    assert_same_bits(fused.project(x, [weight])[0], F.linear(x, weight))
    assert len(kernel_calls) == calls


def test_they_compile_and_export(kernel_calls):
    class All(torch.nn.Module):
        def forward(self, inputs):
            results = [case[0](*own) for case, own in zip(CASES.values(), inputs, strict=True)]
            return results, fused.route(inputs[0][0], 3)

    inputs = [[torch.randn(shape) for shape in shapes] for *_, shapes in CASES.values()]
    expected = All()(inputs)
    compiled = torch.compile(All(), backend="aot_eager", fullgraph=True)
    for each in compiled, torch.export.export(All(), (inputs,)).module():
        kernel_calls.clear()
        torch.testing.assert_close(each(inputs), expected, atol=0, rtol=0)
        assert len(kernel_calls) == len(CASES) + 1


def routed(logits, top_k, scoring, bias, groups, kept_groups, group_leaders):
    scores = (
        logits.double().softmax(-1) if scoring == "softmax" else logits.double().sigmoid()
    ).tolist()
    merits = [score + extra for score, extra in zip(scores, bias.tolist(), strict=True)]
    size = len(merits) // groups
    members = [range(first, first + size) for first in range(0, len(merits), size)]
    members.sort(key=lambda own: -sum(sorted(merits[i] for i in own)[-group_leaders:]))
    offered = sorted(i for own in members[:kept_groups] for i in own)
    best = sorted(offered, key=lambda i: -merits[i])[:top_k]
    return [2.5 * scores[i] / sum(scores[j] for j in best) for i in best], best


@pytest.mark.parametrize("scoring", ["softmax", "sigmoid"])
@pytest.mark.parametrize("grouping", [(1, 1, 1), (4, 2, 1), (8, 3, 2)])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_routing_takes_the_best_and_ties_by_lowest_index(scoring, grouping, dtype, device):
    logits, bias = torch.randint(6, (60, 40)).to(dtype), torch.randint(2, (40,)) / 64
    options = dict(zip(("groups", "kept_groups", "group_leaders"), grouping, strict=True))
    shares, choices = fused.route(
        logits.to(device),
        5,
        scoring=scoring,
        normalize=True,
        scale=2.5,
        bias=bias.to(device),
        **options,
    )
    expected = [routed(row, 5, scoring, bias, *grouping) for row in logits]
    assert choices.tolist() == [best for _, best in expected]
    torch.testing.assert_close(shares.float().cpu(), torch.tensor([own for own, _ in expected]))


@pytest.mark.parametrize("name", ["silu", "gelu", "tanh", "rms"])
def test_nans_and_huge_numbers_end_as_on_stock(name, device):
    ours, spelled, shapes = CASES[name]
    inputs = [torch.randn(shape, device=device) for shape in shapes]
    inputs[0].view(-1)[:600:100] = torch.tensor([math.nan, -math.inf, 1e15, -1e15, -100, 0])
    torch.testing.assert_close(ours(*inputs), spelled(*inputs), equal_nan=True)


def test_a_query_that_sees_no_key_gives_zeros(device, any_tokens):
    inputs = [torch.randn(shape, device=device) for shape in ATTENTION]
    mask = torch.ones(17, 47, device=device).bool()
    mask[4] = False
    for dtype in torch.float32, torch.float64:
        result = cached(*(each.to(dtype) for each in inputs), mask=mask)[0]
        assert result.ne(0).any(-1).tolist() == [[mask.any(1).tolist()] * 6] * 2


def test_bad_input_gets_stocks_errors_with_nothing_written():
    x = torch.randn(3, 8)
    query, key, value, *caches = (torch.randn(shape) for shape in ATTENTION)
    before = [each.clone() for each in caches]
    experts = torch.randn(2, 8, 8), torch.randn(2, 8, 4)
    for error, call in [
        (RuntimeError, lambda: fused.add_rms_norm(x, x, torch.ones(7))),
        (RuntimeError, lambda: fused.add_layer_norm(x.long(), x.long())),
        (RuntimeError, lambda: fused.rotary(x, x[:, :3], x[:, :3])),
        (RuntimeError, lambda: fused.silu_and_mul(x, x[:2])),
        (ValueError, lambda: fused.gelu_and_mul(x, x, approximate="erf")),
        (RuntimeError, lambda: fused.project(x, [x.T])),
        (RuntimeError, lambda: fused.project(x, [x.half()])),
        (RuntimeError, lambda: fused.project(x, [x.repeat(1, 4).char()])),
        (RuntimeError, lambda: fused.route(x, 9)),
        (RuntimeError, lambda: fused.route(x, 2, groups=3)),
        (IndexError, lambda: fused.experts(x, *experts, torch.full((3, 1), 2), x[:, :1])),
        (RuntimeError, lambda: fused.cached_attention(query, key, value, *caches, 34)),
        (RuntimeError, lambda: fused.cached_attention(query, key, value, *caches, -1)),
        (RuntimeError, lambda: fused.cached_attention(query[:, :5], key, value, *caches, 0)),
    ]:
        with pytest.raises(error):
            call()
    for each, expected in zip(caches, before, strict=True):
        assert_same_bits(each, expected)
    assert fused.silu_and_mul(x[:0], x[:0]).shape == (0, 8)
