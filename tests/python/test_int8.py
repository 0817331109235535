"""`gemcut.quantize`, and the models that it makes."""

import copy
import io
import json
import math
import pydoc_data.topics

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import gemcut
from support import assert_same_bits, run_python
from tiny_models import assert_close_as_stock, build, fused, hf, in_float64, prompts, with_floats


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


def stored_bytes(model):
    return sum({each.data_ptr(): each.nbytes for each in model.state_dict().values()}.values())


def test_the_stored_format_is_version_1():
    linear = nn.Linear(3, 1, bias=False)
    linear.weight.copy_(torch.tensor([[254.0, -2.0, 0.9]]))
    row = [127, -1, 0, *[0] * 13, 0, 0, 0, 0x40, 1, *[0] * 11]
    assert gemcut.quantize(linear, "int8").state_dict()["weight"].tolist() == [row]
    row[0], row[20] = 5, 2
    with pytest.raises(RuntimeError, match="not of version 1"):
        linear.load_state_dict({"weight": torch.tensor([row], dtype=torch.int8)})
    assert (linear.weight + 0).tolist() == [[254, -2, 0]]


@given(
    st.integers(1, 70),
    st.integers(1, 70),
    st.integers(1, 200) | st.just(9001),
    st.sampled_from([1e-30, 1, 1e20]),
)
def test_a_product_is_that_of_the_rounded_weights(rows, outputs, inputs, scale):
    linear = nn.Linear(inputs, outputs, bias=scale == 1)
    before = linear.weight.clone()
    weight = gemcut.quantize(linear, "int8").weight + 0
    assert ((weight - before).abs() <= before.abs().amax(1, keepdim=True) / 253).all()
    x = torch.randn(rows, inputs) * scale
    x[0] = weight[0].sign() * scale  # The greatest sum that there can be.
    exact = nn.functional.linear(
        x.double(), weight.double(), linear.bias.double() if scale == 1 else None
    )
    terms = x.double().norm(dim=1, keepdim=True) * weight.double().norm(dim=1) + (scale == 1) / 100
    assert ((linear(x) - exact).abs() <= 5e-4 * terms).all()


def test_a_nan_or_an_infinity_spoils_its_own_row_alone():
    linear, x = gemcut.quantize(nn.Linear(40, 8), "int8"), torch.randn(4, 40)
    x[0, 39], x[1, 0], x[2] = math.nan, math.inf, 0
    result = linear(x)
    assert not result[:2].isfinite().any()
    assert_same_bits(result[2], linear.bias)
    assert_same_bits(result[3], linear(x[3]))


@pytest.mark.parametrize("kind", ["llama", "gemma3_text", "phi3", "qwen3_moe", "bert"])
def test_fused_and_ordinary_layers_use_the_rounded_weights(kind, on_each_device):
    model, batch = gemcut.quantize(build(kind, torch.bfloat16), "int8"), prompts(is_padded=False)
    plain = with_floats(model)
    exact, stocks = in_float64(plain)(**batch)[0], plain.bfloat16()(**batch)[0]
    with fused():
        assert_close_as_stock(model(**batch)[0], stocks, exact, kind)
    with torch.inference_mode():
        assert_close_as_stock(model(**batch)[0], stocks, exact, kind)


@pytest.mark.parametrize("kind", ["llama", "mixtral"])
def test_memory_is_halved_and_tied_weights_stay_tied(kind):
    model = build(
        kind, torch.bfloat16, hidden_size=576, intermediate_size=512, tie_word_embeddings=True
    )
    before = stored_bytes(model)
    assert gemcut.quantize(model, "int8") is model
    assert stored_bytes(model) < 0.52 * before
    assert model.lm_head.weight is model.model.embed_tokens.weight


@pytest.mark.parametrize("kind", ["llama", "qwen2", "mixtral", "qwen3_moe"])
def test_a_quantised_model_is_saved_and_loaded(kind, tmp_path):
    load = hf.AutoModelForCausalLM.from_pretrained
    build(kind, torch.bfloat16).save_pretrained(tmp_path / "floats")
    model, batch = gemcut.quantize(load(tmp_path / "floats"), "int8"), prompts()
    model.save_pretrained(tmp_path / "bytes")
    pickled = io.BytesIO()
    torch.save(model, pickled)
    fresh = gemcut.quantize(build(kind, torch.bfloat16), "int8")
    fresh.load_state_dict(model.state_dict())
    fresh.model.rotary_emb = model.model.rotary_emb
    unpickled = torch.load(io.BytesIO(pickled.getvalue()), weights_only=False)
    with fused():
        for other in load(tmp_path / "bytes"), copy.deepcopy(model), fresh, unpickled:
            assert stored_bytes(other) == stored_bytes(model)
            assert_same_bits(other(**batch).logits, model(**batch).logits)


@pytest.mark.parametrize(
    ("change", "error"), [({"version": 2}, ValueError), ({"quant_method": "unknown"}, RuntimeError)]
)
def test_a_loader_that_lacks_the_format_fails(change, error, tmp_path):
    gemcut.quantize(build("llama"), "int8").save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config["quantization_config"] |= change
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(error):
        hf.AutoModelForCausalLM.from_pretrained(tmp_path)


def test_gradients_pass_through_the_weights_and_writes_are_refused():
    linear, x = gemcut.quantize(nn.Linear(20, 3), "int8"), torch.randn(20, requires_grad=True)
    with torch.enable_grad():
        linear(x).sum().backward()
    torch.testing.assert_close(x.grad, linear.weight.sum(0))
    assert not (x @ linear.weight.T * linear.weight[0, :3]).requires_grad
    assert not torch.add(linear.weight, x).requires_grad
    with pytest.raises(RuntimeError, match="can't change an int8 weight"):
        linear.weight.data += 1


def test_bad_arguments_change_nothing():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    with pytest.raises(ValueError, match="has the format 'int8'"):
        gemcut.quantize(model, "int4")
    with pytest.raises(TypeError, match="not OrderedDict"):
        gemcut.quantize(model.state_dict(), "int8")
    model[1].weight[0, 0] = math.nan
    with pytest.raises(ValueError, match="finite"):
        gemcut.quantize(model, "int8")
    assert type(model[0].weight) is nn.Parameter


def test_a_real_models_perplexity_rises_by_under_a_hundredth():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = hf.AutoModelForCausalLM.from_pretrained(name)
    ids = torch.tensor(
        [hf.AutoTokenizer.from_pretrained(name).encode(pydoc_data.topics.topics["execmodel"])[:768]]
    )
    with gemcut.enabled(fast=True):
        before = model(ids, labels=ids).loss
        after = gemcut.quantize(model, "int8")(ids, labels=ids).loss
    assert (after - before).exp() < 1.01


def test_importing_gemcut_int8_lets_a_quantised_model_load(tmp_path):
    gemcut.quantize(build("llama"), "int8").save_pretrained(tmp_path)
    code = """
import sys, gemcut.int8, transformers
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])
print(model.model.layers[0].mlp.up_proj.weight)
"""
    done = run_python("-c", code, tmp_path)
    assert done.stdout.startswith("Int8Weight(shape="), done.stderr


def test_a_quantised_layer_compiles():
    linear, x = gemcut.quantize(nn.Linear(20, 3), "int8"), torch.randn(4, 20)
    compiled = torch.compile(linear, backend="aot_eager")
    torch.testing.assert_close(compiled(x), linear(x), rtol=0, atol=2e-3)
