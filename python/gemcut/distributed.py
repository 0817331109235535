"""Exact top-k and quantiles of a tensor that is sharded along the reduced dimension.

Both are collective: every rank calls them, with its own shard and the same other arguments, and
gets the whole answer as plain tensors. Plain shards are joined in the order of their ranks.
"""

import math
import operator
from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor

from gemcut._arrays import native
from gemcut._arrays.shards import Part, Shards, Team
from gemcut._results import TopkResult

__all__ = ["quantile", "topk"]

_INTEGER_OF_WIDTH = {2: torch.int16, 4: torch.int32, 8: torch.int64}
# A round settles from 4 to 11 bits of each answer: as many as about this many counts allow.
_COUNTS_PER_ROUND = 1 << 15


def topk(
    input: Tensor,
    k: int,
    dim: int = -1,
    largest: bool = True,
    *,
    group: dist.ProcessGroup | None = None,
) -> "TopkResult[Tensor, Tensor]":
    """The `k` best along `dim`, best first, and their indices in the whole tensor.

    Each rank sends its own best `k`.
    """
    shards = Shards("topk", input, dim, group)

    def prepare() -> "tuple[TopkResult[Tensor, Tensor], int, object]":
        local = shards.local.movedim(shards.axis, -1)
        best = native.topk(local, min(operator.index(k), local.shape[-1]), largest=largest)
        return best, local.shape[-1], (local.shape[:-1], shards.axis, int(k), largest)

    best, layouts, length = shards.agree(prepare)
    if k > length:
        raise ValueError(f"topk: k must be in [0, {length}], not {k}")
    for team, parts in zip(shards.teams, layouts, strict=True):
        values, indices = _gather_candidates(best, k, team, parts)
        # The candidates of equal value are in the order of their indices, as ties must be.
        values, picks = native.topk(values, min(k, values.shape[-1]), largest=largest)
        best = TopkResult(values, indices.gather(-1, picks))
    return TopkResult(
        *(shards.complete(each.movedim(-1, shards.axis).contiguous()) for each in best)
    )


def _gather_candidates(
    best: "TopkResult[Tensor, Tensor]", k: int, team: Team, parts: Sequence[Part]
) -> tuple[Tensor, Tensor]:
    """In one message of bytes, which every back end can send whatever the dtype."""
    shape = (*best.values.shape[:-1], min(k, max(part.length for part in parts)))
    count = math.prod(shape)
    if count == 0:
        shape = (*shape[:-1], min(k, sum(part.length for part in parts)))
        return best.values.new_empty(shape), best.indices.new_empty(shape)

    def contents(message: Tensor, length: int) -> tuple[Tensor, Tensor]:
        values = message[8 * count :].view(best.values.dtype).view(shape)
        return values[..., :length], message[: 8 * count].view(torch.int64).view(shape)[
            ..., :length
        ]

    own = best.values.new_zeros(count * (8 + best.values.element_size()), dtype=torch.uint8)
    for place, candidates in zip(contents(own, best.values.shape[-1]), best, strict=True):
        place.copy_(candidates)
    messages = team.gather(own)
    all_values, all_indices, offset = [], [], 0
    for part in parts:
        values, indices = contents(messages[part.rank], part.length)
        all_values.append(values)
        all_indices.append(indices + offset)
        offset += part.length
    return torch.cat(all_values, -1), torch.cat(all_indices, -1)


