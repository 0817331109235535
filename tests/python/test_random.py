"""randperm and multinomial give stock's result, and leave the generator as stock does."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gemcut
from support import (
    FLOATS,
    INTEGERS,
    assert_same_bits,
    falling_back,
    ours,
    outcome_of,
    run_python,
)


def assert_draws_like_stock(operator, call, device, seed=0, used=0):
    """`call` takes a generator. `used` numbers are drawn from that first."""
    generators = [torch.Generator(device).manual_seed(seed) for _ in range(2)]
    for generator in generators:
        torch.empty(used, device=device).uniform_(generator=generator)
    expected = call(generators[0])
    with ours(operator):
        actual = call(generators[1])
    assert_same_bits(actual, expected)
    assert torch.equal(generators[1].get_state(), generators[0].get_state())


def assert_permutes_like_stock(n, device, dtype=torch.int64, **state):
    assert_draws_like_stock(
        "randperm",
        lambda generator: torch.randperm(n, generator=generator, dtype=dtype, device=device),
        device,
        **state,
    )


def assert_samples_like_stock(weights, samples, replacement=False, **state):
    assert_draws_like_stock(
        "multinomial",
        lambda generator: weights.multinomial(samples, replacement, generator=generator),
        weights.device,
        **state,
    )


@pytest.mark.parametrize("n", [0, 1, 2, 3, 257, 624, 625, 626, 2560, 2561])
def test_small_permutations(device, n):
    for seed, used in [(0, 0), (1, 1), (2**63 + 5, 623), (3, 624)]:
        assert_permutes_like_stock(n, device, seed=seed, used=used)


@pytest.mark.parametrize("n", [21_000, 30_083, 30_084, 270_337, 1_281_167, 2**21 + 1])
def test_long_permutations(device, n):
    assert_permutes_like_stock(n, device, seed=n, used=n % 7)


def test_equal_keys_on_a_gpu_are_shuffled_as_stock_does(gpu):
    """One permutation in ten or twenty has some."""
    for seed in range(100):
        for n in (2, 3, 5, 100, 40_000):
            assert_permutes_like_stock(n, gpu, seed=seed)


@pytest.mark.huge
@pytest.mark.parametrize("n", [214_748_363, 214_748_364, 2**28 + 1, 2**29 + 1])
def test_where_stock_changes_its_draws(device, n):
    assert_permutes_like_stock(n, device, torch.int32)


@pytest.mark.huge
def test_a_permutation_past_2_to_the_31(device):
    n = 2**31 + 5
    with ours("randperm"):
        order = torch.randperm(n, device=device)
    seen = torch.zeros(n, dtype=torch.bool, device=device)
    for part in order.split(2**28):
        seen[part] = True
        assert len(part) < 100 or abs(part.double().mean() / n - 0.5) < 1e-3
    assert seen.all()


_LONGEST = {torch.int8: 128, torch.uint8: 256, torch.int16: 32_768, torch.float16: 2049}


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=str)
def test_every_dtype_of_permutation(device, dtype):
    if (device, dtype) == ("cuda", torch.bfloat16):
        pytest.skip("stock has no such kernel")
    assert_permutes_like_stock(_LONGEST.get(dtype, 5000), device, dtype)


@pytest.mark.parametrize(
    ("n", "dtype", "reason"),
    [
        *((longest + 1, dtype, "arguments") for dtype, longest in _LONGEST.items()),
        (2**24 + 2, torch.float32, "arguments"),
        (2**31 + 1, torch.int32, "arguments"),
        (-1, torch.int64, "arguments"),
        (2, torch.bool, "dtype"),
        (2, torch.complex64, "dtype"),
    ],
    ids=str,
)
def test_a_permutation_that_stock_refuses(device, n, dtype, reason):
    def call():
        return torch.randperm(n, out=torch.empty(0, dtype=dtype, device=device))

    expected = outcome_of(call)
    with falling_back("randperm", reason):
        assert outcome_of(call) == expected


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layout", [slice(0), slice(5), slice(0, 60, 2), slice(3, 33)], ids=str)
def test_small_outs_keep_their_gaps_and_never_warn(device, layout):
    weights = torch.rand(50, device=device)
    calls = {
        "randperm": lambda **rest: torch.randperm(30, **rest),
        "multinomial": lambda **rest: torch.multinomial(weights, 30, **rest),
    }
    for operator, call in calls.items():

        def into_storage(generator, call=call):
            storage = torch.full((60,), -1, device=device)
            call(generator=generator, out=storage[layout])
            return storage

        assert_draws_like_stock(operator, into_storage, device)


def test_the_default_generator_goes_on_as_it_would_have(device):
    def program():
        torch.manual_seed(5)
        first = torch.randn(1, device=device)  # On the CPU, this leaves a second number cached.
        order = torch.randperm(1000, device=device)
        picks = torch.multinomial(order.float(), 7)
        return outcome_of(lambda: (first, order, picks, torch.randn(3, device=device)))

    expected = program()
    with ours("randperm", "multinomial"):
        assert program() == expected


def test_pinned_memory(gpu):
    with ours("randperm"):
        assert torch.randperm(100, pin_memory=True).is_pinned()


def test_a_generator_of_another_device_is_stocks_to_refuse(gpu):
    def call():
        return torch.randperm(5, out=torch.empty(5, device=gpu), generator=torch.Generator())

    expected = outcome_of(call)
    with falling_back("randperm", "arguments"):
        assert outcome_of(call) == expected


def test_a_shuffling_loader_yields_the_same_batches():
    def batches():
        torch.manual_seed(1)
        loader = torch.utils.data.DataLoader(
            range(500),
            batch_size=32,
            shuffle=True,
            num_workers=2,
            timeout=120,
            collate_fn=_shuffled,
        )
        return [batch.tolist() for _ in range(2) for batch in loader]

    expected = batches()
    with ours("randperm"):
        assert batches() == expected


def _shuffled(items):
    return torch.tensor(items)[torch.randperm(len(items))]


def make_weights(shape, dtype, kind, device, seed=0):
    """None is so small that its key could underflow, where float16 on the CPU beats stock."""
    generator = torch.Generator().manual_seed(seed)
    weights = torch.rand(shape, generator=generator) + 0.01
    if kind == "peaked":
        weights = (3 * torch.randn(shape, generator=generator)).exp().clamp(0.01, 60_000)
    elif kind == "equal":
        weights = torch.ones(shape)
    elif kind == "filtered" and (dtype, device) != (torch.float16, "cpu"):
        weights *= weights >= weights.topk(min(5, shape[-1])).values[..., -1:]
    return weights.to(dtype).to(device)


_KINDS = ["flat", "peaked", "equal", "filtered"]


@pytest.mark.parametrize("kind", _KINDS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_small_samples(device, dtype, kind):
    for shape in [(1,), (40,), (7, 33), (2, 1500)]:
        for samples in {1, 2, 32, 33, shape[-1]}:
            if samples <= shape[-1]:
                assert_samples_like_stock(make_weights(shape, dtype, kind, device), samples)


@pytest.mark.parametrize("kind", _KINDS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("shape", "samples"),
    [
        ((8, 151_936), 1),
        ((3, 151_936), 8),
        ((3, 50_000), 100),
        ((1_100_000,), 4096),
        ((300_000,), 200_000),
        ((60_000, 6), 1),
        ((20_000, 16), 4),
        ((3000, 200), 129),
    ],
    ids=str,
)
def test_many_weights(device, dtype, kind, shape, samples):
    assert_samples_like_stock(make_weights(shape, dtype, kind, device), samples, seed=samples)


@pytest.mark.huge
def test_weights_past_2_gib_on_a_gpu(gpu):
    weights = torch.rand(3600, 151_937, device=gpu)
    for samples in (1, 40):
        assert_samples_like_stock(weights, samples)


@pytest.mark.parametrize("kind", _KINDS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_samples_with_replacement_on_the_cpu(dtype, kind):
    for shape, samples in [((1,), 3), ((100_000,), 70_000), ((900, 50), 2), ((3, 10), 5000)]:
        assert_samples_like_stock(make_weights(shape, dtype, kind, "cpu"), samples, True)


@given(st.data())
def test_samples_from_any_layout(device, data):
    rows, categories = data.draw(st.integers(0, 9)), data.draw(st.integers(1, 2000))
    row_stride, step = data.draw(
        st.sampled_from([(categories, 1), (1, rows), (0, 1), (1, 0), (2, 20), (5000, 2), (1, 1)])
    )
    dtype, seed = data.draw(st.sampled_from(FLOATS)), data.draw(st.integers(0, 1000))
    storage = make_weights((50_000,), dtype, data.draw(st.sampled_from(_KINDS[:3])), device, seed)
    weights = storage.as_strided((rows, categories), (row_stride, step), seed % 3)
    samples = data.draw(st.just(1) | st.integers(1, categories))
    replacement = (device == "cpu" or samples == 1) and data.draw(st.booleans())
    assert_samples_like_stock(weights, samples, replacement, seed=seed, used=seed)


@pytest.mark.parametrize(("samples", "replacement"), [(1, False), (40, False), (500, True)])
def test_more_categories_than_stock_takes(device, samples, replacement):
    weights = torch.zeros(2**24 + 1000, device=device)
    weights[-100::2] = 1
    with ours("multinomial"):
        picks = torch.multinomial(weights, samples, replacement)
    assert weights[picks].all()
    assert len(picks.unique()) == (50 if replacement else samples)


def test_float64_sums_keep_growing_past_2_to_the_24(device):
    with ours("multinomial"):
        picks = torch.multinomial(torch.ones(2**25, device=device), 4000, True)
    assert 1800 < (picks >= 2**24).sum() < 2200


@pytest.mark.parametrize("row", [[1, -1e-3], [1, math.inf], [math.nan, 1], [0, -0.0]], ids=str)
@pytest.mark.parametrize(("samples", "replacement"), [(1, False), (2, False), (2, True)])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_bad_weights_fail_as_in_stock_on_the_cpu(row, samples, replacement, dtype):
    weights = torch.tensor([[1, 2], row], dtype=dtype)

    def attempt():
        torch.manual_seed(0)
        return outcome_of(torch.multinomial, weights, samples, replacement), torch.rand(1).item()

    expected = attempt()
    assert expected[0][0] is RuntimeError
    with ours("multinomial"):
        assert attempt() == expected


@pytest.mark.parametrize(
    ("row", "samples", "complaint"), [("-1", 1, "element < 0"), ("0", 2, "sum of probabilities")]
)
def test_bad_weights_fail_an_assertion_on_a_gpu(gpu, row, samples, complaint):
    done = run_python(
        "-c",
        "import torch, gemcut; gemcut.enable();"
        f"torch.tensor([[1.0, 2], [0, {row}]]).cuda().multinomial({samples}).cpu()",
    )
    assert "device-side assert" in done.stderr
    assert "gemcut:0" in done.stderr
    assert complaint in done.stderr


@pytest.mark.parametrize(
    ("shape", "dtype", "samples", "reason"),
    [
        ((), torch.float32, 1, "arguments"),
        ((2, 2, 2), torch.float32, 1, "arguments"),
        ((3,), torch.float32, 0, "arguments"),
        ((3,), torch.float32, 4, "arguments"),
        ((2, 0), torch.float32, 1, "arguments"),
        ((3,), torch.int64, 1, "dtype"),
    ],
    ids=str,
)
def test_a_sample_that_stock_refuses(device, shape, dtype, samples, reason):
    weights = torch.ones(shape, dtype=dtype, device=device)
    expected = outcome_of(torch.multinomial, weights, samples)
    with falling_back("multinomial", reason):
        assert outcome_of(torch.multinomial, weights, samples) == expected


def test_several_samples_with_replacement_on_a_gpu_stay_with_stock(gpu):
    weights = torch.rand(3, 100, device=gpu)
    with falling_back("multinomial", "arguments"):
        torch.multinomial(weights, 2, True)


@pytest.mark.parametrize("operator", ["randperm", "multinomial"])
def test_a_captured_draw_stays_with_stock_and_is_new_at_each_replay(gpu, operator):
    weights, graph = torch.ones(50, 1000, device=gpu), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph), falling_back(operator, "capture"):
        drawn = torch.randperm(99, device=gpu) if operator == "randperm" else weights.multinomial(1)
    graph.replay()
    first = drawn.clone()
    graph.replay()
    assert not torch.equal(drawn, first)


def test_only_top_k_switched_on_changes_no_seeded_draw(device):
    """Stock's multinomial calls top-k, whose ties must stay stock's."""
    weights = torch.ones(4, 3000, dtype=torch.bfloat16, device=device)
    expected = weights.multinomial(20, generator=torch.Generator(device).manual_seed(0))
    with gemcut.enabled(only="select"):
        actual = weights.multinomial(20, generator=torch.Generator(device).manual_seed(0))
    assert_same_bits(actual, expected)
