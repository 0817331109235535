"""Makes a race's inputs."""

import contextlib
import math
from typing import Any

import torch

from gemcut._bench.races import Race

Operands = dict[str, torch.Tensor]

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


def _vocabulary(device: str, growth: tuple[int, int]) -> dict[str, Any]:
    """What a race's statements may use."""

    def data(kind: str, dtype: str, cpu_shape: list[int], cuda_shape: list[int]) -> torch.Tensor:
        shape = cpu_shape if device == "cpu" else cuda_shape
        shape[0] *= growth[0]
        shape[-1] *= growth[1]
        return make(kind, tuple(shape), getattr(torch, dtype), device)

    def normal(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return make("normal", shape, dtype, device)

    def uniform(*shape: int) -> torch.Tensor:
        return torch.rand(shape, device=device)

    def below(bound: int, *shape: int) -> torch.Tensor:
        return torch.randint(bound, shape, device=device)

    def perm(count: int) -> torch.Tensor:
        return torch.randperm(count, device=device)

    def zipf(bound: int, *shape: int) -> torch.Tensor:
        """As skewed as words or a social graph's nodes, with the common ids spread out."""
        ranks = bound ** uniform(*shape).double()
        return perm(bound)[ranks.long().clamp(1, bound) - 1]

    def mask(share: float, *shape: int) -> torch.Tensor:
        return uniform(*shape) < share

    makers = {each.__name__: each for each in (data, normal, uniform, below, perm, zipf, mask)}
    scale = math.prod(growth) * (1 if device == "cpu" else 16)
    return {**makers, "bf16": torch.bfloat16, "f16": torch.float16, "s": scale}


def operands(race: Race, device: str, growth: tuple[int, int] = (1, 1)) -> Operands:
    """`growth` multiplies the first and the last size, or else the scale `s`."""
    made: Operands = {}
    exec(race.inputs, _vocabulary(device, growth), made)  # The text is the package's own.
    return made


def rotation(race: Race, device: str) -> list[Operands]:
    """Different inputs to take in turn, the same ones in every run."""
    with forked_generators(device):
        torch.manual_seed(0)
        inputs = [operands(race, device)]
        size = sum(each.untyped_storage().nbytes() for each in inputs[0].values())
        while len(inputs) < _MAX_COPIES and len(inputs) * size < _ROTATED_BYTES[device]:
            inputs.append(operands(race, device))
    return inputs
