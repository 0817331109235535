"""Small `transformers` models with random weights, and how their fused runs are judged."""

import contextlib
import copy
import math
from unittest import mock

import pytest
import torch
from torch import nn

import gemcut
from gemcut._models import sizes
from support import counting

hf = pytest.importorskip("transformers")

# Where models and prompts are put. The fixtures `on_each_device` and `on_gpu` set it.
DEVICE = "cpu"
VOCABULARY = 97
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 72,
    "intermediate_size": 104,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
_GROUPED = {"num_key_value_heads": 2}
_WINDOWS = {**_GROUPED, "sliding_window": 4}
_GEMMA = {**_WINDOWS, "head_dim": 16, "layer_types": ["sliding_attention", "full_attention"]}
_PARTIAL = {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 0.5}
DECODERS = {
    "llama": {**_GROUPED, "tie_word_embeddings": True},
    "mistral": _WINDOWS,
    "qwen2": _GROUPED,
    "qwen3": {**_GROUPED, "head_dim": 20},
    "gemma2": {**_GEMMA, "attn_logit_softcapping": 1.5},
    "gemma3_text": _GEMMA,
    "phi3": {**_GROUPED, "rope_parameters": _PARTIAL},
    "olmo2": _GROUPED,
    "mixtral": {**_GROUPED, "num_local_experts": 5},
    "qwen3_moe": {
        **_GROUPED,
        "num_experts": 6,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": 40,
    },
    # Relatives, which gemcut's code never names.
    "granite": {"residual_multiplier": 0.3, "attention_multiplier": 0.2},
    "cohere": _GROUPED,
    "gpt2": {},
    "starcoder2": _GROUPED,
    "smollm3": {**_GROUPED, "no_rope_layers": [1, 0]},
}
ENCODERS = {"bert": {}, "roberta": {}, "distilbert": {"hidden_dim": 100}}


def build(kind, dtype=torch.float32, **changes):
    settings = copy.deepcopy(SIZES | (DECODERS | ENCODERS).get(kind, {}) | changes)
    maker = hf.AutoModel if kind in ENCODERS else hf.AutoModelForCausalLM
    model = maker.from_config(hf.AutoConfig.for_model(kind, **settings)).eval()
    with torch.no_grad():  # Unit weights and zero biases would hide most mistakes.
        for weight in model.parameters():
            if weight.dim() == 1:
                weight.add_(torch.randn_like(weight), alpha=0.3)
            else:
                weight.normal_(std=weight.shape[-1] ** -0.5)
    return model.to(DEVICE, dtype)


def prompts(batch=2, tokens=7, is_padded=True):
    ids = torch.randint(3, VOCABULARY, (batch, tokens))
    mask = torch.ones_like(ids)
    mask[1::2, : 3 * is_padded] = 0
    return {"input_ids": ids.to(DEVICE), "attention_mask": mask.to(DEVICE)}


def in_float64(model):
    wide = copy.deepcopy(model).double()
    wide.config._experts_implementation = "eager"  # The others have no float64.
    return wide


def with_floats(quantized):
    """An ordinary model with the same rounded weights."""
    model = copy.deepcopy(quantized).float()
    for module in model.modules():
        for name, weight in module._parameters.items():
            if weight is not None:
                module._parameters[name] = nn.Parameter(weight + 0)
    return model


@contextlib.contextmanager
def layers_counted(**settings):
    """Yields a dict that afterwards holds what became of the layers' calls."""
    verdicts = {}
    # Which sizes are left to stock depends on the processor.
    any_size = mock.patch.object(sizes, "most_on_cpu", return_value=math.inf)
    with gemcut.enabled(fast=True, **settings), any_size, counting() as counted:
        yield verdicts
    verdicts.update({key[1]: n for key, n in counted.items() if key[0] == "transformer_layer"})


@contextlib.contextmanager
def fused(**settings):
    with layers_counted(**settings) as verdicts:
        yield
    assert set(verdicts) == {"calls"}, verdicts


def assert_close_as_stock(ours, stocks, exact, kind):
    """Any rounding may give a token other experts, so with those the median token decides."""
    assert (ours.dtype, ours.shape) == (stocks.dtype, stocks.shape)
    pooled = torch.median if kind in ("mixtral", "qwen3_moe") else torch.max
    own, others = (pooled((each - exact).square().mean(-1).sqrt()) for each in (ours, stocks))
    assert own <= 2 * others + torch.finfo(ours.dtype).eps * exact.abs().max()


def decoded(model, batch, first=5):
    """The real tokens' logits, from a prompt of `first` tokens and then one token at a time."""
    ids, mask = batch.values()
    cache, logits = None, []
    for begin, end in [(0, first), *((i, i + 1) for i in range(first, ids.shape[1]))]:
        output = model(ids[:, begin:end], attention_mask=mask[:, :end], past_key_values=cache)
        cache = output.past_key_values
        logits.append(output.logits)
    return torch.cat(logits, 1)[mask.bool()]


def assert_decodes_as_stock(model, batch, kind):
    with fused():
        ours = decoded(model, batch)
    all_ids, mask = batch.values()
    wide, places = in_float64(model), torch.arange(mask.shape[1], device=DEVICE)
    exact = [
        wide(ids[None, is_real], position_ids=places[None, is_real]).logits[0]
        for ids, is_real in zip(all_ids, mask.bool(), strict=True)
    ]
    assert_close_as_stock(ours, decoded(model, batch), torch.cat(exact), kind)
