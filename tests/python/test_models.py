"""Fused layers give what `transformers` gives, for each architecture and way of calling it."""

import copy
import pickle

import pytest
import torch

import gemcut
from support import assert_same_bits, counting
from tiny_models import (
    DECODERS,
    ENCODERS,
    assert_close_as_stock,
    assert_decodes_as_stock,
    build,
    fused,
    hf,
    in_float64,
    layers_counted,
    prompts,
)

GREEDY = {"max_new_tokens": 6, "min_new_tokens": 6, "do_sample": False}


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("kind", DECODERS)
@pytest.mark.parametrize(
    ("dtype", "is_padded"), [(torch.float32, True), (torch.bfloat16, False), (torch.float16, True)]
)
def test_decoders_are_as_accurate_as_stock(kind, dtype, is_padded, on_each_device):
    assert_decodes_as_stock(build(kind, dtype), prompts(tokens=9, is_padded=is_padded), kind)


@pytest.mark.parametrize("kind", ENCODERS)
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_encoders_are_as_accurate_as_stock(kind, attention, dtype, on_each_device):
    model = build(kind, dtype, attn_implementation=attention)
    for batch in prompts(), prompts(is_padded=False):
        with fused():
            ours = model(**batch)[0]
        assert_close_as_stock(ours, model(**batch)[0], in_float64(model)(**batch)[0], kind)


@pytest.mark.parametrize("kind", ["llama", "mistral", "qwen3_moe"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_beams": 3, "num_return_sequences": 2},
        {"do_sample": True, "top_p": 0.8, "repetition_penalty": 1.3},
        {"use_cache": False},
        {"max_new_tokens": 70, "min_new_tokens": 70},  # The cache outgrows its room.
    ],
    ids=str,
)
def test_generate_gives_stocks_tokens(kind, options, on_each_device):
    model, batch = build(kind), prompts()

    def generate():
        torch.manual_seed(1)
        return model.generate(**batch, **GREEDY | options)

    with fused():
        ours = generate()
    assert_same_bits(ours, generate())


def test_assisted_generation_crops_the_cache(on_each_device):
    model, helper, batch = build("llama"), build("llama"), prompts(1)
    with fused():
        ours = model.generate(**batch, **GREEDY, assistant_model=helper)
    assert_same_bits(ours, model.generate(**batch, **GREEDY))


def test_hidden_states_come_from_fused_layers_and_attentions_from_ordinary_ones(on_each_device):
    model, batch = build("llama", attn_implementation="eager"), prompts(is_padded=False)
    expected = model(**batch, output_hidden_states=True, output_attentions=True)
    with fused():
        states = model(**batch, output_hidden_states=True).hidden_states
    torch.testing.assert_close(states, expected.hidden_states)
    with layers_counted() as verdicts:
        attentions = model(**batch, output_attentions=True).attentions
    torch.testing.assert_close(attentions, expected.attentions)
    assert verdicts == {"hooks": 2}


@pytest.mark.parametrize("kind", ["llama", "mistral"])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_cache_passes_between_stock_and_us_and_can_be_copied(kind, duplicate, on_each_device):
    model, ids = build(kind), prompts(tokens=9)["input_ids"]
    expected = model(ids).logits
    cache = model(ids[:, :3]).past_key_values
    with fused():
        model(ids[:, 3:6], past_key_values=cache)
        other = duplicate(cache)
        model(ids[:, :1], past_key_values=cache)
        torch.testing.assert_close(
            model(ids[:, 6:7], past_key_values=other).logits, expected[:, 6:7]
        )
    torch.testing.assert_close(model(ids[:, 7:], past_key_values=other).logits, expected[:, 7:])


def test_tensors_that_a_program_holds_never_change(on_each_device):
    model, ids = build("llama"), prompts()["input_ids"]
    with fused():
        cache = model(ids).past_key_values
        twin = copy.copy(cache)
        twin.layers = [copy.copy(layer) for layer in cache.layers]
        model(ids[:, :1], past_key_values=cache)
        held = cache.layers[0].keys
        before = held.clone()
        model(ids[:, 1:2], past_key_values=twin)
        cache.crop(-2)
        model(ids[:, 2:3], past_key_values=cache)
    assert_same_bits(held, before)


