"""Top-k and a quantile of logits whose vocabulary is split over processes.

torchrun --nproc-per-node 3 --master-addr 127.0.0.1 examples/sharded_logits.py
"""

import torch
import torch.distributed as dist

import gemcut.distributed

dist.init_process_group("gloo")
torch.manual_seed(0)
logits = torch.randn(2, 50_257)  # Here every rank can make the whole, to compare.
shard = logits.tensor_split(dist.get_world_size(), dim=1)[dist.get_rank()]

values, tokens = gemcut.distributed.topk(shard, 5, dim=1)
threshold = gemcut.distributed.quantile(shard, 0.99, dim=1)

assert torch.equal(tokens, gemcut.topk(logits, 5).indices)
assert torch.equal(threshold, gemcut.quantile(logits, 0.99, axis=1))
if dist.get_rank() == 0:
    print("best tokens:", tokens.tolist())
    print("99th percentile:", threshold.tolist())
dist.destroy_process_group()
