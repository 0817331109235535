"""On a GPU, steps of decoding are replayed as graphs, and prompts use stock's products."""

import copy
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import gemcut
from gemcut._arrays import libraries, native
from gemcut._models import layers, plans, sizes
from support import assert_same_bits
from tiny_models import (
    DECODERS,
    ENCODERS,
    assert_close_as_stock,
    assert_decodes_as_stock,
    build,
    fused,
    in_float64,
    layers_counted,
    prompts,
    with_floats,
)

GREEDY = {"max_new_tokens": 8, "min_new_tokens": 8, "do_sample": False}
# Heads of whole packs, as real models have.
PACKED = {"hidden_size": 96, "intermediate_size": 112}


@pytest.fixture(autouse=True)
def replays(monkeypatch):
    """For each run of layers, whether it was a replay."""
    found, run = [], native._run_layers
    monkeypatch.setattr(native, "_run_layers", lambda *given: found.append(run(*given)))
    with torch.no_grad():
        yield found


@pytest.fixture
def as_prompts(monkeypatch, replays):
    """The CPU can run that code too."""
    monkeypatch.setattr(layers, "is_prompt", lambda *_: True)
    yield
    assert not replays


@pytest.mark.parametrize("kind", DECODERS)
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_replayed_steps_are_as_accurate_as_stock(kind, attention, on_gpu, replays):
    model = build(kind, torch.bfloat16, **PACKED, attn_implementation=attention)
    assert_decodes_as_stock(model, prompts(tokens=12), kind)
    assert replays[-1]


@pytest.mark.parametrize("kind", [kind for kind in DECODERS if kind != "gemma2"])
@pytest.mark.parametrize(("dtype", "is_padded"), [(torch.bfloat16, False), (torch.float16, True)])
def test_prompts_are_as_accurate_as_stock(kind, dtype, is_padded, on_each_device, as_prompts):
    model = build(kind, dtype, **PACKED)
    assert_decodes_as_stock(model, prompts(tokens=7, is_padded=is_padded), kind)


@pytest.mark.parametrize("kind", ENCODERS)
@pytest.mark.parametrize("is_padded", [False, True])
def test_encoders_with_stocks_products(kind, is_padded, on_each_device, as_prompts):
    model, batch = build(kind, **PACKED), prompts(is_padded=is_padded)
    with fused():
        ours = model(**batch)[0]
    assert_close_as_stock(ours, model(**batch)[0], in_float64(model)(**batch)[0], kind)


@pytest.mark.parametrize("kind", ["phi3", "qwen3_moe"])
def test_prompts_unpack_int8_weights(kind, on_each_device, as_prompts):
    model, batch = gemcut.quantize(build(kind, torch.bfloat16), "int8"), prompts(is_padded=False)
    plain = with_floats(model)
    exact, stocks = in_float64(plain)(**batch)[0], plain.bfloat16()(**batch)[0]
    with fused():
        assert_close_as_stock(model(**batch)[0], stocks, exact, kind)


def test_a_prompt_with_a_soft_cap_is_left_to_stock(on_each_device, as_prompts):
    with layers_counted() as verdicts:
        build("gemma2", attn_implementation="eager")(**prompts())
    assert verdicts == {"size": 2}


def test_only_small_layers_take_many_tokens_on_our_products():
    def most_tokens(width):
        with torch.device("meta"):
            matrix = torch.empty(width, width, dtype=torch.bfloat16)
        parts, weights = sizes.parts, sizes.parts.Weights.of(matrix)
        attention = parts.AttentionBlock(None, *[weights] * 4, *[None] * 7)
        feed_forward = parts.FeedForwardBlock(None, *[weights] * 3, 1, None, False)
        return sizes.most_on_gpu(attention, feed_forward, torch.bfloat16)

    assert (most_tokens(1024), most_tokens(8192)) == (992, 16)


def test_a_growing_sequence_and_a_new_call_need_no_new_graph(on_gpu, replays):
    model, batch = build("qwen3", num_hidden_layers=10), prompts(tokens=70)
    options = GREEDY | {"max_new_tokens": 80, "min_new_tokens": 80}
    with fused():
        for _ in range(2):
            model.generate(**batch, **GREEDY)
        replays.clear()
        ours = model.generate(**batch, **options)
    assert replays[10:] == [True] * (2 * 2 + 77)  # The steps before the stretches have two parts.
    assert_same_bits(ours, model.generate(**batch, **options))


def test_switching_the_experts_kernel_needs_no_new_trace(on_each_device, monkeypatch):
    model, batch = build("qwen3_moe"), prompts()
    with fused():
        model(**batch)
        monkeypatch.setattr(plans, "_make", None)
        model.set_experts_implementation("batched_mm")
        model(**batch)


def test_a_default_device_is_no_obstacle(on_each_device):
    model, batch = build("llama"), prompts()
    with torch.device(model.device), fused():
        ours = model.generate(**batch, **GREEDY)
    assert_same_bits(ours, model.generate(**batch, **GREEDY))


