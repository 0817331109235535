"""Runs races on one device."""

from collections.abc import Callable, Sequence

import torch

import gemcut
from gemcut import _core
from gemcut._bench import inputs, measure, peers
from gemcut._bench.calls import Call, compile_call
from gemcut._bench.races import Race
from gemcut._bench.results import Result, Run


def run_races(
    races: Sequence[Race], device: str, with_peers: bool, announce: Callable[[Race], None]
) -> Run:
    instruction_set = _core.describe()["instruction set"]
    rivals = peers.installed(device) if with_peers else []
    with gemcut.enabled(only=()):
        run = Run(
            device=device,
            hardware=measure.hardware(device),
            gemcut_version=gemcut.__version__,
            torch_version=str(torch.__version__),
            copy_bytes_per_second=measure.copy_bandwidth(device),
            results=[],
        )
        for race in races:
            announce(race)
            run.results.append(_run_race(race, run, race.goal(device, instruction_set), rivals))
    return run


def _run_race(race: Race, run: Run, goal: float, rivals: Sequence[str]) -> Result:
    shape = race.shape(run.device)
    rotation = inputs.rotation(race.data, shape, race.dtype, run.device)
    moved_bytes = _check(race, rotation[0])
    stock = measure.Contender(compile_call(race, run.device), rotation)
    ours = measure.Contender(stock.call, rotation, gemcut.enabled)
    seconds, stock_seconds = measure.seconds_per_call([ours, stock], run.device)
    return Result(
        name=race.name,
        family=race.family,
        shape=list(shape),
        goal=goal,
        seconds=seconds,
        stock_seconds=stock_seconds,
        bandwidth_share=moved_bytes / seconds / run.copy_bytes_per_second,
        peak_bytes=measure.peak_bytes(ours, run.device),
        stock_peak_bytes=measure.peak_bytes(stock, run.device),
        peers={peer: peers.seconds_per_call(peer, race, rotation) for peer in rivals},
    )


def _check(race: Race, x: torch.Tensor) -> int:
    """Makes sure that our kernel runs and is right. Returns the bytes that it must move."""
    calls_before = gemcut.stats()[race.operator]["calls"]
    # The reference then makes the same draws.
    with inputs.forked_generators(x.device.type), gemcut.enabled():
        result = compile_call(race, x.device.type)(x.clone())  # The call may work in place.
    if gemcut.stats()[race.operator]["calls"] == calls_before:
        raise RuntimeError(f"{race.name}: gemcut left the call to stock; see gemcut info")
    call = Call.of(race, x)
    if not call.is_answered_by(result):
        raise RuntimeError(f"{race.name}: gemcut's result differs from stock's")
    return call.necessary_bytes(x, result)
