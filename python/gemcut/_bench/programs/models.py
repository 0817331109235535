"""Unmodified `transformers` calls, on random weights in the shapes of well-known models.

Each function takes a device and a scale (1 on the CPU, 16 on a GPU), and returns one step.
"""

import dataclasses
from typing import Any

import torch
import transformers as hf

from gemcut._bench.programs.workloads import Step

_SAMPLED: dict[str, Any] = {"do_sample": True, "top_p": 0.9}


@dataclasses.dataclass
class Generation:
    model: Any
    ids: torch.Tensor
    new_tokens: int
    options: dict[str, Any]

    def __call__(self) -> Any:
        lengths = {"max_new_tokens": self.new_tokens, "min_new_tokens": self.new_tokens}
        return self.model.generate(self.ids, pad_token_id=0, **lengths, **self.options)


def _shaped(kind: str, width: int, inner: int, layers: int, heads: int, **others: Any) -> Any:
    return hf.AutoConfig.for_model(
        kind,
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        **others,
    )


def _of_size(size: int) -> Any:
    """SmolLM2-135M's, Qwen3-0.6B's or Llama-3-8B's."""
    return (
        _shaped(
            "llama",
            576,
            1536,
            30,
            9,
            num_key_value_heads=3,
            vocab_size=49152,
            tie_word_embeddings=True,
        ),
        _shaped(
            "qwen3",
            1024,
            3072,
            28,
            16,
            num_key_value_heads=8,
            vocab_size=151936,
            head_dim=128,
            tie_word_embeddings=True,
        ),
        _shaped("llama", 4096, 14336, 32, 32, num_key_value_heads=8, vocab_size=128256),
    )[size]


def _generation(
    config: Any, device: str, batch: int, prompt: int, new: int, **options: Any
) -> Generation:
    with torch.device(device):
        model = hf.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    ids = torch.randint(config.vocab_size, (batch, prompt), device=device)
    mask = torch.ones_like(ids)
    mask[1::2, : prompt // 4] = 0  # Prompts differ in length, so some are padded.
    return Generation(model, ids, new, options | {"attention_mask": mask})


def chat(device: str, s: int) -> Step:
    return _generation(_of_size(s > 1), device, 1, 64, 32 if s == 1 else 128, **_SAMPLED)


def chat_large(device: str, s: int) -> Step:
    return _generation(_of_size(1 + (s > 1)), device, 1, 32, 8 if s == 1 else 128)


def batch_generation(device: str, s: int) -> Step:
    batch, prompt, new = (8, 16, 8) if s == 1 else (16, 128, 128)
    return _generation(_of_size(s > 1), device, batch, prompt, new, **_SAMPLED)


def long_prompt(device: str, s: int) -> Step:
    return _generation(_of_size(s > 1), device, 1, 512 * s, 4 if s == 1 else 64)


def experts(device: str, s: int) -> Step:
    width, layers, count, vocabulary = (512, 8, 32, 32_000) if s == 1 else (2048, 12, 128, 151_936)
    config = _shaped(
        "qwen3_moe",
        width,
        3 * width,
        layers,
        width // 64,
        moe_intermediate_size=width * 3 // 8,
        num_experts=count,
        num_experts_per_tok=8,
        num_key_value_heads=4,
        head_dim=128,
        vocab_size=vocabulary,
    )
    return _generation(config, device, 1, 64, 32 if s == 1 else 128)


def embedding(device: str, s: int) -> Step:
    with torch.device(device):
        model = hf.AutoModel.from_config(_shaped("bert", 384, 1536, 6, 12)).eval()
    queries = [torch.randint(30_000, (1, length), device=device) for length in range(8, 40, 4)]
    return torch.no_grad()(lambda: [model(ids).last_hidden_state.mean(1) for ids in queries])
