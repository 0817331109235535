"""Layers that run ahead of their calls give what they would have given in turn."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from gemcut._arrays import native
from gemcut._models import chains
from support import assert_same_bits
from tiny_models import build, fused, layers_counted, prompts

GREEDY = {"max_new_tokens": 4, "min_new_tokens": 4, "do_sample": False}


@pytest.fixture
def lengths(monkeypatch):
    """Of the chains that ran."""
    found, run = [], native._run_layers
    monkeypatch.setattr(
        native, "_run_layers", lambda *given: (found.append(len(given[2])), run(*given))
    )
    with torch.no_grad():
        yield found


def chained(kind="llama", **changes):
    """A model whose chain is known, and its input."""
    model, batch = build(kind, num_hidden_layers=4, **changes), prompts(is_padded=False)
    with fused():
        model(**batch)
    return model, batch


@pytest.mark.parametrize("kind", ["llama", "bert", "qwen3_moe"])
def test_the_second_call_runs_all_layers_at_once(kind, lengths, monkeypatch, on_each_device):
    model, batch = chained(kind)
    with fused():
        together = model(**batch)[0]
        monkeypatch.setattr(chains, "MOST_TOKENS", 0)
        assert_same_bits(together, model(**batch)[0])
    assert lengths == [1] * 4 + [4] + [1] * 4


def test_a_hook_may_change_the_next_layers_weights(lengths):
    model, batch = chained()
    weight = model.model.layers[2].mlp.up_proj.weight
    model.model.layers[1].register_forward_hook(lambda *_: setattr(weight, "data", -weight))
    model.model.layers[3].register_forward_hook(lambda m, a, k, result: -result, with_kwargs=True)
    with layers_counted() as verdicts:
        ours = model(**batch).logits
    weight.neg_()
    torch.testing.assert_close(ours, model(**batch).logits)
    assert verdicts == {"calls": 3, "hooks": 1}


def test_a_loop_of_the_programs_is_never_run_ahead_of(lengths):
    model = build("bert", num_hidden_layers=4)
    with fused():
        for _ in range(2):
            x = torch.randn(1, 3, 72)
            for layer in model.encoder.layer:
                x = layer(x)
    assert lengths == [1] * 8


def test_a_change_to_the_stream_between_two_layers_is_noticed(lengths, monkeypatch, on_each_device):
    model, batch = chained()

    class Layers(torch.nn.ModuleList):
        """Stands for a loop of transformers' own that adds to the stream in place."""

        def __iter__(self):
            for layer in super().__iter__():
                yield layer
                outputs[-1].add_(1)

    outputs = []
    for layer in model.model.layers:
        layer.register_forward_hook(lambda module, given, output: outputs.append(output))
    monkeypatch.setattr(chains, "_is_quiet", bool)
    model.model.layers.__class__ = Layers
    lengths.clear()
    with fused():
        ours = model(**batch).logits
    torch.testing.assert_close(ours, model(**batch).logits)
    assert lengths == [4, 1, 1, 1]


def test_a_loop_that_ends_early_leaves_the_later_caches_alone(lengths, on_each_device):
    model, batch = chained()
    with fused():
        cache = model(**batch).past_key_values
        model.config.num_hidden_layers = 2
        for _ in range(3):
            model(batch["input_ids"][:, :1], past_key_values=cache)
    assert [cache.get_seq_length(layer) for layer in range(4)] == [10, 10, 7, 7]
    assert lengths[-1] == 2


def test_threads_share_a_model():
    model, batches = build("mistral", num_hidden_layers=3), [prompts() for _ in range(3)]
    expected = [model.generate(**batch, **GREEDY) for batch in batches]
    start = threading.Barrier(len(batches))

    def generate(batch):
        start.wait()
        return [model.generate(**batch, **GREEDY) for _ in range(5)]

    with fused(), ThreadPoolExecutor(len(batches)) as threads:
        for results, tokens in zip(threads.map(generate, batches), expected, strict=True):
            assert all(each.equal(tokens) for each in results)
