"""What each rank of test_distributed.py runs. Usage: sharded_cases.py BACKEND DEVICE."""

import datetime
import itertools
import math
import random
import sys
import time

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

import gemcut.distributed
from support import FLOATS, KINDS, assert_picks, make, stable_order

backend, device = sys.argv[1:]
dist.init_process_group(backend, timeout=datetime.timedelta(seconds=60))
rank, size = dist.get_rank(), dist.get_world_size()
METHODS = ["linear", "lower", "higher", "nearest", "midpoint"]


def assert_equal(actual, expected):
    assert type(actual) is torch.Tensor
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def check(whole, shard, dim, k, q, choices, **group):
    largest = choices.random() < 0.5
    best = gemcut.distributed.topk(shard, k, dim, largest, **group)
    assert best.values.device == whole.device
    assert_picks(whole, dim, stable_order(whole, dim, largest).take(range(k), dim), *best)
    if whole.is_floating_point() and whole.numel():
        keepdim, method = choices.random() < 0.5, choices.choice(METHODS)
        dim = choices.choice([dim, dim, None])
        assert_equal(
            gemcut.distributed.quantile(shard, q, dim, keepdim, interpolation=method, **group),
            gemcut.quantile(whole, q, axis=dim, keepdims=keepdim, method=method),
        )


def seeded_cases():
    dtypes = [*FLOATS, *FLOATS, torch.int64, torch.uint8]
    for seed in range(70):
        choices = random.Random(seed)
        shape = [
            choices.randint(0 if seed % 9 == 0 else 1, 5) for _ in range(choices.randint(1, 3))
        ]
        dim = choices.randrange(-len(shape), len(shape))
        shape[dim] = length = choices.choice([1, 2, 7, 100, 3001])
        whole = make(shape, choices.choice(dtypes), choices.choice(["bell", *KINDS]), seed).to(
            device
        )
        if whole.is_floating_point() and seed % 3:
            whole = whole.nan_to_num(0.0, math.inf, -math.inf)
        cuts = sorted(
            choices.choice([0, length, choices.randint(0, length)]) for _ in range(size - 1)
        )
        k = choices.choice([0, 1, length, choices.randint(0, length)])
        q = choices.choice([0, 1, 0.5, choices.random(), [0.9, 0.1, 0.5, 0.1], []])
        check(whole, whole.tensor_split(cuts, dim)[rank], dim, k, q, choices)


def sorted_shards_many_rows_and_many_quantiles():
    choices = random.Random(0)
    whole = make([400_000], torch.float32).sort().values.to(device)
    for q in (0.37, torch.linspace(0, 1, 41, device=device)):
        check(whole, whole.tensor_split(size)[rank], 0, 1000, q, choices)
    whole = make([600, 90], torch.bfloat16).to(device)
    check(whole, whole.tensor_split(size, 1)[rank], 1, 5, [0.25, 0.75], choices)


def dtensors():
    choices = random.Random(0)
    whole = (
        make([4, 11], torch.float32, "few").nan_to_num().to(device)
        + torch.arange(11, device=device) // 4
    )
    meshes = [torch.arange(size), torch.arange(size).view(1, -1), torch.arange(size).view(-1, 1)]
    for mesh in [DeviceMesh(device, ranks) for ranks in meshes]:
        for placements in itertools.product([Shard(0), Shard(1), Replicate()], repeat=mesh.ndim):
            spread = DTensor.from_local(whole, mesh, [Replicate()] * mesh.ndim)
            spread = spread.redistribute(placements=placements)
            # Gloo can't gather a DTensor's rows on a GPU.
            if backend == "nccl" or device == "cpu" or Shard(0) not in placements:
                check(whole, spread, 1, 6, [0.3, 0.5], choices)
    with pytest.raises(ValueError, match="redistribute"):
        gemcut.distributed.topk(DTensor.from_local(whole, mesh, [Partial(), Replicate()]), 1)


def a_smaller_group():
    group = dist.new_group([0, 2])
    whole = make([50], torch.float64).to(device)
    if rank == 1:
        with pytest.raises(ValueError, match="not in the group"):
            gemcut.distributed.topk(whole, 1, group=group)
    else:
        check(whole, whole.chunk(2)[rank // 2], 0, 30, 0.5, random.Random(0), group=group)


def all_ranks_raise_together():
    x = torch.ones(2, 3, device=device)
    for call in (
        lambda: gemcut.distributed.topk(x, 3 * size + 1),
        lambda: gemcut.distributed.topk(x, -1 if rank == 1 else 1),
        lambda: gemcut.distributed.topk(x, 1 + rank),
        lambda: gemcut.distributed.topk(x, 1, 2 if rank == 0 else 1),
        lambda: gemcut.distributed.topk(x[rank:], 1),
        lambda: gemcut.distributed.quantile(x.double() if rank else x, 0.5),
        lambda: gemcut.distributed.quantile(x, 1.5 if rank else 0.5),
        lambda: gemcut.distributed.quantile(x, 0.5, interpolation="mean"),
        lambda: gemcut.distributed.quantile(x[:, :0], 0.5, 1),
    ):
        with pytest.raises(ValueError, match=r"topk|quantile"):
            call()
    with pytest.raises(TypeError if rank == 0 else ValueError, match="topk"):
        gemcut.distributed.topk(x if rank else None, 1)


seeded_cases()
sorted_shards_many_rows_and_many_quantiles()
dtensors()
if size > 1:
    a_smaller_group()
    all_ranks_raise_together()
dist.destroy_process_group()
# A mesh keeps Gloo's threads alive, and one that frees a tensor while Python exits aborts the rank.
time.sleep(1)
print("passed")
