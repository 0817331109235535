"""Turns a case into tensors and a call."""

import math
import random
from typing import Any

import torch

from gemcut._bench import families, inputs
from gemcut._bench.calls import Call
from gemcut._bench.sweep.cases import Case


def call_for(case: Case, device: str) -> Call:
    with inputs.forked_generators(device):
        torch.manual_seed(case.seed)
        dtype = getattr(torch, case.dtype)
        if case.operator == "randperm":
            return Call(case.operator, (case.length,), {"dtype": dtype, "device": device})
        x = _laid_out(_values(case, case.shape, device), case)
        if hasattr(family := families.of(case.operator), "arguments"):
            return Call(case.operator, family.arguments(case, x), case.kwargs)
        args: tuple[Any, ...] = (x, *case.args)
        if case.operator in ("searchsorted", "bucketize"):
            shape = [*([] if case.dim is None else case.shape[:-1]), *case.args]
            boundaries = _values(case, shape, device).sort().values
            args = (boundaries, x) if case.operator == "searchsorted" else (x, boundaries)
        elif case.args and isinstance(case.args[0], list):
            args = (x, torch.tensor(case.args[0], dtype=dtype, device=device))
        return Call(case.operator, args, case.kwargs)


def _values(case: Case, shape: list[int], device: str) -> torch.Tensor:
    dtype = getattr(torch, case.dtype)
    real = torch.promote_types(dtype, torch.float32)
    dim = -1 if case.dim is None else case.dim
    if case.data in ("uniform", "relu") or case.data.startswith("below"):
        values = inputs.make(case.data, tuple(shape), real, device)
    else:
        values = inputs.make("normal", tuple(shape), real, device)
    if case.data == "masked":
        values.masked_fill_(values < 2, -math.inf if dtype.is_floating_point else 0)
    elif case.data in ("sorted", "reversed"):
        values = values.sort(dim, descending=case.data == "reversed").values
    elif case.data == "weights":
        values = values.abs() + 0.01
    elif case.data == "probabilities":
        values = (3 * values).softmax(-1)
    if not dtype.is_floating_point:
        scale = 1 if case.data.startswith("below") else 20 if dtype == torch.uint8 else 1e6
        values = (values * scale).long()
    return values.to(dtype) + 0  # Which zero stands for both is stock's choice, so have one.


def _laid_out(values: torch.Tensor, case: Case) -> torch.Tensor:
    source = random.Random(case.seed)
    rank = values.dim()
    if case.layout == "permuted":
        order = source.sample(range(rank), rank)
        return values.permute(order).contiguous().movedim(tuple(range(rank)), tuple(order))
    if case.layout in ("padded", "stepped"):
        size = values.shape[-1]
        inside = slice(1, size + 1) if case.layout == "padded" else slice(0, 2 * size, 2)
        return values.new_zeros(*values.shape[:-1], inside.stop + 2)[..., inside].copy_(values)
    # Stock's median reads out of bounds along a dimension of stride 0.
    others = [dim for dim in range(rank) if dim != case.dim]
    if case.layout == "expanded" and others:
        return values.narrow(source.choice(others), 0, 1).expand_as(values)
    return values
