"""Remembers, for each layer and kind of call, how to run it or why not to."""

import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple

from torch import nn

from gemcut._fused import parts
from gemcut._models import caches, guards, purity, recognition
from gemcut._models.arguments import Arguments
from gemcut._models.declined import Declined, unrecognised
from gemcut._models.trace import Trace
from gemcut._switch import adapter

# A trace takes milliseconds, so a layer that keeps changing gets one for so many calls.
_FIRST_TRACES, _CALLS_PER_TRACE = 32, 256
_MOST_PLANS = 16


class Plan(NamedTuple):
    attention: parts.AttentionBlock
    feed_forward: parts.FeedForwardBlock
    collectors: list[tuple[Any, str]]
    cache_index: int | None
    cache_classes: tuple[type, ...]
    padding: int | None
    is_quantized: bool
    code: guards.Code


class Record:
    """One layer's. It must not hold the layer, which would then never be freed."""

    def __init__(self) -> None:
        # A refusal is kept as its reason and its words, since an exception would hold the model.
        self._plans: dict[Hashable, tuple[guards.Guard, Plan | tuple[str, str]]] = {}
        self._calls = self._traces = 0
        # These three are for chains.py.
        self.follower: weakref.ref[nn.Module] | None = None
        self.foreseen: Any = None
        self.is_foreseeable = True

    def forget(self) -> None:
        self._plans.clear()
        self.follower = None

    def known_plan(self, layer: nn.Module, form: Hashable, checked: guards.Code) -> Plan | None:
        self._calls += 1
        guard, plan = self._plans.get(form, (None, None))
        return (
            plan if guard and isinstance(plan, Plan) and guard.holds_for(layer, checked) else None
        )

    def plan_for(self, layer: nn.Module, given: Arguments, args: Any, kwargs: Any) -> Plan:
        self._calls += 1
        known = self._plans.get(given.form)
        if known is None or not known[0].holds_for(layer):
            # Hooks come and go, so they leave the plans as they are.
            collectors = guards.collectors_in(layer)
            if known is not None or len(self._plans) >= _MOST_PLANS:
                self._plans.clear()  # They may hold weights that the layer no longer has.
            if self._traces >= _FIRST_TRACES + self._calls // _CALLS_PER_TRACE:
                raise unrecognised("it keeps changing")
            self._traces += 1
            known = self._plans[given.form] = _make(layer, given, args, kwargs, collectors)
        if not isinstance(known[1], Plan):
            raise Declined(*known[1])
        return known[1]


_records: "weakref.WeakKeyDictionary[nn.Module, Record]" = weakref.WeakKeyDictionary()


def record_of(layer: nn.Module) -> Record:
    return _records.get(layer) or _records.setdefault(layer, Record())


def forget_all() -> None:
    _records.clear()


@adapter.own_calls()
def _make(
    layer: nn.Module, given: Arguments, args: Any, kwargs: Any, collectors: list[tuple[Any, str]]
) -> tuple[guards.Guard, Plan | tuple[str, str]]:
    trace = Trace(given.stream.dtype)
    classes: tuple[type, ...] = ()
    try:
        if given.cache is not None:
            classes = caches.known_classes(given.cache)
        trace.run(layer, given, args, kwargs)
        purity.require_pure(layer, trace.ran)
        attention, feed_forward = recognition.recognise(trace)
        guard = guards.Guard.of(layer, trace.ran.items(), classes)
        return guard, Plan(
            attention,
            feed_forward,
            collectors,
            trace.cache_calls[0].layer if trace.cache_calls else None,
            classes,
            trace.padding,
            not attention.queries.matrix.is_floating_point(),
            guard.code,
        )
    except Declined as declined:
        outcome = declined.reason, declined.why
    except Exception as error:  # The layer's own code, which met tensors that it doesn't expect.
        outcome = "unrecognised", f"tracing it raised {type(error).__name__}"
    return guards.Guard.of(layer, trace.ran.items(), classes), outcome
