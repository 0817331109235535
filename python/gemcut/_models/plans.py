"""Remembers, for each layer and kind of call, how to run it or why not to."""

import dataclasses
import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple

from torch import Tensor, nn

from gemcut._fused import parts
from gemcut._models import caches, guards, recognition
from gemcut._models.arguments import Arguments
from gemcut._models.declined import Declined, unrecognised
from gemcut._models.trace import Trace

# A trace takes milliseconds, so a layer that keeps changing gets one for so many calls.
_FIRST_TRACES, _CALLS_PER_TRACE = 32, 256
_MOST_PLANS = 16


class Plan(NamedTuple):
    attention: parts.AttentionBlock
    feed_forward: parts.FeedForwardBlock
    parameters: list[Tensor]
    collectors: list[tuple[Any, str]]
    cache_index: int | None
    cache_classes: tuple[type, ...]
    padding: int | None
    is_quantized: bool


@dataclasses.dataclass
class _Record:
    # A refusal is kept as its reason and its words, since an exception would hold the model.
    plans: dict[Hashable, tuple[guards.Guard, Plan | tuple[str, str]]] = dataclasses.field(
        default_factory=dict
    )
    calls: int = 0
    traces: int = 0


_records: "weakref.WeakKeyDictionary[nn.Module, _Record]" = weakref.WeakKeyDictionary()


def forget_all() -> None:
    _records.clear()


def plan_for(layer: nn.Module, given: Arguments, args: Any, kwargs: Any) -> Plan:
    record = _records.get(layer) or _records.setdefault(layer, _Record())
    record.calls += 1
    known = record.plans.get(given.form)
    if known is None or not known[0].holds_for(layer):
        # Hooks come and go, so they leave the plans as they are.
        collectors = guards.collectors_in(layer)
        if known is not None or len(record.plans) >= _MOST_PLANS:
            record.plans.clear()  # They may hold weights that the layer no longer has.
        if record.traces >= _FIRST_TRACES + record.calls // _CALLS_PER_TRACE:
            raise unrecognised("it keeps changing")
        record.traces += 1
        known = record.plans[given.form] = _make(layer, given, args, kwargs, collectors)
    if not isinstance(known[1], Plan):
        raise Declined(*known[1])
    return known[1]


def _make(
    layer: nn.Module, given: Arguments, args: Any, kwargs: Any, collectors: list[tuple[Any, str]]
) -> tuple[guards.Guard, Plan | tuple[str, str]]:
    trace = Trace(given.stream.dtype)
    classes: tuple[type, ...] = ()
    outcome: Plan | tuple[str, str]
    try:
        if given.cache is not None:
            classes = caches.known_classes(given.cache)
        trace.run(layer, given, args, kwargs)
        guards.require_pure(layer, trace.ran.items())
        attention, feed_forward = recognition.recognise(trace)
        outcome = Plan(
            attention,
            feed_forward,
            list(layer.parameters()),
            collectors,
            trace.cache_calls[0].index if trace.cache_calls else None,
            classes,
            trace.padding,
            not attention.queries.matrix.is_floating_point(),
        )
    except Declined as declined:
        outcome = declined.reason, declined.why
    except Exception as error:  # The layer's own code, which met tensors that it doesn't expect.
        outcome = "unrecognised", f"tracing it raised {type(error).__name__}"
    return guards.Guard.of(layer, trace.ran.items(), classes), outcome
