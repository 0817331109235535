"""On a GPU, `generate` may run one step too many, and nothing shows it."""

import itertools

import pytest
import torch

import gemcut
from gemcut._models import stopping
from tiny_models import VOCABULARY, build, hf, layers_counted, prompts

ENDING = {"min_new_tokens": 12, "max_new_tokens": 40, "eos_token_id": [*range(9, VOCABULARY)]}
LAYERS = 2


class Streamer(list):
    def put(self, tokens):
        self.append(tokens.tolist())

    def end(self):
        self.append("end")


@pytest.fixture(autouse=True)
def _with_a_busy_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda.Event, "query", lambda _: False)


def outcome(model, batch, **options):
    """All that a call leaves behind, and how many steps it ran."""
    torch.manual_seed(1)
    streamer = Streamer()
    with layers_counted() as verdicts:
        result = model.generate(**batch, **ENDING | options, streamer=streamer)
    tensors = [result]
    if options.get("return_dict_in_generate"):
        held = ((each.keys, each.values) for each in result.past_key_values.layers)
        tensors = [result.sequences, *result.scores, *itertools.chain(*held)]
    tensors.append(torch.rand(3, device=model.device))
    return [streamer, *(each.tolist() for each in tensors)], verdicts["calls"] // LAYERS


def steps_too_many(model, batch, **options):
    late, steps = outcome(model, batch, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stopping, "_current_check", lambda: None)
        in_time, needed = outcome(model, batch, **options)
    assert late == in_time
    return steps - needed


@pytest.mark.parametrize("kind", ["llama", "gemma2"])
@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize("samples", [False, True])
def test_the_last_step_is_undone(kind, is_padded, samples, on_gpu):
    model, batch = build(kind), prompts(is_padded=is_padded)
    assert steps_too_many(model, batch, do_sample=samples) == 1
    assert steps_too_many(model, batch, do_sample=samples, max_new_tokens=12) == 0
    assert steps_too_many(model, batch, do_sample=samples, min_new_tokens=0) == 0
    returning = {"return_dict_in_generate": True, "output_scores": True}
    assert steps_too_many(model, batch, do_sample=samples, **returning) == (kind == "llama")


def test_a_cache_that_is_passed_in_loses_the_last_step(on_gpu):
    model, batch, cache = build("llama"), prompts(), hf.DynamicCache()
    with layers_counted() as verdicts:
        text = model.generate(**batch, **ENDING, past_key_values=cache)
    assert cache.get_seq_length() == text.shape[1] - 1
    assert verdicts["calls"] // LAYERS == text.shape[1] - batch["input_ids"].shape[1] + 1


def test_the_programs_own_code_never_sees_a_step_too_many(on_gpu):
    model, batch = build("llama"), prompts()
    for options in (
        {"logits_processor": [lambda _, scores: scores]},
        {"stopping_criteria": [lambda ids, _: ids[:, 0] < 0]},
        {"prefix_allowed_tokens_fn": lambda *_: [*range(VOCABULARY)]},
    ):
        assert steps_too_many(model, batch, **options) == 0
    model.lm_head.register_forward_hook(lambda *_: None)
    assert steps_too_many(model, batch) == 0


def test_a_streamer_may_run_a_model_on_a_padded_batch(on_gpu):
    model, padded = build("llama"), prompts()

    class Judging(Streamer):
        def put(self, _):
            self.append(model(**padded).logits.tolist())

    streamer = Judging()
    with layers_counted():
        model.generate(**prompts(is_padded=False), **ENDING, streamer=streamer)
    assert all(each == streamer[0] for each in streamer[:-1])


def test_the_loop_is_one_that_we_know_and_disable_restores_it():
    own = hf.GenerationMixin._sample
    with gemcut.enabled(fast=True):
        assert hf.GenerationMixin._sample.__wrapped__ is own
    assert hf.GenerationMixin._sample is own