def test_a_model_moves_and_its_weights_change_between_replays(on_gpu, replays):
    model, batch = build("llama"), prompts()
    weight = model.model.layers[1].mlp.up_proj.weight
    for change in (
        model.cuda,
        weight.neg_,
        lambda: setattr(weight, "data", weight.flip(0)),
        model.cpu,
        model.cuda,
    ):
        change()
        own = {name: each.to(model.device) for name, each in batch.items()}
        with fused():
            ours = model.generate(**own, **GREEDY)
            assert replays[-1] == weight.is_cuda
            weight.data = weight.data * 2
            doubled = model.generate(**own, **GREEDY)
        assert_same_bits(doubled, model.generate(**own, **GREEDY))
        weight.data /= 2
        assert_same_bits(ours, model.generate(**own, **GREEDY))


@pytest.mark.parametrize("has_own_stream", [False, True])
def test_threads_run_two_models_while_another_waits_for_the_device(has_own_stream, on_gpu, replays):
    first, second = build("llama"), build("mixtral")
    jobs = [(model, prompts()) for model in (first, first, second)]
    expected = [model.generate(**batch, **GREEDY) for model, batch in jobs]
    is_over = threading.Event()

    def generate(job):
        with torch.cuda.stream(torch.cuda.Stream() if has_own_stream else None):
            return [job[0].generate(**job[1], **GREEDY).cpu() for _ in range(3)]

    def wait():
        while not is_over.wait(1e-4):
            torch.cuda.synchronize()

    with fused(), ThreadPoolExecutor(len(jobs) + 1) as threads:
        waiting = threads.submit(wait)
        try:
            all_results = list(threads.map(generate, jobs))
        finally:
            is_over.set()
        waiting.result()
    for results, tokens in zip(all_results, expected, strict=True):
        assert all(each.equal(tokens.cpu()) for each in results)
    assert any(replays)


def test_a_program_captures_a_step_by_itself(on_gpu, replays):
    model, ids = build("llama", torch.bfloat16), prompts()["input_ids"]
    token, graph = ids[:, :1].clone(), torch.cuda.CUDAGraph()
    mask = torch.ones(2, 1, 1, ids.shape[1] + 1, dtype=torch.bool, device=ids.device)

    def step(held):
        return model(token, attention_mask=mask, past_key_values=copy.deepcopy(held)).logits

    with fused():
        cache = model(ids).past_key_values
        for _ in range(3):
            step(cache)
        with torch.cuda.graph(graph):
            captured = step(cache)
        token.copy_(ids[:, 1:2])
        graph.replay()
        assert_same_bits(captured, step(cache))
    assert replays[-3:] == [True, False, True]


def test_without_memory_for_a_graph_or_for_scratch_a_step_still_runs(on_gpu, replays, monkeypatch):
    model, batch = build("llama"), prompts()
    expected, allocate = model.generate(**batch, **GREEDY), libraries.Torch.gpu_scratch

    def refusing(kinds):
        def scratch(library, size, like):
            if type(like) in kinds:
                raise torch.OutOfMemoryError
            return allocate(library, size, like)

        return scratch

    # A graph's memory is made like a weight, and a call's like its input.
    for kinds, verdict in (
        ([torch.nn.Parameter], "calls"),
        ([torch.nn.Parameter, torch.Tensor], "memory"),
    ):
        monkeypatch.setattr(libraries.Torch, "gpu_scratch", refusing(kinds))
        with layers_counted() as verdicts:
            assert_same_bits(model.generate(**batch, **GREEDY), expected)
        assert verdicts == {verdict: 16}
    assert not any(replays)


def test_graphs_are_freed_by_disable_and_with_the_model(on_gpu):
    def allocated():
        gc.collect()
        return torch.cuda.memory_allocated()

    batch = prompts()
    build("llama").generate(**batch, **GREEDY)  # cuBLAS keeps a workspace.
    without_model = allocated()
    model = build("llama")
    with_model = allocated()
    with fused():
        model.generate(**batch, **GREEDY)
        assert with_model < allocated() <= with_model + (2 << 20)
    assert allocated() == with_model
    with fused():
        model.generate(**batch, **GREEDY)
        del model
        assert allocated() == without_model


def test_invariance_autocast_and_a_layer_on_two_devices_are_declined(on_gpu):
    model, batch = build("llama"), prompts()
    with pytest.warns(UserWarning, match="on a GPU"), layers_counted(invariant=True) as verdicts:
        model(**batch)
    assert verdicts == {"device": 2}
    model.model.layers[0].mlp.cpu()
    with layers_counted() as verdicts:
        with pytest.raises(RuntimeError, match="same device"):
            model(**batch)
        with torch.autocast("cuda"):
            model.cuda()(**batch)
    assert verdicts == {"unrecognised": 1, "mode": 2}
