"""Finds the fused layer that computes what a trace did.

Each function yields the readings of one part that agree with the trace so far. A reading is kept
only if it gives every product's input, the cached keys and values, and the output.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemcut._fused import ordinary, parts
from gemcut._models.declined import unrecognised
from gemcut._models.trace import BATCH, TOKENS, NormCall, Product, Trace

# Far above float64's rounding, and far below float32's.
_TOLERANCE = 1e-9


def _agree(first: Tensor, second: Tensor) -> bool:
    """Compares each token's elements relative to their own size."""
    if first.numel() != second.numel():
        return False
    first, second = (each.reshape(BATCH * TOKENS, -1) for each in (first, second))
    return bool(((first - second).abs().amax(1) <= _TOLERANCE * second.abs().amax(1)).all())


def _fingerprint(tensor: Tensor) -> float:
    """A number that identifies the elements, whatever their order."""
    return float(tensor.abs().sum())


class _Norm(NamedTuple):
    norm: parts.Norm
    traced: parts.Norm  # With the trace's values in place of the parameters.
    width: int
    fingerprint: float

    @classmethod
    def read(cls, call: NormCall) -> "_Norm":
        held: list[Any] = [*(each.held for each in call.vectors), None, None]
        real: list[Any] = [*(each.parameter for each in call.vectors), None, None]
        for centers, offset, epsilon in itertools.product((False, True), (0.0, 1.0), call.numbers):
            norm, traced = (
                parts.Norm(centers, epsilon, each[0], each[1], offset) for each in (real, held)
            )
            found = cls(norm, traced, call.input.shape[-1], _fingerprint(call.input))
            fits = all(each.shape == (found.width,) for each in call.vectors)
            if fits and _agree(found.applied_to(call.input), call.output):
                return found
        raise unrecognised("it has a norm of another kind")

    def applied_to(self, x: Tensor) -> Tensor:
        return ordinary.standardize(x.reshape(-1, self.width), *self.traced).view(x.shape)


class _Piece(NamedTuple):
    """Some of a product's outputs."""

    weights: parts.Weights
    output: Tensor

    @classmethod
    def of(cls, product: Product, widths: tuple[int, ...] = ()) -> list["_Piece"]:
        ends = list(itertools.accumulate(widths or [product.weights.outputs]))
        output = product.output.view(BATCH, TOKENS, -1)
        return [
            cls(product.weights.part(begin, end), output[..., begin:end])
            for begin, end in zip([0, *ends], ends, strict=False)
        ]


@torch.inference_mode()
def recognise(trace: Trace) -> tuple[parts.AttentionBlock, parts.FeedForwardBlock]:
    reader = _Reader(trace)
    for blocks in reader.layers():
        return blocks
    raise unrecognised(f"its {reader.stage} is of another kind")


