"""Whatever a program does to a model, a layer is fused only if that gives the right answer."""

import gc
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import gemcut
from gemcut._models import caches, switch
from support import run_python
from tiny_models import build, fused, hf, layers_counted, prompts

llama = hf.models.llama.modeling_llama
seen = []


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


class Adapted(nn.Module):
    """A low-rank adapter."""

    def __init__(self, base):
        super().__init__()
        self.base = base
        self.low = nn.Sequential(nn.Linear(base.in_features, 2), nn.Linear(2, base.out_features))

    def forward(self, x):
        return self.base(x) + self.low(x)


class SpelledOutSilu(nn.Module):
    def forward(self, x):
        return x * torch.sigmoid(x)


class ClampedSilu(nn.Module):
    def forward(self, x):
        return F.silu(x.clamp(max=1e4))


class NearlySilu(nn.Module):
    def forward(self, x):
        return x * torch.sigmoid(x * 1.00001)


class RecordingSilu(nn.Module):
    def forward(self, x):
        seen.append(x.shape)
        return F.silu(x)


class SwitchedSilu(nn.Module):
    """As adapters are merged and taken out again: by changing a list."""

    def __init__(self):
        super().__init__()
        self.switches = []

    def forward(self, x):
        return x if self.switches else F.silu(x)


def flipped_half(x):
    first, second = x.chunk(2, -1)
    return torch.cat([second, -first], -1)


def new_data(weight, data):
    weight.data = data


def prune(mlp):
    for linear in mlp.gate_proj, mlp.up_proj:
        new_data(linear.weight, linear.weight[:50].clone())
    new_data(mlp.down_proj.weight, mlp.down_proj.weight[:, :50].clone())


# What is done to a layer that has run fused, and what then becomes of its next call.
CHANGES = {
    "values": (lambda layer, _: layer.mlp.up_proj.weight.data.mul_(3), "calls"),
    "memory": (
        lambda layer, _: new_data(layer.self_attn.o_proj.weight, torch.randn(72, 72).T / 9),
        "calls",
    ),
    "parameter": (
        lambda layer, _: setattr(layer.mlp.down_proj, "bias", nn.Parameter(torch.ones(72))),
        "calls",
    ),
    "epsilon": (lambda layer, _: setattr(layer.input_layernorm, "variance_epsilon", 0.5), "calls"),
    "scaling": (lambda layer, _: setattr(layer.self_attn, "scaling", 0.9), "calls"),
    "activation": (lambda layer, _: setattr(layer.mlp, "act_fn", nn.GELU()), "calls"),
    "own module": (lambda layer, _: setattr(layer.mlp, "act_fn", SpelledOutSilu()), "calls"),
    "torch's norm": (
        lambda layer, _: setattr(layer, "input_layernorm", nn.RMSNorm(72, 0.1)),
        "calls",
    ),
    "layer's hook": (lambda layer, _: layer.register_forward_hook(lambda m, i, o: o + 1), "calls"),
    "pruning": (lambda layer, _: prune(layer.mlp), "arguments"),
    "inner hook": (
        lambda layer, _: layer.mlp.act_fn.register_forward_hook(lambda m, i, o: -o),
        "hooks",
    ),
    "early hook": (
        lambda layer, _: layer.register_forward_pre_hook(lambda m, i: i[0] * 2),
        "hooks",
    ),
    "forward": (lambda layer, _: setattr(layer.mlp, "forward", torch.tanh), "hooks"),
    "adapter": (
        lambda layer, _: setattr(layer.self_attn, "q_proj", Adapted(layer.self_attn.q_proj)),
        "unrecognised",
    ),
    "clamp": (lambda layer, _: setattr(layer.mlp, "act_fn", ClampedSilu()), "unrecognised"),
    "near miss": (lambda layer, _: setattr(layer.mlp, "act_fn", NearlySilu()), "unrecognised"),
    "side effect": (lambda layer, _: setattr(layer.mlp, "act_fn", RecordingSilu()), "unrecognised"),
    "hidden state": (lambda layer, _: setattr(layer.mlp, "act_fn", SwitchedSilu()), "unrecognised"),
    "function": (
        lambda _, patch: patch.setattr(llama, "rotate_half", flipped_half),
        "unrecognised",
    ),
    "method": (
        lambda _, patch: patch.setattr(llama.LlamaMLP, "forward", lambda m, x: x),
        "unrecognised",
    ),
    "torch's function": (lambda _, patch: patch.setattr(F, "silu", torch.tanh), "unrecognised"),
    "parametrization": (
        lambda layer, _: nn.utils.parametrizations.weight_norm(layer.mlp.up_proj),
        "unrecognised",
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_noticed(name, monkeypatch):
    change, verdict = CHANGES[name]
    model, batch = build("llama", num_hidden_layers=1), prompts(is_padded=False)
    with fused():
        model(**batch)
    change(model.model.layers[0], monkeypatch)
    with layers_counted() as verdicts:
        ours = model(**batch).logits
    torch.testing.assert_close(ours, model(**batch).logits, atol=1e-4, rtol=1e-4)
    assert verdicts == {verdict: 1}


def test_a_model_may_change_its_dtype():
    model, batch = build("llama"), prompts()
    with fused():
        before = model(**batch).logits
        torch.testing.assert_close(model.half()(**batch).logits, before.half(), atol=0.05, rtol=0)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("olmo", {"clip_qkv": 1e3}),
        (
            "qwen2_moe",
            {
                "num_experts": 4,
                "num_key_value_heads": 2,
                "moe_intermediate_size": 8,
                "shared_expert_intermediate_size": 8,
            },
        ),
        ("gpt_neox", {"rotary_pct": 0.5}),
    ],
)
def test_a_look_alike_runs_as_it_did(kind, changes):
    model, batch = build(kind, **changes), prompts(is_padded=False)
    with layers_counted() as verdicts:
        ours = model(**batch).logits
    torch.testing.assert_close(ours, model(**batch).logits, atol=1e-4, rtol=1e-4)
    assert verdicts == {"unrecognised": 2}


