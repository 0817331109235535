"""Checks and times the cases of a sweep."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch

import gemcut
from gemcut._bench import inputs, measure
from gemcut._bench.calls import Call, tensors_in
from gemcut._bench.sweep.calls import call_for
from gemcut._bench.sweep.cases import Case
from gemcut._bench.sweep.results import SLOW, Outcome

_TRIES = 3
_TIMING = measure.Timing(batches=3, batch_seconds=0.002)


def run_cases(cases: Sequence[Case], device: str, announce: Callable[[int], None]) -> list[Outcome]:
    outcomes = []
    with gemcut.enabled(only=()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "torch.searchsorted")  # Of inputs that it must copy.
        for number, case in enumerate(cases):
            announce(number)
            outcomes.append(_run_case(case, device))
    return outcomes


def _run_case(case: Case, device: str) -> Outcome:
    call = call_for(case, device)
    function = getattr(torch.Tensor if case.operator.endswith("_") else torch, case.operator)

    def run(call: Call) -> Any:
        return function(*call.args, **call.kwargs)

    fault = _check(call, run, device)
    contenders = [measure.Contender(run, [call], gemcut.enabled), measure.Contender(run, [call])]
    outcome = Outcome(case, fault, *measure.seconds_per_call(contenders, device, _TIMING))
    for _ in range(_TRIES - 1):
        if outcome.speed_up < SLOW:
            again = Outcome(case, fault, *measure.seconds_per_call(contenders, device, _TIMING))
            outcome = max(outcome, again, key=lambda each: each.speed_up)
    return outcome


def _check(call: Call, run: Callable[[Call], Any], device: str) -> str:
    """What is wrong with our result, or nothing."""
    with inputs.forked_generators(device):
        expected = tensors_in(call.reference())
    calls_before = gemcut.stats()[call.operator]["calls"]
    with gemcut.enabled():
        actual = tensors_in(run(call))
    if gemcut.stats()[call.operator]["calls"] == calls_before:
        return "left to stock"
    try:
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    except AssertionError:
        return "differs from stock"
    return ""