class _Reader:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.norms = [_Norm.read(call) for call in trace.norms]
        self.numbers = [each for each in dict.fromkeys(trace.numbers) if each]
        self.stage = "attention"

    def layers(self) -> Iterator[tuple[parts.AttentionBlock, parts.FeedForwardBlock]]:
        trace = self.trace
        if not trace.head_size or len(trace.products) < 3 or len(trace.cache_calls) > 1:
            return
        count = 3 if _agree(trace.products[0].input, trace.products[1].input) else 1
        if len(trace.products) < count + 2:
            return
        *projections, output = trace.products[: count + 1]
        rest = trace.products[count + 1 :]
        for before in self._norms_into(trace.input, projections):
            for attention in self._attentions(projections, output):
                self.stage = "feed-forward block, or how the blocks are joined,"
                for junction, stream in self._junctions(before, trace.input, output.output):
                    for feed_forward in self._feed_forwards(stream, rest):
                        yield attention._replace(junction=junction), feed_forward

    def _normed(self, x: Tensor, width: int = 0) -> Iterator[tuple[_Norm | None, Tensor]]:
        """By each norm that was given these elements, over rows or parts of `width`; or by none."""
        fingerprint = _fingerprint(x)
        for each in self.norms:
            is_same = abs(each.fingerprint - fingerprint) <= _TOLERANCE * fingerprint
            if is_same and each.width in (x.shape[-1], width):
                yield each, each.applied_to(x)
        yield None, x

    def _norms_into(self, x: Tensor, products: list[Product]) -> Iterator[parts.Norm | None]:
        for norm, normed in self._normed(x):
            if all(_agree(each.input, normed) for each in products):
                yield norm and norm.norm

    def _junctions(
        self, before: parts.Norm | None, stream: Tensor, result: Tensor, scales: bool = True
    ) -> Iterator[tuple[parts.Junction, Tensor]]:
        for after, normed in self._normed(result.view(stream.shape)):
            for scale in [1.0, *self.numbers] if scales and after is None else [1.0]:
                for around, joined in self._normed(stream + scale * normed):
                    norms = (each and each.norm for each in (after, around))
                    yield parts.Junction(before, *norms, scale), joined  # type: ignore[call-arg, arg-type]

    def _heads(self, x: Tensor, pairs: int | None = None) -> Tensor:
        heads = x.reshape(BATCH, TOKENS, -1, self.trace.head_size).transpose(1, 2)
        if pairs is None or self.trace.tables is None:
            return heads
        cosines, sines = (each[:, None] for each in self.trace.tables)
        return ordinary.rotary(heads, cosines, sines, pairs == parts.NEIGHBOURS)

    def _attentions(
        self, projections: list[Product], output: Product
    ) -> Iterator[parts.AttentionBlock]:
        trace, size = self.trace, self.trace.head_size
        width = output.weights.inputs
        key_width = (sum(each.weights.outputs for each in projections) - width) // 2
        widths = (width, key_width, key_width)
        queries, keys, values = (
            piece
            for each in projections
            for piece in _Piece.of(each, widths if len(projections) == 1 else ())
        )
        found = tuple(each.output.shape[-1] for each in (queries, keys, values))
        if found != widths or key_width <= 0 or key_width % size or width % key_width:
            return
        query_norm, normed_queries = next(self._normed(queries.output, size))
        key_norm, normed_keys = next(self._normed(keys.output, size))
        head_norms = [
            each and parts.HeadNorm(each.norm, each.width == size)
            for each in (query_norm, key_norm)
        ]
        turned = trace.tables[0].shape[-1] if trace.tables else 0
        can_turn = 0 < turned <= size and turned % 2 == 0
        scales = dict.fromkeys(
            [*self.numbers, size**-0.5, *(1 / each for each in self.numbers), 1.0]
        )
        caps = [0.0, *(each for each in self.numbers if each > 1)]
        for pairs in (parts.HALVES, parts.NEIGHBOURS, None) if can_turn else (None,):
            held = self._heads(normed_keys, pairs), self._heads(values.output)
            for call in trace.cache_calls:
                cached = call.keys, call.values
                is_cached = all(
                    kept[:, :, -TOKENS:].shape == new.shape
                    and _agree(kept[:, :, -TOKENS:].transpose(1, 2), new.transpose(1, 2))
                    for kept, new in zip(cached, held, strict=True)
                )
                held = cached if is_cached else ()  # type: ignore[assignment]
            own = self._heads(normed_queries, pairs)
            for scale, cap, is_causal in itertools.product(
                scales if held else (), caps, (False, True)
            ):
                attended = ordinary.attend(own, *held, trace.mask, is_causal, scale, cap)
                if _agree(attended.transpose(1, 2), output.input):
                    yield parts.AttentionBlock(
                        _PLAIN_JUNCTION,
                        *(each.weights for each in (queries, keys, values)),  # type: ignore[arg-type, call-arg]
                        output.weights,
                        size,
                        *head_norms,
                        pairs,
                        scale,
                        cap,
                        is_causal,
                    )
                    return

    def _feed_forwards(
        self, stream: Tensor, products: list[Product]
    ) -> Iterator[parts.FeedForwardBlock]:
        experts = self.trace.experts
        if len(experts) > 1 or len(products) not in ((1,) if experts else (2, 3)):
            return
        *ups, down = (experts[0].up, experts[0].down) if experts else products
        routers: list[Any] = [*self._routers(products[0])][:1] if experts else [None]
        for is_parallel, router in itertools.product((False, True), routers):
            source = self.trace.input if is_parallel else stream
            for before in self._norms_into(source, [*ups, *products[: len(experts)]]):
                for gate, up, activation in _activations(ups, down):
                    for junction, joined in self._junctions(
                        before, stream, down.output, not experts
                    ):
                        if _agree(joined, self.trace.output) and not (experts and up is None):
                            yield parts.FeedForwardBlock(
                                junction, gate, up, down.weights, activation, router, is_parallel
                            )

    def _routers(self, product: Product) -> Iterator[parts.Router]:
        (call,) = self.trace.experts
        logits, count = product.output.view(BATCH * TOKENS, -1), call.choices.shape[-1]
        if call.choices.shape != call.shares.shape or logits.shape[1] != len(
            call.up.weights.matrix
        ):
            return
        choices, order = call.choices.reshape(-1, count).sort()
        shares = call.shares.reshape(-1, count).gather(1, order)
        for scoring, normalizes, scale in itertools.product(
            parts.SCORINGS, (True, False), [1.0, *self.numbers]
        ):
            own_shares, own = ordinary.route(
                logits, count, scoring, None, 1, 1, 1, normalizes, scale
            )
            own, order = own.sort()
            if own.equal(choices) and _agree(own_shares.gather(1, order), shares):
                routing = parts.Routing(parts.SCORINGS[scoring], normalizes=normalizes, scale=scale)
                yield parts.Router(product.weights, count, routing)


_PLAIN_JUNCTION = parts.Junction(None, None, None, 1.0)


def _activations(
    ups: list[Product], down: Product
) -> Iterator[tuple[parts.Weights, parts.Weights | None, int]]:
    inner = down.weights.inputs
    is_joint = ups[0].weights.outputs == 2 * inner
    pieces = [
        piece for each in ups for piece in _Piece.of(each, (inner, inner) if is_joint else ())
    ]
    if len(pieces) > 2 or any(each.output.shape[-1] != inner for each in pieces):
        return
    for (gate, *up), name in itertools.product(itertools.permutations(pieces), parts.ACTIVATIONS):
        hidden = ordinary.ACTIVATIONS[name](gate.output)
        if _agree(hidden * up[0].output if up else hidden, down.input):
            yield gate.weights, up[0].weights if up else None, parts.ACTIVATIONS[name]