def quantile(
    input: Tensor,
    q: float | Sequence[float] | Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
    group: dist.ProcessGroup | None = None,
) -> Tensor:
    """Quantiles along `dim`, or of all elements. If `q` is 1-dim, it is the result's first dim.

    The ranks add up a few histograms, each finer than the last, until they have the elements that
    each quantile lies between.
    """
    shards = Shards("quantile", input, dim, group)
    local = shards.local

    def prepare() -> tuple[tuple[Tensor, Tensor], int, object]:
        rows = local.reshape(-1) if dim is None else local.movedim(shards.axis, -1)
        given = q.tolist() if isinstance(q, Tensor) else q
        # A call on one element raises what the call on the whole tensor would.
        probe = torch.zeros(1, dtype=local.dtype, requires_grad=local.requires_grad)
        native.quantile(probe, given, method=interpolation)  # type: ignore[call-overload]
        is_rounded = local.dtype == torch.float32
        fractions = torch.tensor(given, dtype=torch.float32 if is_rounded else torch.float64)
        common = (rows.shape[:-1], dim is None or shards.axis, fractions.tolist(), interpolation)
        return (rows, fractions), rows.shape[-1], common

    (rows, fractions), _, length = shards.agree(prepare)
    if length == 0:
        raise ValueError("quantile: input is empty")
    spans = [_span(each, length, interpolation) for each in fractions.reshape(-1).tolist()]
    ranks = sorted({rank for lower, upper, _ in spans for rank in (lower, upper)})
    matrix = rows.reshape(math.prod(rows.shape[:-1]), rows.shape[-1]).resolve_neg().contiguous()

    values = matrix.new_empty(len(matrix), len(spans))
    if values.numel() > 0:
        elements = _elements_at(ranks, matrix, length, shards.teams)
        columns = {rank: column for column, rank in enumerate(ranks)}
        for answer, (lower, upper, weight) in enumerate(spans):
            # The kernel's own arithmetic, on just these two.
            pair = elements[:, columns[lower] : columns[upper] + 1]
            values[:, answer] = native.quantile(pair, weight, axis=1, method=interpolation)  # type: ignore[call-overload]

    if dim is None:
        return values.view(fractions.shape + (1,) * (local.dim() if keepdim else 0))
    axis = shards.axis
    values = shards.complete(values.view(*rows.shape[:-1], len(spans)).movedim(-1, axis))
    values = values.movedim(axis, 0).contiguous()
    values = values.unsqueeze(axis + 1) if keepdim else values
    return values if fractions.dim() else values[0]


def _span(fraction: float, length: int, interpolation: str) -> tuple[int, int, float]:
    """The two ranks that a quantile lies between, and how far along."""
    rank = fraction * (length - 1)
    pick = {"lower": math.floor, "higher": math.ceil, "nearest": round}.get(interpolation)
    if pick is not None:
        rank = pick(rank)  # type: ignore[operator]
    return math.floor(rank), math.ceil(rank), rank - math.floor(rank)


def _elements_at(ranks: list[int], matrix: Tensor, length: int, teams: Sequence[Team]) -> Tensor:
    """Each whole row's elements at those ascending ranks; all NaN if it has a NaN."""
    rows, bits = len(matrix), 8 * matrix.element_size()
    digit = min(max((_COUNTS_PER_ROUND // (rows * len(ranks))).bit_length() - 1, 4), 11)

    # Each wanted element is the `rest`-th among the keys from its start on.
    starts = matrix.new_full((rows, len(ranks)), -(1 << (bits - 1)), dtype=torch.int64)
    rest = torch.tensor(ranks, device=matrix.device).repeat(rows, 1)
    for unsettled in range(bits, 0, -digit):
        shift = max(unsettled - digit, 0)
        windows = starts[:, :1].contiguous() if unsettled == bits else starts
        message = starts.new_zeros(windows.numel() * (1 << (unsettled - shift)) + rows)
        shape = (*windows.shape, -1)
        native._count_keys(matrix, windows, shift, message[rows:].view(shape))
        if unsettled == bits and matrix.numel() > 0:
            message[:rows] = matrix.gather(1, native.argmax(matrix, axis=1, keepdims=True))[
                :, 0
            ].isnan()
        message = message.int() if length < 1 << 31 else message
        for team in teams:
            dist.all_reduce(message, group=team.group)
        if unsettled == bits:
            has_nan = message[:rows, None] > 0

        # Where windows are equal, only the first was counted.
        firsts = torch.searchsorted(windows, starts)
        counts = message[rows:].view(shape)
        counts = counts.gather(1, firsts[..., None].expand(-1, -1, counts.shape[-1]))
        ends = counts.cumsum(-1)
        bins = torch.searchsorted(ends, rest[..., None], right=True)
        rest -= (ends.gather(-1, bins) - counts.gather(-1, bins))[..., 0]
        starts += bins[..., 0] << shift

    sizes = starts.abs().to(_INTEGER_OF_WIDTH[matrix.element_size()]).view(matrix.dtype)
    return torch.where(starts < 0, -sizes, sizes).masked_fill(has_nan, math.nan)
