"""gemcut.sample, and its PyTorch operator."""

import math

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

import gemcut
import gemcut.ops
from gemcut._bench import inputs
from support import run_python

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
SETTINGS = [
    {},
    {"top_k": 1},
    {"top_k": 50},
    {"top_k": 3000, "temperature": 2.0},
    {"top_p": 0.9},
    {"top_p": 0.0},
    {"top_p": 0.99, "temperature": 1.5},
    {"min_p": 0.05},
    {"min_p": 0.002, "top_p": 0.95},
    {"temperature": 0.7, "top_k": 40, "top_p": 0.8},
    {"temperature": 1.3, "top_k": 200, "top_p": 0.97, "min_p": 0.02},
]
operator = torch.ops.gemcut.sample.default


def processed(logits, temperature=1.0, top_k=0, top_p=1.0, min_p=0.0):
    """By transformers, in float64."""
    scores = logits.double()
    for processor in (
        transformers.TemperatureLogitsWarper(temperature),
        transformers.TopKLogitsWarper(top_k or scores.shape[-1]),
        transformers.TopPLogitsWarper(min(max(top_p, 0), 1)),
        transformers.MinPLogitsWarper(min(min_p, 1)),
    ):
        scores = processor(None, scores)
    return scores


@pytest.fixture(scope="module")
def real_logits():
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    text = tokenizer("The president of the United States said on Monday", return_tensors="pt")
    with torch.no_grad():
        return model(**text).logits[0]


def assert_keeps_what_transformers_keeps(logits, options):
    """The draws run through the kept tokens in order, so a uniform of 1 gives the last of them."""
    order = logits.sort(descending=True, stable=True).indices

    def rank_drawn(uniforms):
        return (order == operator(logits, uniforms, **options)[:, None]).int().argmax(1)

    def count(slack):
        moved = {
            "top_p": options.get("top_p", 1.0) + slack,
            "min_p": options.get("min_p", 0.0) * (1 - slack),
        }
        return processed(logits, **{**options, **moved}).isfinite().sum(1)

    kept = rank_drawn(torch.ones(len(logits), device=logits.device)) + 1
    assert (count(-2e-5) <= kept).all()
    assert (kept <= count(2e-5)).all()

    uniforms = torch.rand(len(logits), dtype=torch.float64, device=logits.device)
    shares = processed(logits, **options).softmax(1).sort(descending=True).values
    ranks = rank_drawn(uniforms)[:, None]
    through, own = shares.cumsum(1).gather(1, ranks)[:, 0], shares.gather(1, ranks)[:, 0]
    assert (through - own - 1e-4 <= uniforms).all()
    assert (uniforms <= through + 1e-4).all()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_real_logits_keep_what_transformers_keeps(real_logits, dtype):
    for options in SETTINGS:
        assert_keeps_what_transformers_keeps(real_logits.to(dtype), options)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("data", ["normal", "peaked", "masked:70"])
def test_other_logits_keep_what_transformers_keeps(device, dtype, data):
    logits = inputs.make(data, (300, 151_936) if device == "cuda" else (2, 9001), dtype, device)
    for options in SETTINGS:
        assert_keeps_what_transformers_keeps(logits, options)


@settings(max_examples=60)
@given(
    st.lists(st.integers(-12, 12), min_size=1, max_size=40),
    st.sampled_from([0.3, 1.0, 5.0]),
    st.integers(0, 45),
    st.sampled_from([0.0, 0.317, 0.853, 1.0]),
    st.sampled_from([0.0, 0.1, 0.7]),
)
def test_rows_full_of_ties_keep_as_many_as_transformers(row, temperature, top_k, top_p, min_p):
    options = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p}
    assert_keeps_what_transformers_keeps(torch.tensor([row]) / 4, options)


def assert_frequencies(row, options, draws):
    generator = torch.Generator(row.device).manual_seed(1)
    tokens = gemcut.sample(row.expand(draws, -1), generator=generator, **options)
    counts = tokens.bincount(minlength=len(row))
    expected = processed(row[None], **options)[0].softmax(0) * draws
    assert counts[expected == 0].sum() == 0
    # Chi-square over the tokens, with the rare ones as one class.
    is_rare = expected < 10
    counts, expected = (
        torch.cat([n[~is_rare], n[is_rare].sum()[None]]) for n in (counts, expected)
    )
    classes = int((expected > 0).sum())
    assert ((counts - expected) ** 2 / expected).nansum() < classes + 5 * math.sqrt(2 * classes)


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_frequencies(device, options):
    assert_frequencies(2 * torch.randn(1500, device=device), options, 20_000)