def test_appending_to_the_cache_does_not_copy_it():
    model, ids = build("llama"), prompts()["input_ids"]
    with fused():
        cache = model(ids).past_key_values
        address = cache.layers[1].values.data_ptr()
        model(ids[:, :1], past_key_values=cache)
    assert cache.layers[1].values.data_ptr() == address


@pytest.mark.parametrize("kind", ["llama", "gemma2", "qwen3_moe"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_invariant_logits_are_the_same_alone_and_in_a_batch(kind, dtype):
    model, batch = build(kind, dtype), prompts(batch=9, tokens=11)
    options = GREEDY | {"return_dict_in_generate": True, "output_logits": True}
    with fused(invariant=True):
        together = torch.stack(model.generate(**batch, **options).logits, 1)
        for row, first in (0, 0), (1, 3):
            alone = model.generate(batch["input_ids"][row : row + 1, first:], **options).logits
            assert_same_bits(torch.cat(alone), together[row])


def test_bits_do_not_depend_on_the_number_of_threads():
    model, batch = build("mixtral", hidden_size=384, intermediate_size=200), prompts()
    threads, results = torch.get_num_threads(), []
    try:
        for count in 1, 5:
            torch.set_num_threads(count)
            with fused():
                results.append(model.model(**batch)[0])
    finally:
        torch.set_num_threads(threads)
    assert_same_bits(*results)


def test_a_model_is_copied_pickled_and_saved_without_a_trace_of_gemcut(tmp_path):
    model, batch = build("qwen3"), prompts()
    before = pickle.dumps(model)
    with fused():
        expected = model(**batch).logits
        assert b"gemcut" not in pickle.dumps(model)
        model.save_pretrained(tmp_path)
        loaded = hf.AutoModelForCausalLM.from_pretrained(tmp_path)
        for other in copy.deepcopy(model), pickle.loads(before), loaded:
            assert_same_bits(other(**batch).logits, expected)


def test_recognising_a_layer_counts_for_nothing_and_draws_no_random_number():
    model, batch = build("mixtral"), prompts()
    before, counts = torch.get_rng_state(), []
    for _ in range(2):
        with fused(), counting() as counted:
            model(**batch)
        counts.append(counted)
    assert counts[0] == counts[1]
    assert_same_bits(torch.get_rng_state(), before)


def test_switching_off_undoes_everything():
    model, batch = build("llama"), prompts()
    base = hf.modeling_layers.GradientCheckpointingLayer
    before, expected = dict(vars(base)), model(**batch).logits
    with fused():
        model(**batch)
    assert dict(vars(base)) == before
    assert_same_bits(model(**batch).logits, expected)
    for settings in {}, {"fast": True, "exclude": "models"}:
        with gemcut.enabled(**settings):
            assert dict(vars(base)) == before


def test_check_mode_passes_a_right_layer_and_catches_a_wrong_one(monkeypatch, on_each_device):
    model, batch = build("llama", torch.bfloat16), prompts()
    with fused(check=True, only="models"):
        model.generate(**batch, **GREEDY)
        build("mixtral").generate(**batch, **GREEDY)
        native = gemcut._arrays.native
        run = native._run_layers
        monkeypatch.setattr(
            native, "_run_layers", lambda *given: (run(*given), given[2][0].output.mul_(1.1))
        )
        with pytest.warns(UserWarning, match="LlamaDecoderLayer differs from stock"):
            model(**batch)


def test_a_real_model_is_as_close_to_float32_as_on_stock_and_parts_only_at_near_ties():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    load = hf.AutoModelForCausalLM.from_pretrained
    model, tokenizer = load(name), hf.AutoTokenizer.from_pretrained(name)
    question = [{"role": "user", "content": "Why is the sky blue?"}]
    prompt = tokenizer.apply_chat_template(
        question, add_generation_prompt=True, return_dict=True, return_tensors="pt"
    )
    options = {"max_new_tokens": 24, "return_dict_in_generate": True, "output_logits": True}
    with fused():
        ours = model.generate(**prompt, **options)
    stocks, exact = (
        each(ours.sequences[:, :-1], logits_to_keep=24).logits[0]
        for each in (model, load(name, dtype=torch.float32))
    )
    assert_close_as_stock(torch.cat(ours.logits).to(stocks.dtype), stocks, exact, "llama")
    shortfall = stocks.amax(1) - stocks.gather(1, ours.sequences[0, -24:, None])[:, 0]
    assert shortfall.max() <= 2 * (stocks - exact).abs().max()
