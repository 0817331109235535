"""Runs a model's layers ahead of their calls, while it decodes.

Each layer's weights sweep the processor's caches, so Python between two layers is several times
slower than usual. We therefore note which layer follows which, and the first call of a chain runs
them all. A later call takes its result only if it is the very call that was foreseen.

Only a loop in transformers' own code is run ahead of, and only past layers with no hook of the
program's. So none of the program's code runs in between, where it could change a weight.
"""

import operator
import weakref
from types import FrameType
from typing import Any, NamedTuple

from torch import Tensor, nn

from gemcut._arrays import native
from gemcut._models import guards, plans, steps
from gemcut._models.arguments import Arguments
from gemcut._models.declined import Declined

# With more, Python's share of the time is small, and every layer's output would take memory.
MOST_TOKENS = 64

Link = tuple[plans.Record, steps.Step]


class Call(NamedTuple):
    caller: int  # Its frame's id.
    names: tuple[str, ...]
    values: tuple[Any, ...]

    def given(self, stream: Tensor, other: Tensor) -> "Call":
        """The same, with another stream."""
        values = tuple([other if each is stream else each for each in self.values])
        return Call(self.caller, self.names, values)

    def ids(self) -> list[int]:
        return [self.caller, *map(id, self.values)]


# The last layer that ran, and a call that would follow it. Ids keep nothing alive, and a wrong
# guess costs only time.
_last: tuple["weakref.ref[plans.Record]", list[int]] | None = None


def may_run_ahead_of(caller: FrameType) -> bool:
    return guards.is_in_transformers(caller.f_globals)


def _is_quiet(layer: nn.Module) -> bool:
    return all(map(guards.is_from_transformers, layer._forward_hooks.values()))


def followers(layer: nn.Module, first: Link, given: Arguments, call: Call) -> list[Link]:
    """The steps that are expected after this one, ready to run."""
    if _last is not None and _last[1] == call.ids() and (previous := _last[0]()):
        previous.follower = weakref.ref(layer)
    record, step = first
    links, used = [], {id(record), id(step.cache_layer)}
    while record.follower and _is_quiet(layer):
        if (follower := record.follower()) is None or not _is_quiet(follower):
            break
        own = plans.record_of(follower)
        if own.foreseen is not None:  # Its last call never came.
            own.foreseen = record.follower = None
            break
        plan = own.known_plan(follower, given.form, step.plan.code)
        if (
            plan is None
            or id(own) in used
            or not own.is_foreseeable
            or plan.is_quantized != step.plan.is_quantized
        ):
            break
        try:
            step = steps.prepare(plan, given, step.output)
        except Declined:
            break
        if step.room is not None and id(step.cache_layer) in used:
            break
        used.update((id(own), id(step.cache_layer)))
        links.append((own, step))
        layer, record = follower, own
    return links


def foresee(first: Link, links: list[Link], stream: Tensor, call: Call) -> None:
    """Once they have all run."""
    global _last
    for record, step in links:
        record.foreseen = step, call.given(stream, step.input), native._bytes_of(step.input)
    record, step = links[-1] if links else first
    _last = weakref.ref(record), call.given(stream, step.output).ids()


def claim(record: plans.Record, call: Call) -> steps.Step | None:
    """The step that has run ahead, if this is its call and its inputs are as they were."""
    foreseen, record.foreseen = record.foreseen, None
    if foreseen is None:
        return None
    step: steps.Step = foreseen[0]
    expected, contents = foreseen[1:]
    if (
        call[:2] == expected[:2]
        and len(call.values) == len(expected.values)
        and all(map(operator.is_, call.values, expected.values))
        and native._bytes_of(step.input) == contents
        and (step.room is None or step.cache_layer.keys is step.cached_keys)
    ):
        return step
    record.is_foreseeable = False
    return None
