"""Runs a model's layers ahead of their calls, while it decodes.

On the CPU, each layer's weights sweep the caches, which makes Python between two layers slow. On a
GPU, many layers make one graph. We therefore note which layer follows which, and the first call of
a chain runs them all. A later call takes its result only if it is the very call that was foreseen.

Only a loop in transformers' own code is run ahead of, and only past layers with no hook of the
program's. So none of the program's code runs in between, where it could change a weight.
"""

import operator
import threading
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from torch import Tensor, nn

from gemcut._models import guards, plans, steps
from gemcut._models.arguments import Arguments
from gemcut._models.declined import Declined

# With more, Python's share of the time is small, and every layer's output would take memory.
MOST_TOKENS = 64
# A GPU gets the first layers of a long chain at once, and works on them while we ready the rest.
_LEADING, _LONG = 4, 8


class Call(NamedTuple):
    caller: int  # Its frame's id.
    names: tuple[str, ...]
    values: tuple[Any, ...]

    def ids(self, stream: Tensor, other: Tensor) -> list[int]:
        """The arguments' ids, with another tensor in place of the hidden states."""
        return [self.caller, *(id(other if each is stream else each) for each in self.values)]


class _Foreseen(NamedTuple):
    step: steps.Step
    # The chain's first call, and where its stream stands.
    call: Call
    place: int


class _Last(threading.local):
    """The last layer that ran, and a call that would follow it.

    Ids keep nothing alive, and a wrong guess costs only time.
    """

    record: "weakref.ref[plans.Record] | None" = None
    ids: list[int] | None = None


_last = _Last()


def may_run_ahead_of(caller: FrameType) -> bool:
    return guards.is_in_transformers(caller.f_globals)


def run(
    layer: nn.Module, first: steps.Step, given: Arguments, call: Call, is_invariant: bool
) -> None:
    """Runs a layer's step, and those that are expected after it."""
    stream = given.stream
    if _last.record and _last.ids == call.ids(stream, stream) and (previous := _last.record()):
        previous.follower = weakref.ref(layer)
    chain, done = [first], 0
    is_parted = stream.is_cuda and first.record.chain_length > _LONG
    for step in _followers(layer, first, given):
        chain.append(step)
        if is_parted and len(chain) == _LEADING:
            steps.run(chain, given, is_invariant)
            done = _LEADING
    if done < len(chain):
        steps.run(chain[done:], given, is_invariant)
    first.record.chain_length = len(chain)
    place = [each is stream for each in call.values].index(True)
    thread = threading.get_ident()
    for step in chain[1:]:
        step.record.foreseen[thread] = _Foreseen(step, call, place)
    _last.record, _last.ids = weakref.ref(chain[-1].record), call.ids(stream, chain[-1].output)


def _is_quiet(layer: nn.Module) -> bool:
    hooks = layer._forward_hooks
    return not hooks or all(map(guards.is_from_transformers, hooks.values()))


def _followers(layer: nn.Module, step: steps.Step, given: Arguments) -> Iterator[steps.Step]:
    used, thread = {id(step.record), id(step.cache_layer)}, threading.get_ident()
    reference = step.record.follower if _is_quiet(layer) else None
    while reference and (follower := reference()) is not None and _is_quiet(follower):
        own = plans.record_of(follower)
        if own.foreseen.pop(thread, None):  # Its last call never came.
            step.record.follower = None
            return
        plan = own.known_plan(follower, given.form, step.plan.code)
        if (
            plan is None
            or id(own) in used
            or not own.is_foreseeable
            or plan.is_quantized != step.plan.is_quantized
        ):
            return
        try:
            step = steps.prepare(own, plan, given, step.output)
        except Declined:
            return
        if step.room is not None and id(step.cache_layer) in used:
            return
        used.update((id(own), id(step.cache_layer)))
        yield step
        reference = own.follower


def claim(record: plans.Record, call: Call) -> steps.Step | None:
    """The step that has run ahead, if this is its call and its inputs are as they were."""
    foreseen: _Foreseen | None = record.foreseen.pop(threading.get_ident(), None)
    if foreseen is None:
        return None
    step, (caller, names, first_values), place = foreseen
    values = list(first_values)
    values[place] = step.input
    if (
        call.caller == caller
        and call.names == names
        and len(call.values) == len(values)
        and all(map(operator.is_, call.values, values))
        and step.input._version == 0
        and (step.room is None or step.cache_layer.keys is step.cached_keys)
    ):
        return step
    record.is_foreseeable = False
    return None
