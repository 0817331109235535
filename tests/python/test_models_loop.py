"""`generate` runs most steps without the model's Python, and nothing shows it."""

import contextlib
import functools
import itertools
import weakref

import pytest
import torch

import gemcut
from gemcut._models import caches, loop, stretches
from tiny_models import DECODERS, VOCABULARY, build, hf, layers_counted, prompts

LAYERS = 2
LONG = {"min_new_tokens": 30, "max_new_tokens": 30, "do_sample": True}
# With no token twice, a text runs out of those that don't end it.
ENDING = {
    "min_new_tokens": 13,
    "max_new_tokens": 40,
    "eos_token_id": [*range(25, VOCABULARY)],
    "no_repeat_ngram_size": 1,
}


@pytest.fixture(autouse=True)
def quick_steps(monkeypatch):
    """The steps that ran in stretches, which are made short here."""
    found, step = [], stretches.Stretch.step
    monkeypatch.setattr(stretches.Stretch, "step", lambda *given: found.append(1) or step(*given))
    monkeypatch.setattr(caches, "least_spare", lambda _: 9)
    return found


@contextlib.contextmanager
def in_ordinary_steps():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "_may_stand_in_for", lambda *_: False)
        yield


def outcome(model, batch, **options):
    """All that a call leaves behind, and how many steps it ran."""
    torch.manual_seed(1)
    with layers_counted() as verdicts:
        result = model.generate(
            **batch, **options, return_dict_in_generate=True, output_logits=True
        )
    cache = result.past_key_values
    held = itertools.chain(*((each.keys, each.values) for each in cache.layers))
    drawn = torch.rand(3, device=model.device)
    left = result.sequences, result.logits, [*held], cache.get_seq_length(), drawn
    return left, verdicts["calls"] // LAYERS


def steps_too_many(model, batch, **options):
    ours, steps = outcome(model, batch, **options)
    with in_ordinary_steps():
        expected, needed = outcome(model, batch, **options)
    torch.testing.assert_close(ours, expected, rtol=1e-4, atol=1e-4)
    return steps - needed


@pytest.mark.parametrize("kind", DECODERS)
@pytest.mark.parametrize(("attention", "is_padded"), [(None, False), (None, True), ("eager", True)])
def test_stretches_give_what_ordinary_steps_do(
    kind, attention, is_padded, on_each_device, quick_steps
):
    # With a pad token and no mask, GPT-2 looks at each token.
    model = build(kind, attn_implementation=attention, pad_token_id=None if kind == "gpt2" else 0)
    assert steps_too_many(model, prompts(is_padded=is_padded), **LONG) == 0
    # Phi-3 prepares its inputs in a way of its own.
    assert len(quick_steps) == (0 if kind == "phi3" else 27)


def test_a_window_that_fills_during_the_text(on_each_device, quick_steps):
    model = build("mistral", sliding_window=22)
    assert steps_too_many(model, prompts(is_padded=False), **LONG | {"max_new_tokens": 60}) <= 1
    assert len(quick_steps) > 9


def test_no_stretch_passes_the_last_learned_position(on_each_device, quick_steps):
    model = build("gpt2", max_position_embeddings=22)
    ending = ENDING | {"eos_token_id": [*range(3, VOCABULARY)], "no_repeat_ngram_size": 0}
    assert steps_too_many(model, prompts(), **ending) <= 1
    assert quick_steps


def test_rotary_tables_that_depend_on_the_length_are_made_for_each_step(quick_steps):
    rope = {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 4.0}
    model = build("llama", max_position_embeddings=30, rope_parameters=rope)
    assert steps_too_many(model, prompts(), **LONG) == 0
    assert not quick_steps


def test_int8_weights(on_each_device, quick_steps):
    assert steps_too_many(gemcut.quantize(build("llama"), "int8"), prompts(), **LONG) == 0
    assert quick_steps


@pytest.mark.parametrize("part", ["lm_head", "model.layers.1.mlp.up_proj"])
@pytest.mark.parametrize("moment", [8, 9, 10, 11, 15])
def test_a_logits_processor_may_change_the_model(part, moment, quick_steps):
    model = build("qwen3")
    module = model.get_submodule(part)
    weight = module.weight

    def swap(ids, scores):
        module.weight = torch.nn.Parameter(-weight) if ids.shape[1] == moment else module.weight
        module.weight = weight if ids.shape[1] == 36 else module.weight
        return scores

    assert steps_too_many(model, prompts(), **LONG, logits_processor=[swap]) == 0
    assert quick_steps or moment < 15