def test_experts_that_declare_something_new_run_as_they_did():
    model = build("mixtral")
    model.model.layers[0].mlp.experts.has_shared_expert = True
    with layers_counted() as verdicts:
        model(**prompts())
    assert verdicts == {"unrecognised": 1, "calls": 1}


def test_training_and_dropout_go_the_ordinary_way():
    model, batch = build("llama", attention_dropout=0.5).train(), prompts()
    model.gradient_checkpointing_enable()

    def gradients():
        torch.manual_seed(1)
        with torch.enable_grad():
            loss = model(**batch, labels=batch["input_ids"]).loss
            return torch.autograd.grad(loss, list(model.parameters()))

    with layers_counted(only="models") as verdicts:
        ours = gradients()
        model(**batch)
    torch.testing.assert_close(ours, gradients(), atol=0, rtol=0)
    assert verdicts == {"gradient": 2, "unrecognised": 2}


def test_other_caches_and_autocast_go_the_ordinary_way():
    model, batch = build("llama"), prompts()
    options = {"max_new_tokens": 2, "min_new_tokens": 2, "cache_implementation": "static"}
    with layers_counted() as verdicts:
        ours = model.generate(**batch, **options)
        with torch.autocast("cpu"):
            assert model(**batch).logits.dtype == torch.bfloat16
    assert ours.equal(model.generate(**batch, **options))
    assert verdicts == {"cache": 4, "mode": 2}


@pytest.mark.parametrize(("invariant", "fallbacks"), [(False, {"size": 2}), (True, {})])
def test_many_float32_tokens_are_fused_only_for_invariance(invariant, fallbacks):
    model = build("bert")
    gemcut.reset_stats()
    with gemcut.enabled(fast=True, invariant=invariant):
        model(**prompts(batch=2, tokens=64))
        model(**prompts(batch=3, tokens=43))
    assert gemcut.stats()["transformer_layer"] == {
        "calls": 2 + 2 * invariant,
        "fallbacks": fallbacks,
    }


def test_a_model_compiles_as_one_graph(on_each_device):
    model, batch = build("llama"), prompts(is_padded=False)
    with layers_counted() as verdicts:
        ours = torch.compile(model, backend="eager", fullgraph=True)(batch["input_ids"]).logits
    torch.testing.assert_close(ours, model(batch["input_ids"]).logits)
    assert verdicts == {}


def test_bad_input_gets_stocks_error_and_leaves_the_cache_alone():
    model, ids = build("llama"), prompts()["input_ids"]
    with gemcut.enabled(fast=True):
        cache = model(ids).past_key_values
        with pytest.raises(RuntimeError, match="Sizes of tensors must match"):
            model(ids[:1, :1], past_key_values=cache)
    assert cache.get_seq_length() == ids.shape[1]


def test_a_model_is_freed_even_if_its_hook_holds_it():
    model = build("llama")
    model.model.layers[0].register_forward_hook(lambda *_, held=model: None)
    with fused():
        model(**prompts())
        weight = weakref.ref(model.model.layers[0].mlp.up_proj.weight)
        del model
        gc.collect()
        assert weight() is None


def test_another_cache_of_transformers_is_declined_with_one_warning(monkeypatch):
    model, batch = build("llama"), prompts()
    original = hf.DynamicLayer.update

    def update(layer, *given, **named):
        layer.steps = 1
        return original(layer, *given, **named)

    monkeypatch.setattr(hf.DynamicLayer, "update", update)
    monkeypatch.setattr(caches.guards, "is_from_transformers", callable)
    monkeypatch.setattr(caches, "_append_as_we_do", caches._append_as_we_do.__wrapped__)
    monkeypatch.setattr(switch, "_warned", set())
    with (
        layers_counted() as verdicts,
        pytest.warns(UserWarning, match="differs from those") as said,
    ):
        model(**batch)
    assert (verdicts, len(said)) == ({"version": 2}, 1)


def test_the_profile_and_invariance_say_what_was_declined(capsys, monkeypatch):
    model = build("olmo", clip_qkv=8.0)
    monkeypatch.setattr(switch, "_warned", set())
    warns = pytest.warns(UserWarning, match="OlmoDecoderLayer may depend on its batch")
    with gemcut.enabled(invariant=True), gemcut.profile(), warns:
        model(**prompts())
    said = " ".join(capsys.readouterr().err.split())
    assert "OlmoDecoderLayer wasn't fused in 2 calls, since it uses clamp." in said


def test_transformers_is_left_to_the_program_to_import():
    done = run_python(
        "-c",
        """
import sys, torch, gemcut
gemcut.enable(fast=True)
assert "transformers" not in sys.modules
from transformers import BertConfig, BertModel
model = BertModel(BertConfig(hidden_size=48, intermediate_size=8, vocab_size=9)).eval()
with torch.inference_mode():
    model(torch.tensor([[1, 2]]))
print(gemcut.stats()["transformer_layer"])
""",
    )
    assert done.stdout == "{'calls': 12, 'fallbacks': {}}\n", done.stderr
