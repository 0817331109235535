"""Runs races on one device."""

import functools
from collections.abc import Callable, Sequence

import torch

import gemcut
from gemcut import _core, _operators
from gemcut._bench import arrays, inputs, measure, peers, sampling
from gemcut._bench.calls import Call, compile_call, have_same_bits, passes_check_mode, tensors_in
from gemcut._bench.families import random
from gemcut._bench.inputs import Operands
from gemcut._bench.races import Race
from gemcut._bench.results import Result, Run

MAY_STAY_WITH_STOCK = ("hot", *_operators.EVERYDAY_FAMILIES, *_operators.FAST_FAMILIES)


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
        for race in filter(lambda race: is_ours(race, device), races):
            announce(race)
            if not on_arrays:
                run.results.append(_run_race(race, run, instruction_set, rivals))
            elif race.has_one_input and race.family != "sample":
                xs = [each["x"] for each in inputs.rotation(race, device)]
                run.results += [_run_heat(heat, xs[0], run) for heat in arrays.heats(race, xs)]
    if not run.results:
        raise ValueError(f"none of these races is for {'arrays' if on_arrays else device}")
    return run


def is_ours(race: Race, device: str) -> bool:
    draws = "multinomial" in race.call
    return device == "cpu" or (race.cuda_goal != "-" and (random.TAKES_GPU_DRAWS or not draws))


def _run_race(race: Race, run: Run, instruction_set: str, rivals: Sequence[str]) -> Result:
    if not race.has_one_input:  # Their goals were set so, and they come last.
        measure.keep_freed_memory()
    rotation = inputs.rotation(race, run.device)
    first = next(iter(rotation[0].values()))
    if race.family == "sample":
        ours, stock, moved_bytes = sampling.contenders(race, [each["x"] for each in rotation])
        rivals = []
    else:
        call = compile_call(race, run.device, rotation[0])
        moved_bytes = check(race, call, rotation[0])
        stock = measure.Contender.of_calls(
            [functools.partial(call, *each.values()) for each in rotation]
        )
        ours = measure.Contender(
            stock.call, stock.inputs, functools.partial(measure.with_kernels, race.is_fast)
        )
    result = _run_heat(
        measure.Heat(race.name, race.family, 1, ours, stock, moved_bytes), first, run
    )
    result.goal = race.goal(run.device, instruction_set, result.stock_seconds)
    result.peers = {peer: peers.seconds_per_call(peer, race, rotation) for peer in rivals}
    return result


def _run_heat(heat: measure.Heat, first_input: torch.Tensor, run: Run) -> Result:
    seconds, stock_seconds = measure.seconds_per_call([heat.ours, heat.rival], run.device)
    return Result(
        name=heat.name,
        family=heat.family,
        shape=list(first_input.shape),
        goal=heat.goal,
        seconds=seconds,
        stock_seconds=stock_seconds,
        bandwidth_share=heat.moved_bytes / seconds / run.copy_bytes_per_second,
        peak_bytes=measure.peak_bytes(heat.ours, run.device),
        stock_peak_bytes=measure.peak_bytes(heat.rival, run.device),
        peers={},
    )


def check(race: Race, call: Callable[..., object], operands: Operands) -> int:
    """Makes sure that our kernel runs and is right. Returns the bytes that it must move."""
    first, *others = operands.values()
    own = first.clone()  # The call may work in place.
    # The reference then makes the same draws.
    with inputs.forked_generators(first.device.type), measure.with_kernels(race.is_fast):
        calls_before = measure.calls_taken()
        result = call(own, *others)
    if measure.calls_taken() == calls_before and race.family not in MAY_STAY_WITH_STOCK:
        raise RuntimeError(f"{race.name}: gemcut left the call to stock; see gemcut info")
    single = Call.of(race, first) if race.has_one_input else None
    expected = single.reference() if single else call(first.clone(), *others)
    if not have_same_bits(result, expected) and not (
        single is None and passes_check_mode(lambda: call(first.clone(), *others), race.is_fast)
    ):
        raise RuntimeError(f"{race.name}: gemcut's result differs from stock's")
    if single:
        return single.necessary_bytes(first, result)
    tensors = [*operands.values(), *tensors_in(result)]
    return sum(each.untyped_storage().nbytes() for each in tensors)
