"""Steps of ordinary programs, mostly through the libraries that people use for them.

Each function takes a device and a scale (1 on the CPU, 16 on a GPU), and returns one step.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F

Step = Callable[[], object]


def _social_graph(nodes: int, edges: int, device: str) -> torch.Tensor:
    popular = torch.pow(nodes, torch.rand(edges, device=device).double()).long().clamp(1, nodes) - 1
    anyone = torch.randint(nodes, (edges,), device=device)
    return torch.stack([anyone, torch.randperm(nodes, device=device)[popular]])


def graph_training(device: str, s: int) -> Step:
    from torch_geometric.nn import GCN

    nodes = 20_000 * s
    edges, x = _social_graph(nodes, 15 * nodes, device), torch.randn(nodes, 32, device=device)
    labels, train = (
        torch.randint(8, (nodes,), device=device),
        torch.rand(nodes, device=device) < 0.5,
    )
    model = GCN(32, 32, 2, 8, dropout=0.5).to(device)

    def step() -> object:
        model.zero_grad()
        F.cross_entropy(model(x, edges)[train], labels[train]).backward()  # type: ignore[no-untyped-call]
        return [p.grad for p in model.parameters()]

    return step


def graph_attention(device: str, s: int) -> Step:
    from torch_geometric.nn import GATConv

    nodes = 20_000 * s
    edges, x = _social_graph(nodes, 15 * nodes, device), torch.randn(nodes, 32, device=device)
    layer = GATConv(32, 8, heads=4).to(device)
    return torch.no_grad()(lambda: layer(x, edges))


def classifier_metrics(device: str, s: int) -> Step:
    from torchmetrics.functional import classification as metrics

    scores = torch.randn(50_000 * s, 10, device=device).softmax(1)
    labels = torch.randint(10, (50_000 * s,), device=device)
    return lambda: [
        metrics.multiclass_auroc(scores, labels, 10),
        metrics.multiclass_average_precision(scores, labels, 10),
        metrics.multiclass_accuracy(scores, labels, 10, top_k=3),
    ]


def segmentation_metrics(device: str, s: int) -> Step:
    from torchmetrics.functional.classification import multiclass_jaccard_index

    logits = torch.randn(2 * s, 19, 512, 512, device=device)
    labels = torch.randint(20, (2 * s, 512, 512), device=device)
    labels[labels == 19] = 255
    return lambda: multiclass_jaccard_index(logits, labels, 19, ignore_index=255)


def pruning(device: str, s: int) -> Step:
    from torch.nn.utils import prune

    layers = [torch.nn.Linear(1024, 512 * s, device=device) for _ in range(4)]
    weights = [layer.weight.detach().clone() for layer in layers]

    def step() -> object:
        for layer, weight in zip(layers, weights, strict=True):
            layer.weight = torch.nn.Parameter(weight.clone())
        prune.global_unstructured(
            [(layer, "weight") for layer in layers], prune.L1Unstructured, amount=0.5
        )
        return [prune.remove(layer, "weight").weight for layer in layers]  # type: ignore[no-untyped-call]

    return step


def augmentation(device: str, s: int) -> Step:
    from torchvision.transforms import v2

    images = torch.randint(256, (16 * s, 256, 256, 3), device=device, dtype=torch.uint8)
    pipeline = v2.Compose(
        [
            v2.RandomCrop(224, padding=4, padding_mode="reflect"),
            v2.RandomHorizontalFlip(1),
            v2.RandomEqualize(1),
            v2.ToDtype(torch.float32, scale=True),
            v2.GaussianNoise(),
            v2.Normalize([0.49, 0.46, 0.41], [0.23, 0.22, 0.23]),
        ]
    )
    return lambda: pipeline(images.permute(0, 3, 1, 2))


def anchor_matching(device: str, s: int) -> Step:
    from torchvision.models.detection._utils import BalancedPositiveNegativeSampler, Matcher
    from torchvision.ops import box_iou

    def boxes(count: int) -> torch.Tensor:
        corner = 800 * torch.rand(count, 2, device=device)
        return torch.cat([corner, corner + 20 + 200 * torch.rand(count, 2, device=device)], 1)

    truth, anchors = boxes(20 * s), boxes(200_000)
    match, sample = Matcher(0.7, 0.3, True), BalancedPositiveNegativeSampler(256, 0.5)
    return lambda: sample([(match(box_iou(truth, anchors)) + 1).clamp(max=1)])


def voxels(device: str, s: int) -> Step:
    points = torch.randn(500_000 * s, 4, device=device) * torch.tensor(
        [30, 30, 2, 1], device=device
    )
    reach = torch.tensor([50.0, 50.0, 4.0], device=device)

    def step() -> object:
        near = points[(points[:, :3].abs() < reach).all(1)]
        cell = ((near[:, :3] + reach) / 0.4).long()
        key = (cell[:, 0] * 250 + cell[:, 1]) * 20 + cell[:, 2]
        keys, voxel, counts = torch.unique(key, return_inverse=True, return_counts=True)
        centres = near.new_zeros(len(keys), 4).index_add_(0, voxel, near) / counts[:, None]
        return torch.cat([near, near - centres[voxel]], 1)

    return step


def k_means(device: str, s: int) -> Step:
    pixels = torch.rand(250_000 * s, 3, device=device)
    centres = pixels[:16].clone()

    def step() -> object:
        nearest = ((pixels[:, None] - centres) ** 2).sum(-1).argmin(1)
        sums = torch.zeros_like(centres).index_add_(0, nearest, pixels)
        return sums / nearest.bincount(minlength=16)[:, None]

    return step


def recommender(device: str, s: int) -> Step:
    users, items = (torch.nn.Embedding(n * s, 32, device=device) for n in (20_000, 10_000))
    user, liked = (torch.randint(n * s, (16_384 * s,), device=device) for n in (20_000, 10_000))

    def step() -> object:
        users.zero_grad()
        items.zero_grad()
        others = torch.randint(10_000 * s, (len(user), 8), device=device)
        scores = (users(user)[:, None] * items(torch.cat([liked[:, None], others], 1))).sum(-1)
        F.cross_entropy(scores, torch.zeros_like(user)).backward()  # type: ignore[no-untyped-call]
        return users.weight.grad, items.weight.grad

    return step


def ray_sampling(device: str, s: int) -> Step:
    rays = 8192 * s
    depths = torch.rand(rays, 64, device=device).sort().values
    density = torch.randn(rays, 63, device=device).relu()
    origins, directions = torch.randn(2, rays, 1, 3, device=device)

    def step() -> object:
        alpha = 1 - (-density * depths.diff()).exp()
        weights = alpha * F.pad(1 - alpha[:, :-1], (1, 0), value=1).cumprod(1) + 1e-5
        cdf = F.pad((weights / weights.sum(1, keepdim=True)).cumsum(1), (1, 0))
        u = torch.rand(rays, 128, device=device)
        above = torch.searchsorted(cdf, u, right=True).clamp(1, 63)
        low, high = cdf.gather(1, above - 1), cdf.gather(1, above)
        share = (u - low) / torch.where(high - low < 1e-5, 1, high - low)
        fine = torch.lerp(depths.gather(1, above - 1), depths.gather(1, above), share)
        return origins + directions * torch.cat([depths, fine], 1).sort().values[..., None]

    return step


def token_sampling(device: str, s: int) -> Step:
    import transformers as hf

    logits = 3 * torch.randn(8 * s, 151_936, device=device)
    history = torch.randint(151_936, (8 * s, 512), device=device)
    process = hf.LogitsProcessorList(
        [
            hf.RepetitionPenaltyLogitsProcessor(1.1),
            hf.TemperatureLogitsWarper(0.7),
            hf.TopKLogitsWarper(50),
            hf.TopPLogitsWarper(0.9),
        ]
    )
    return lambda: process(history, logits).softmax(-1).multinomial(1)
