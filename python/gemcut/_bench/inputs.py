"""Makes a race's input."""

import contextlib
import math

import torch

# More than the largest cache, so that no timed call finds its input there.
_ROTATED_BYTES = {"cpu": 64 << 20, "cuda": 128 << 20}
_MAX_COPIES = 16


def make(data: str, shape: tuple[int, ...], dtype: torch.dtype, device: str) -> torch.Tensor:
    kind, _, number = data.partition(":")
    if kind == "below":
        return torch.randint(int(number), shape, device=device).to(dtype)
    if kind == "uniform":
        return torch.rand(shape, device=device).to(dtype)
    normal = torch.randn(shape, device=device, dtype=torch.promote_types(dtype, torch.float32))
    if kind == "masked":
        normal[normal < normal.topk(int(number)).values[..., -1:]] = -math.inf
    elif kind == "peaked":  # As a language model's logits: a few likely tokens, and a long tail.
        normal = 2 * normal + (normal - 2.5).relu().square() * 3
    elif kind == "relu":
        normal.relu_()
    elif kind != "normal":
        raise ValueError(f"unknown kind of data {data!r}")
    return normal.to(dtype)


def forked_generators(device: str) -> contextlib.AbstractContextManager[None]:
    return torch.random.fork_rng(devices=[] if device == "cpu" else [torch.cuda.current_device()])


def rotation(data: str, shape: tuple[int, ...], dtype: str, device: str) -> list[torch.Tensor]:
    """Different inputs to take in turn, the same ones in every run."""
    with forked_generators(device):
        torch.manual_seed(0)
        inputs = [make(data, shape, getattr(torch, dtype), device)]
        while len(inputs) < _MAX_COPIES and len(inputs) * inputs[0].nbytes < _ROTATED_BYTES[device]:
            inputs.append(make(data, shape, inputs[0].dtype, device))
    return inputs
