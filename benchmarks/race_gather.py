"""Races gemcut.distributed against gathering the tensor first, for time and for bytes sent.

torchrun --nproc-per-node 3 --master-addr 127.0.0.1 benchmarks/race_gather.py
"""

import argparse
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist

import gemcut.distributed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cpu")
parser.add_argument("--sizes", type=int, nargs="+", default=[1 << 18, 1 << 22], help="per rank")
options = parser.parse_args()


def gathered(shard: torch.Tensor) -> torch.Tensor:
    parts = [torch.empty_like(shard) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, shard)
    return torch.cat(parts)


def bytes_written() -> int:
    """By this process, to its sockets: Gloo's own headers count too."""
    return int(re.findall(r"wchar: (\d+)", Path("/proc/self/io").read_text())[0])


def measure(call: Callable[[torch.Tensor], torch.Tensor], shard: torch.Tensor) -> str:
    times, sent = [], []
    for _ in range(7):
        dist.barrier()
        start, before = time.perf_counter(), bytes_written()
        call(shard).cpu()
        times.append(time.perf_counter() - start)
        sent.append(bytes_written() - before)
    return f"{statistics.median(times) * 1e3:9.2f} ms {statistics.median(sent):12,} B"


RACES = {
    "topk 100": (
        lambda shard: gemcut.distributed.topk(shard, 100).indices,
        lambda shard: gemcut.topk(gathered(shard), 100).indices,
    ),
    "quantile 0.99": (
        lambda shard: gemcut.distributed.quantile(shard, 0.99),
        lambda shard: gemcut.quantile(gathered(shard), 0.99),
    ),
}

dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
lines = [f"{'race':14}{'per rank':>11}{'gemcut.distributed':>28}{'gather, then gemcut':>28}"]
for size in options.sizes:
    shard = torch.randn(size, device=options.device)
    for name, (ours, gathering) in RACES.items():
        if not torch.equal(ours(shard), gathering(shard)):
            raise SystemExit(f"{name}: the results differ")
        lines.append(f"{name:14}{size:11,} {measure(ours, shard)} {measure(gathering, shard)}")
if dist.get_rank() == 0:
    print(*lines, sep="\n")
dist.destroy_process_group()
