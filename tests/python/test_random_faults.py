"""Mistakes that kernels of this family are known to make, stock's among them."""

import numpy as np
import pytest
import torch

from support import FLOATS, ours


@pytest.mark.parametrize("n", [0, 1, 2, 625, 100_003])
def test_a_cpu_permutation_takes_one_twister_word_for_each_swap(n):
    twister = np.random.RandomState(77)
    expected = list(range(n))
    words = iter(twister.randint(2**32, size=n + 1, dtype=np.uint32).tolist())
    for place in range(n - 1):
        other = place + next(words) % (n - place)
        expected[place], expected[other] = expected[other], expected[place]
    generator = torch.Generator().manual_seed(77)
    with ours("randperm"):
        assert torch.randperm(n, generator=generator).tolist() == expected
    assert torch.randint(2**16, (), generator=generator) == next(words) % 2**16


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("samples", [1, 2])
def test_a_weight_of_zero_never_beats_a_positive_one(device, dtype, samples):
    """Float16 noise rounds to zero once in 2^25 draws, and stock's 0 / 0 then wins on the CPU."""
    weights = torch.zeros(64, 150_000, dtype=dtype, device=device)
    weights[:, -2:] = 1
    with ours("multinomial"):
        for seed in (1, 2):
            picks = weights.multinomial(
                samples, generator=torch.Generator(device).manual_seed(seed)
            )
            assert (picks >= 149_998).all()


def test_a_float16_key_that_underflows_still_beats_a_weight_of_zero():
    weights = torch.zeros(200, 5, dtype=torch.float16)
    weights[:, 3:] = 2**-24
    with ours("multinomial"):
        assert (weights.multinomial(1) >= 3).all()
        assert (weights.multinomial(3)[:, :2] >= 3).all()