def test_frequencies_on_real_logits(real_logits):
    assert_frequencies(real_logits[-1], {"temperature": 0.8, "top_p": 0.9}, 5000)


def test_small_settings_for_each_row_act_as_numbers_do(device):
    logits = torch.randn(len(SETTINGS), 5000, device=device) * 3
    defaults = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0}
    lists = {name: [each.get(name, off) for each in SETTINGS] for name, off in defaults.items()}

    def draw(**options):
        return gemcut.sample(logits, generator=torch.Generator(device).manual_seed(3), **options)

    expected = [draw(**each)[row].item() for row, each in enumerate(SETTINGS)]
    assert draw(**lists).tolist() == expected
    assert (
        draw(**{k: torch.tensor(v, device=device) for k, v in lists.items()}).tolist() == expected
    )


def test_a_seed_fixes_the_draws_and_each_call_moves_on(device):
    logits = torch.zeros(64, 1000, device=device)
    torch.manual_seed(5)
    first, second = gemcut.sample(logits), gemcut.sample(logits)
    state = torch.get_rng_state() if device == "cpu" else torch.cuda.get_rng_state()
    assert torch.equal(
        gemcut.sample(logits, generator=torch.Generator(device).manual_seed(5)), first
    )
    assert not torch.equal(first, second)
    assert torch.equal(
        state, torch.get_rng_state() if device == "cpu" else torch.cuda.get_rng_state()
    )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_small_rows_with_no_finite_best_and_greedy_ones_give_the_argmax(device, dtype):
    logits = torch.randn(4, 3000, device=device).round().to(dtype)
    logits[1] = -math.inf
    logits[2, [7, 90]] = math.inf
    logits[3, 5], logits[3, [1000, 2000]] = math.inf, math.nan
    assert gemcut.sample(logits, top_p=0.9)[1:].tolist() == [0, 7, 1000]
    assert torch.equal(gemcut.sample(logits, temperature=0), logits.argmax(1))


def test_small_shapes_and_layouts(device):
    logits = torch.randn(3, 70, 2, device=device, requires_grad=True).transpose(1, 2)
    best = logits.argmax(-1)
    for index in ((), (0,), (0, 1), (slice(0),), (slice(None), 1)):
        for options in ({"top_k": 1}, {"top_k": torch.ones_like(best[index]), "top_p": None}):
            tokens = gemcut.sample(logits[index], **options)
            assert (tokens.dtype, tokens.requires_grad) == (torch.int64, False)
            assert torch.equal(tokens, best[index])


@pytest.mark.parametrize(
    ("options", "error", "complaint"),
    [
        ({"temperature": -1}, ValueError, "temperature must be at least 0"),
        ({"temperature": math.nan}, ValueError, "temperature"),
        ({"temperature": "hot"}, TypeError, "temperature must be a number"),
        ({"top_k": -2}, ValueError, "top_k"),
        ({"top_k": 2.5}, ValueError, "top_k must be a whole number"),
        ({"top_p": 1.5}, ValueError, r"top_p must be in \[0, 1\]"),
        ({"top_p": torch.tensor([0.5, -0.5])}, ValueError, "top_p"),
        ({"min_p": [0.1, 0.2, 0.3]}, ValueError, "one for each row"),
        ({"min_p": torch.ones(2, dtype=torch.bool)}, ValueError, "min_p must be floating-point"),
        ({"logits": torch.ones(2, 0)}, ValueError, "no tokens"),
        ({"logits": torch.tensor(1.0)}, ValueError, "dimensions"),
        ({"logits": torch.ones(2, 4).double()}, TypeError, "float64"),
        ({"logits": [1.0, 2.0]}, TypeError, "torch.Tensor"),
    ],
)
def test_bad_arguments_are_refused(options, error, complaint):
    with pytest.raises(error, match=complaint):
        gemcut.sample(**{"logits": torch.ones(2, 4), **options})


def test_small_bad_settings_on_a_gpu_are_clamped(gpu):
    logits = torch.randn(4, 5000, device=gpu)
    bad = torch.tensor([math.nan, -math.inf, -3, math.inf], device=gpu)
    for name in ("temperature", "top_k", "top_p", "min_p"):
        assert all(0 <= token < 5000 for token in gemcut.sample(logits, **{name: bad}).tolist())
    with pytest.raises(ValueError, match="one device"):
        gemcut.sample(logits, top_p=torch.ones(4))


