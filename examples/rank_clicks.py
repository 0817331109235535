"""Evaluates a search engine's scores against a log of clicks, which is made up here."""

import torch

ROWS, QUERIES = 2_000_000, 50_000
device = "cuda" if torch.cuda.is_available() else "cpu"

torch.manual_seed(0)
queries = torch.randint(QUERIES, (ROWS,), device=device)
scores = torch.randn(ROWS, device=device)
clicks = torch.rand(ROWS, device=device) < (scores - 2).sigmoid()

by_score = scores.argsort(descending=True, stable=True)
ranked = clicks[by_score]
hits, misses = ranked.cumsum(0), (~ranked).cumsum(0)
print(f"area under the ROC curve: {(hits * ~ranked).sum() / (hits[-1] * misses[-1]):.4f}")

order = by_score[queries[by_score].argsort(stable=True)]
_, sizes = queries[order].unique_consecutive(return_counts=True)
ranks = torch.arange(ROWS, device=device) - (sizes.cumsum(0) - sizes).repeat_interleave(sizes)
for k in (1, 5, 10):
    print(f"precision at {k}: {(clicks[order] & (ranks < k)).sum() / (k * len(sizes)):.4f}")

deciles = scores.quantile(torch.linspace(0.1, 0.9, 9, device=device))
buckets = torch.bucketize(scores, deciles)
print("clicks in each tenth of the scores:", buckets[clicks].bincount().tolist())
