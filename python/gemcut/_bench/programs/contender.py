"""What a contender's process does. It keeps one program's step between the calls."""

import contextlib
import dataclasses
import hashlib
import importlib
import statistics
import time
import warnings

import torch

import gemcut
from gemcut._bench import measure
from gemcut._bench.calls import as_bytes, passes_check_mode
from gemcut._bench.programs import workloads
from gemcut._bench.programs.goals import Program

_SCALES = {"cpu": 1, "cuda": 16}
_BATCH_SECONDS = 0.2
_CHECKED_TOKENS = 4

_step: workloads.Step
_device: str


def prepare(program: Program, device: str, threads: int, is_ours: bool) -> str:
    """Returns what the two contenders must agree on."""
    global _step, _device
    warnings.simplefilter("ignore")  # The libraries', of their own deprecations.
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    home = importlib.import_module(f"{__package__}.models") if program.is_fast else workloads
    _step, _device = getattr(home, program.name)(device, _SCALES[device]), device
    if program.is_fast:
        torch.backends.cuda.enable_cudnn_sdp(False)  # It makes a plan for each new length.
        outcome = str(not is_ours or _has_accurate_layers(_step))
    elif device == "cpu":
        with gemcut.enabled(strict=True) if is_ours else contextlib.nullcontext():
            outcome = _digest(_step())
    else:  # There, stock's own sums vary between runs.
        outcome = str(not is_ours or passes_check_mode(_step))
    if is_ours:
        gemcut.enable(fast=program.is_fast)
    measure.reset_peak(device)
    _step()
    return outcome


def _has_accurate_layers(step: workloads.Step) -> bool:
    """The races check the single operators, which would take many minutes here."""
    if dataclasses.is_dataclass(step):
        step = dataclasses.replace(step, new_tokens=_CHECKED_TOKENS)  # type: ignore[type-var]
    return passes_check_mode(step, fast=True, only="models")


def compile_step() -> float:
    """Returns how long the first steps took, in which `torch.compile` works."""
    global _step
    start = time.perf_counter()
    _step = torch.compile(_step)
    for _ in range(2):
        _step()
    return time.perf_counter() - start


def seconds_per_step() -> float:
    times: list[float] = []
    while sum(times) < _BATCH_SECONDS:
        start = time.perf_counter()
        _step()
        measure.synchronize(_device)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_bytes() -> int:
    return measure.peak_since_reset(_device)


def _digest(result: object) -> str:
    if isinstance(result, list | tuple):
        return " ".join(map(_digest, result))
    assert isinstance(result, torch.Tensor)
    return hashlib.sha256(as_bytes(result.detach()).numpy().data).hexdigest()