def test_the_programs_code_misses_no_step_and_sees_no_cache_that_lags(quick_steps, monkeypatch):
    model, batch, cache, seen = build("llama"), prompts(), hf.DynamicCache(), []

    def note_length(ids, _):
        seen.append(cache.get_seq_length())
        return ids[:, 0] < 0

    with layers_counted():
        model.generate(**batch, **LONG, past_key_values=cache, stopping_criteria=[note_length])
        own = type(model.model).forward
        wrapper = functools.wraps(own)(lambda *a, **k: seen.append("model") or own(*a, **k))
        with monkeypatch.context() as patch:
            patch.setattr(type(model.model), "forward", wrapper)
            model.generate(**batch, **LONG)
        model.model.norm.register_forward_hook(lambda *_: seen.append("norm"))
        model.generate(**batch, **LONG)
    assert seen == [*range(7, 37), *["model"] * 30, *["norm"] * 30]
    assert not quick_steps


@pytest.mark.parametrize("moment", [8, 9, 12, 18])
def test_gemcut_may_be_switched_off_during_a_text(moment, monkeypatch):
    model, batch, draw = build("llama"), prompts(), torch.multinomial
    torch.manual_seed(1)
    expected, lengths = model.generate(**batch, **LONG), itertools.count(7)

    def switch_off_and_draw(*args, **kwargs):
        if next(lengths) == moment:
            gemcut.disable()
        return draw(*args, **kwargs)

    monkeypatch.setattr(torch, "multinomial", switch_off_and_draw)
    gemcut.enable(fast=True)
    torch.manual_seed(1)
    assert model.generate(**batch, **LONG).equal(expected)


def test_watching_a_step_keeps_no_old_cache_of_a_model_that_is_not_fused(monkeypatch):
    model, update, old_keys = build("olmo", clip_qkv=1.0), hf.DynamicCache.update, []

    def note_keys(cache, keys, values, index, *args, **kwargs):
        assert not any(each() is not None for each in old_keys)
        if (held := cache.layers[index].keys) is not None:
            old_keys.append(weakref.ref(held))
        return update(cache, keys, values, index, *args, **kwargs)

    monkeypatch.setattr(hf.DynamicCache, "update", note_keys)
    with layers_counted():
        model.generate(**prompts(), **LONG)
    assert len(old_keys) == 29 * LAYERS


def test_a_cache_has_all_its_tokens_after_an_interruption(monkeypatch, quick_steps):
    model, cache, draw = build("llama"), hf.DynamicCache(), torch.multinomial
    monkeypatch.setattr(
        torch, "multinomial", lambda *a, **k: draw(*a, **k) if len(quick_steps) < 5 else 1 / 0
    )
    with layers_counted(), pytest.raises(ZeroDivisionError):
        model.generate(**prompts(), **LONG, past_key_values=cache)
    assert cache.get_seq_length() == 7 + 2 + 5


@pytest.mark.parametrize("kind", ["llama", "gemma2"])
@pytest.mark.parametrize("samples", [False, True])
def test_a_step_too_many_is_undone(kind, samples, on_gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda.Event, "query", lambda _: False)
    monkeypatch.setattr(caches, "least_spare", lambda _: 99)
    model, batch, options = build(kind), prompts(), ENDING | {"do_sample": samples}
    streamer = hf.TextStreamer(None)
    texts = []
    monkeypatch.setattr(hf.TextStreamer, "put", lambda _, tokens: texts.append(tokens.tolist()))
    assert steps_too_many(model, batch, **options, streamer=streamer) == 1
    assert texts[: len(texts) // 2] == texts[len(texts) // 2 :]
    for changes in (
        {"max_new_tokens": 13},
        {"min_new_tokens": 0},
        {"logits_processor": [lambda _, scores: scores]},
    ):
        assert steps_too_many(model, batch, **options | changes) == 0


def test_disable_restores_the_loop():
    own = hf.GenerationMixin._sample
    with gemcut.enabled(fast=True):
        assert hf.GenerationMixin._sample.__wrapped__ is own
    assert hf.GenerationMixin._sample is own
