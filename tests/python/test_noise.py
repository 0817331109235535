"""The noise family under PyTorch: stock's draws for each seed, and its generator's state after."""

import functools

import pytest
import torch
import torch.nn.functional as F

import gemcut
from support import FLOATS, INTEGERS, assert_same_bits, counting, falling_back, run_python

FILLS = {
    "uniform_": [(), (-3.3, 0.7), (1, 1.01)],
    "normal_": [(), (0.1, 2.5)],
    "exponential_": [(), (0.37,)],
    "random_": [(), (2,), (-5, 100), (0, 2**28 - 1), (0, 2**28), (-(2**62), 2**62 + 9)],
    "bernoulli_": [(), (0.0,), (0.97,)],
}
HAS_AVX2 = torch.backends.cpu.get_cpu_capability().startswith("AVX")


def assert_draws_like_stock(operator, draw):
    """Returns what was counted."""

    def seeded():
        torch.manual_seed(3)
        torch.rand(5), torch.randn(1, dtype=torch.float64)  # That leaves a spare normal behind.
        try:
            return draw(), torch.get_rng_state()
        except RuntimeError as error:
            return (torch.tensor(hash(str(error)[:40])),)

    expected = seeded()
    with gemcut.enabled(), counting(operator) as counted:
        actual = seeded()
    for pair in zip(actual, expected, strict=True):
        assert_same_bits(*pair)
    return counted


@pytest.mark.parametrize("operator", FILLS)
@pytest.mark.parametrize("dtype", [torch.bool, *INTEGERS, *FLOATS], ids=str)
def test_fills_are_stocks(operator, dtype):
    verdicts = set()
    for arguments in FILLS[operator]:
        for x in (torch.empty(256), torch.empty(625), torch.empty(301, 233).T, torch.empty(70_013)):
            fill = functools.partial(getattr(x.to(dtype), operator), *arguments)
            counted = assert_draws_like_stock(operator, lambda fill=fill: fill().clone())
            verdicts |= {verdict for _, verdict in counted}
    is_covered = dtype in FLOATS[2:] or operator in ("random_", "bernoulli_")
    assert "calls" in verdicts or not (is_covered and HAS_AVX2)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_trials_and_dropout_are_stocks(dtype):
    x = torch.rand(300, 301).to(dtype)
    for draw in x.bernoulli, lambda: F.dropout(x.T, 0.1), lambda: x.bool().bernoulli_(x):
        assert assert_draws_like_stock("bernoulli_", draw) == {("bernoulli_", "calls"): 1}


def test_normals_from_many_millions_of_fractions_are_stocks():
    assert_draws_like_stock("normal_", lambda: torch.randn(1 << 24))


def test_a_generator_of_ones_own_is_used_alone():
    own, before = torch.Generator().manual_seed(4), torch.get_rng_state()
    expected = torch.randint(1000, (5000,), generator=torch.Generator().manual_seed(4))
    with gemcut.enabled(check=True):
        assert torch.randint(1000, (5000,), generator=own).equal(expected)
    assert torch.get_rng_state().equal(before)


def test_a_bad_probability_raises_stocks_error():
    with falling_back("bernoulli_", "arguments"), pytest.raises(RuntimeError, match="p_in >= 0"):
        torch.full((5000,), 1.5).bernoulli()


def test_a_stock_that_draws_otherwise_is_found_out_and_keeps_its_calls():
    code = """
import torch, gemcut
library = torch.library.Library("aten", "IMPL")
library.impl("uniform_", lambda x, *_, **__: x.fill_(0.25), "CPU")
gemcut.enable()
print(torch.rand(5000).unique().tolist(), torch.rand(5000)[0].item(), gemcut.stats()["uniform_"])
"""
    done = run_python("-c", code)
    assert done.stdout == "[0.25] 0.25 {'calls': 0, 'fallbacks': {'version': 2}}\n", done.stderr
