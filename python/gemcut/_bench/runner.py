"""Runs races on one device."""

from collections.abc import Callable, Sequence

import torch

import gemcut
from gemcut import _core
from gemcut._bench import arrays, inputs, measure, peers, sampling
from gemcut._bench.calls import Call, compile_call
from gemcut._bench.races import Race
from gemcut._bench.results import Result, Run


def run_races(
    races: Sequence[Race],
    device: str,
    with_peers: bool,
    on_arrays: bool,
    announce: Callable[[Race], None],
) -> Run:
    instruction_set = _core.describe()["instruction set"]
    hardware = measure.hardware(device)
    if on_arrays:
        library = arrays.library_for(device)
        hardware += f" against {library.__name__} {library.__version__}"
    rivals = peers.installed(device) if with_peers else []
    with gemcut.enabled(only=()):
        run = Run(
            device=device,
            hardware=hardware,
            gemcut_version=gemcut.__version__,
            torch_version=str(torch.__version__),
            copy_bytes_per_second=measure.copy_bandwidth(device),
            results=[],
        )
        for race in races:
            announce(race)
            rotation = inputs.rotation(race.data, race.shape(device), race.dtype, device)
            if not on_arrays:
                run.results.append(_run_race(race, rotation, run, instruction_set, rivals))
            elif race.family != "sample":
                run.results += [_run_heat(heat, race, run) for heat in arrays.heats(race, rotation)]
    if not run.results:
        raise ValueError("none of these races has a spelling for arrays")
    return run


def _run_race(
    race: Race, rotation: list[torch.Tensor], run: Run, instruction_set: str, rivals: Sequence[str]
) -> Result:
    if race.family == "sample":
        ours, stock, moved_bytes = sampling.contenders(race, rotation)
        rivals = []
    else:
        moved_bytes = _check(race, rotation[0])
        stock = measure.Contender(compile_call(race, run.device), rotation)
        ours = measure.Contender(stock.call, rotation, gemcut.enabled)
    result = _run_heat(measure.Heat(race.name, race.family, 1, ours, stock, moved_bytes), race, run)
    result.goal = race.goal(run.device, instruction_set, result.stock_seconds)
    result.peers = {peer: peers.seconds_per_call(peer, race, rotation) for peer in rivals}
    return result


def _run_heat(heat: measure.Heat, race: Race, run: Run) -> Result:
    seconds, stock_seconds = measure.seconds_per_call([heat.ours, heat.rival], run.device)
    return Result(
        name=heat.name,
        family=heat.family,
        shape=list(race.shape(run.device)),
        goal=heat.goal,
        seconds=seconds,
        stock_seconds=stock_seconds,
        bandwidth_share=heat.moved_bytes / seconds / run.copy_bytes_per_second,
        peak_bytes=measure.peak_bytes(heat.ours, run.device),
        stock_peak_bytes=measure.peak_bytes(heat.rival, run.device),
        peers={},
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
