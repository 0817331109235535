"""A recognised layer's call, in three parts: getting ready, running, and taking effect."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemcut._arrays import native
from gemcut._fused import parts
from gemcut._models import caches
from gemcut._models.arguments import Arguments
from gemcut._models.declined import Declined
from gemcut._models.plans import Plan


class Step(NamedTuple):
    # The native module reads these five.
    attention: parts.AttentionBlock
    feed_forward: parts.FeedForwardBlock
    input: Tensor
    output: Tensor
    room: caches.Room | None

    plan: Plan
    cache_layer: Any
    cached_keys: Tensor | None  # What that held when the step was made.
    spare: int


def prepare(plan: Plan, given: Arguments, stream: Tensor) -> Step:
    for collector, key in plan.collectors:
        if key in (collector.get() or ()):
            raise Declined("hooks", f"its {key} are asked for")
    attention = plan.attention
    room, held, keys, spare = None, None, None, 0
    if plan.cache_index is not None:
        held = caches.layer_of(given.cache, plan.cache_index, plan.cache_classes)
        keys = held.keys
        groups = (attention.keys.end - attention.keys.begin) // attention.head_size
        room, spare = caches.make_room(held, stream, groups, attention.head_size)
        if given.mask is None and room[2] and stream.shape[1] > 1:
            raise Declined("arguments", "it is given earlier tokens and no mask")
    output = torch.empty_like(stream)
    return Step(attention, plan.feed_forward, stream, output, room, plan, held, keys, spare)


def run(steps: Sequence[Step], given: Arguments, is_invariant: bool) -> None:
    """It writes only their outputs and their caches' spare room, so it has no effect yet."""
    try:
        native._run_layers(steps[0].input, tuple(steps), given.tables, given.mask, is_invariant)
    except (ValueError, TypeError) as error:
        raise Declined("arguments", str(error)) from None


def finish(step: Step) -> Any:
    """Returns what the layer would."""
    if step.room is not None:
        caches.keep(step.cache_layer, step.room, step.spare)
    padding = step.plan.padding
    return step.output if padding is None else (step.output, *[None] * padding)