def test_one_row_takes_the_number_that_pytorch_would_draw(gpu, monkeypatch):
    monkeypatch.setattr("threading.active_count", lambda: 1)
    logits = torch.zeros(1, 1 << 20, device=gpu)
    for generator in (None, torch.Generator(gpu)):
        (generator or torch).manual_seed(2**63 + 9)
        ours = [gemcut.sample(logits, top_k=top_k, generator=generator) for top_k in (0, 0, [0], 0)]
        (generator or torch).manual_seed(2**63 + 9)
        for tokens in ours:
            uniform = torch.rand(1, dtype=torch.float64, device=gpu, generator=generator)
            assert torch.equal(tokens, operator(logits, uniform))


def test_opcheck(device):
    logits = torch.randn(3, 500, device=device, requires_grad=True)
    uniforms = torch.rand(3, device=device)
    torch.library.opcheck(operator, (logits, uniforms, 0.7, 20, 0.9, 0.01))
    torch.library.opcheck(operator, (logits.detach().bfloat16(), uniforms), {"row_top_p": uniforms})


def test_compiled_calls_draw_anew_from_the_kept_set(device):
    @torch.compile(
        fullgraph=True, dynamic=True, backend="inductor" if device == "cuda" else "aot_eager"
    )
    def step(logits, top_p):
        return gemcut.sample(logits * 2, temperature=50, top_k=5, top_p=top_p)

    for rows in (40, 70):
        logits = torch.randn(rows, 300, device=device)
        top_p = torch.ones(rows, device=device)
        first, second = step(logits, top_p), step(logits, top_p)
        assert not torch.equal(first, second)
        assert (logits.topk(5).indices == first[:, None]).any(1).all()


def test_the_first_call_may_be_inside_the_compiler():
    code = """
import torch, gemcut
step = torch.compile(lambda x: gemcut.sample(x, top_k=1) + 1, fullgraph=True, backend="aot_eager")
print(step(torch.eye(3)).tolist())
"""
    done = run_python("-c", code)
    assert done.stdout == "[1, 2, 3]\n", done.stderr


@pytest.mark.parametrize("rows", [1, 64])
def test_each_replay_of_a_graph_draws_anew(gpu, rows, monkeypatch):
    monkeypatch.setattr("threading.active_count", lambda: 1)
    logits = torch.randn(rows, 151_936, device=gpu).bfloat16()
    top_k = torch.full((rows,), 1000, device=gpu)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tokens = gemcut.sample(logits, top_k=top_k, top_p=0.9)
    draws = set()
    for _ in range(3):
        graph.replay()
        draws.add(tuple(tokens.tolist()))
    assert len(draws) == 3
    top_k.fill_(1)
    logits[:, 77] = 9
    graph.replay()
    assert tokens.tolist() == [77] * rows


@pytest.mark.parametrize("backend", ["eager", "inductor"])
def test_a_compiled_call_takes_new_settings_without_compiling_for_each(device, backend):
    torch.compiler.reset()
    step = torch.compile(
        lambda x, s: gemcut.sample(x * s, temperature=s, top_p=1 - s),
        backend=backend,
        fullgraph=True,
    )
    logits = torch.tensor([[0.0, 1, 0]] * 400, device=device)
    for i in range(1, 7):
        assert step(logits, i / 100).unique().tolist() == [0, 1, 2]
        assert step(logits, 1 - i / 100).unique().tolist() == [1]


def test_a_vast_top_k_is_off_and_vmap_may_batch_a_setting_alone(device):
    logits = torch.tensor([0.0, 1, 0], device=device)
    assert gemcut.sample(logits.expand(400, 3), top_k=2**70, top_p=None).unique().tolist() == [
        0,
        1,
        2,
    ]
    draw = torch.vmap(lambda k: gemcut.sample(logits, top_k=k), randomness="different")
    tokens = draw(torch.tensor([1, 3] * 100, device=device))
    assert (tokens[::2].unique().tolist(), tokens[1::2].unique().tolist()) == ([1], [0, 1, 2])


def test_the_logits_processor_makes_generate_draw_what_sample_does(device):
    config = transformers.GPT2Config(
        vocab_size=50, n_embd=8, n_layer=1, n_head=1, bos_token_id=None, eos_token_id=None
    )
    model, tokens = (
        transformers.GPT2LMHeadModel(config).eval().to(device),
        torch.tensor([[1], [2]], device=device),
    )
    options = {"temperature": 2.0, "top_p": 0.9}
    torch.manual_seed(1)
    generated = model.generate(
        tokens, max_new_tokens=6, logits_processor=[gemcut.SampleLogitsProcessor(**options)]
    )
    torch.manual_seed(1)
    for _ in range(6):
        drawn = gemcut.sample(model(tokens).logits[:, -1].detach(), **options)
        tokens = torch.cat([tokens, drawn[:, None]], 1)
    assert generated.equal(tokens)
