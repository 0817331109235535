"""The log and the profiler."""

import logging
import signal
import sys

import pytest
import torch

import gemcut
from every_operator import CALLS, distinct, results_of
from support import EVERYDAY


def test_a_line_for_each_call_from_when_the_level_is_set(device, caplog):
    x = torch.randn(9, 20, device=device)
    gemcut.enable(exclude="triu")
    x.sort()
    with caplog.at_level(logging.DEBUG, logger="gemcut"):
        x.sort(), x.triu(), x[:0].cummax(0), x[:0].argsort()
        with pytest.raises(IndexError):
            x.topk(1, 5)
        with pytest.raises(RuntimeError, match="share memory"):
            x[0].expand(2, 20).tril_()
    x.sort()
    network = "network" if device == "cpu" else "network-16"
    assert caplog.messages == [
        f"sort float32[9, 20] on {device}: {network}",
        f"cummax float32[0, 20] on {device}: no kernel needed",
        f"argsort float32[0, 20] on {device}: no kernel needed",
        f"topk float32[9, 20] on {device}: left to stock (arguments)",
        f"tril_ float32[2, 20] on {device}: error",
    ]
    assert {record.pathname for record in caplog.records} == {__file__}


def test_every_operator_logs_its_variant(device, caplog):
    x = distinct((6, 40), device)
    caplog.set_level(logging.DEBUG, "gemcut")  # Before gemcut is on.
    with gemcut.enabled(exclude=EVERYDAY):
        for operator in CALLS:
            results_of(operator, x)
    lines = [record.getMessage() for record in caplog.records if record.name == "gemcut"]
    assert [line.split()[0] for line in lines] == list(CALLS)
    assert all(" " not in line.partition(": ")[2] for line in lines), lines


def test_a_call_does_not_enter_python_unless_it_is_logged(caplog):
    def functions_entered():
        entered = []
        sys.setprofile(lambda _frame, event, _: event == "call" and entered.append(event))
        x.sort()
        sys.setprofile(None)
        return len(entered)

    x = torch.ones(3)
    gemcut.enable()
    assert functions_entered() == 0
    caplog.set_level(logging.DEBUG, logger="gemcut")
    assert functions_entered() > 0
    logging.disable(logging.DEBUG)
    try:
        assert functions_entered() == 0
    finally:
        logging.disable(logging.NOTSET)


def test_a_handler_may_call_operators_and_ctrl_c_in_it_reaches_the_program(caplog, monkeypatch):
    def interrupt(_record):
        torch.ones(3).sort()
        signal.default_int_handler(signal.SIGINT, None)

    def program():
        torch.ones(3).sort()
        for _ in range(1000):
            pass

    caplog.set_level(logging.DEBUG, logger="gemcut")
    monkeypatch.setattr(logging.getLogger("gemcut"), "filters", [interrupt])
    gemcut.enable()
    with pytest.raises(KeyboardInterrupt):
        program()


def test_the_profiler_names_our_calls_and_kernels(device):
    x = distinct((6, 40), device)
    with gemcut.enabled(exclude="tril"), torch.profiler.profile(record_shapes=True) as profile:
        for operator in CALLS:
            results_of(operator, x)
        x.cpu()
    events = {event.name: event for event in profile.events()}
    names = {name.removeprefix("gemcut::") for name in events if name.startswith("gemcut::")}
    assert names & set(CALLS) == set(CALLS) - {"tril"}
    assert events["gemcut::topk"].input_shapes[0] == [6, 40]
    assert any("gemcut::cuda::" in name for name in events) == (device == "cuda")


def test_the_root_loggers_level_turns_no_log_on(caplog):
    with caplog.at_level(logging.DEBUG), gemcut.enabled():
        torch.ones(3).max()
    assert not caplog.records
