"""Remembers, for each layer and kind of call, how to run it or why not to."""

import operator
import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple

from torch import nn

from gemcut._arrays import native
from gemcut._fused import parts
from gemcut._models import caches, guards, purity, recognition, sizes
from gemcut._models.arguments import Arguments
from gemcut._models.declined import Declined, unrecognised
from gemcut._models.trace import Trace
from gemcut._switch import adapter

# A trace takes milliseconds, so a layer that keeps changing gets only one in this many calls.
_FIRST_TRACES, _CALLS_PER_TRACE = 32, 256
_MOST_PLANS, _MOST_RUNNERS = 16, 8
_MOST_GPU_HEAD_SIZE = 256


class Plan(NamedTuple):
    attention: parts.AttentionBlock
    feed_forward: parts.FeedForwardBlock
    collectors: list[tuple[Any, str]]
    cache_index: int | None
    cache_classes: tuple[type, ...]
    padding: int | None
    is_quantized: bool
    code: guards.Code
    groups: int  # The number of key heads.
    most_gpu_tokens: int


class Record:
    """One layer's plans. It must not hold the layer, which would then never be freed."""

    def __init__(self) -> None:
        # A refusal is kept as its reason and its words, since an exception would hold the model.
        self._plans: dict[Hashable, tuple[guards.Guard, Plan | tuple[str, str]]] = {}
        self._calls = self._traces = 0
        # By the first plan's id and the number of plans.
        self.runners: dict[tuple[int, int], tuple[list[Plan], object]] = {}
        # These four are for chains.py.
        self.follower: weakref.ref[nn.Module] | None = None
        self.foreseen: dict[int, Any] = {}  # By thread.
        self.is_foreseeable = True
        self.chain_length = 0

    def forget(self) -> None:
        self._drop_plans()
        self.follower = None

    def _drop_plans(self) -> None:
        self._plans.clear()
        self.runners.clear()

    def runner_for(self, chain: list[Plan]) -> object:
        """What runs this layer and some that follow it. On a GPU it keeps their graphs."""
        key = id(chain[0]), len(chain)
        known = self.runners.get(key)
        if known is None or not all(map(operator.is_, known[0], chain)):
            if len(self.runners) >= _MOST_RUNNERS:
                self.runners.clear()
            known = self.runners[key] = chain, native._runner(tuple(each[:2] for each in chain))
        return known[1]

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
                self._drop_plans()  # They may hold weights that the layer no longer has.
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


def drop_runners() -> None:
    for reference in _records.keyrefs():
        if (layer := reference()) is not None:
            record_of(layer).runners.clear()


@adapter.own_calls()
def _make(
    layer: nn.Module, given: Arguments, args: Any, kwargs: Any, collectors: list[tuple[Any, str]]
) -> tuple[guards.Guard, Plan | tuple[str, str]]:
    trace = Trace(given.stream.dtype, given.stream.device)
    classes: tuple[type, ...] = ()
    try:
        if given.cache is not None:
            classes = caches.known_classes(given.cache)
        trace.run(layer, given, args, kwargs)
        purity.require_pure(layer, trace.ran)
        attention, feed_forward = recognition.recognise(trace)
        if given.stream.is_cuda and attention.head_size > _MOST_GPU_HEAD_SIZE:
            raise Declined("size", f"its heads have over {_MOST_GPU_HEAD_SIZE} elements")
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
            (attention.keys.end - attention.keys.begin) // attention.head_size,
            sizes.most_on_gpu(attention, feed_forward, given.stream.dtype),
        )
    except Declined as declined:
        outcome = declined.reason, declined.why
    except Exception as error:  # The layer's own code, which met tensors that it doesn't expect.
        outcome = "unrecognised", f"tracing it raised {type(error).__name__}"
    return guards.Guard.of(layer, trace.ran.items(), classes), outcome
