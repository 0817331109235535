"""A recognised layer's call, in three parts: getting ready, running, and taking effect."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemcut._arrays import native
from gemcut._models import caches
from gemcut._models.arguments import Arguments
from gemcut._models.declined import Declined
from gemcut._models.plans import Plan, Record


class Step(NamedTuple):
    # The native module reads these two.
    output: Tensor
    room: caches.Room | None

    record: Record
    plan: Plan
    input: Tensor
    cache_layer: Any
    cached_keys: Tensor | None  # What that held when the step was made.
    spare: int


def prepare(record: Record, plan: Plan, given: Arguments, stream: Tensor) -> Step:
    for collector, key in plan.collectors:
        if key in (collector.get() or ()):
            raise Declined("hooks", f"its {key} are asked for")
    room, held, keys, spare = None, None, None, 0
    if plan.cache_index is not None:
        held = caches.layer_of(given.cache, plan.cache_index, plan.cache_classes)
        room, spare = caches.make_room(held, stream, plan.groups, plan.attention.head_size)
        keys = held.keys
        if given.mask is None and room[2] and stream.shape[1] > 1:
            raise Declined("arguments", "it is given earlier tokens and no mask")
    if torch.is_inference_mode_enabled():
        with torch.inference_mode(False):  # For a version, which tells a chain of any change.
            output = torch.empty_like(stream)
    else:
        output = torch.empty_like(stream)
    return Step(output, room, record, plan, stream, held, keys, spare)


def run(steps: Sequence[Step], given: Arguments, is_invariant: bool) -> None:
    """It writes only their outputs and their caches' spare room, so it has no effect yet."""
    first = steps[0]
    runner = first.record.runner_for([each.plan for each in steps])
    native._run_layers(first.input, runner, tuple(steps), given.tables, given.mask, is_invariant)


def finish(step: Step) -> Any:
    """Returns what the layer would."""
    if step.room is not None:
        caches.keep(step.cache_layer, step.room, step.spare)
    return result_of(step.plan, step.output)


def result_of(plan: Plan, output: Tensor) -> Any:
    return output if plan.padding is None else (output, *[None] * plan.padding)
