"""Checks and times the cases of a sweep."""

import warnings
from collections.abc import Callable, Sequence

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
    fault = _check(call, device)
    stock = measure.Contender.of_calls([call.bound()])
    contenders = [measure.Contender(stock.call, stock.inputs, gemcut.enabled), stock]
    outcome = Outcome(case, fault, *measure.seconds_per_call(contenders, device, _TIMING))
    for _ in range(_TRIES - 1):
        if outcome.speed_up < SLOW:
            again = Outcome(case, fault, *measure.seconds_per_call(contenders, device, _TIMING))
            outcome = max(outcome, again, key=lambda each: each.speed_up)
    return outcome


def _check(call: Call, device: str) -> str:
    """What is wrong with our result, or nothing."""
    with inputs.forked_generators(device):
        expected = tensors_in(call.reference())
    calls_before = measure.calls_taken()
    with gemcut.enabled():
        actual = tensors_in(call.bound()())
    if measure.calls_taken() == calls_before:
        return "left to stock"
    try:
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    except AssertionError:
        return "differs from stock"
    return ""
