"""Clocks and memory gauges."""

import contextlib
import ctypes
import dataclasses
import itertools
import math
import platform
import re
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

import gemcut
from gemcut import _core

_COPY_BYTES = {"cpu": 256 << 20, "cuda": 1 << 30}


@dataclasses.dataclass
class Contender:
    call: Callable[[Any], Any]
    inputs: Sequence[Any]
    setting: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext
    pool: Any = None  # CuPy's, if the call's memory comes from it.

    @classmethod
    def of_calls(cls, calls: Sequence[Callable[[], Any]]) -> "Contender":
        return cls(lambda call: call(), calls)


@dataclasses.dataclass
class Heat:
    """Two contenders that make one row of the results."""

    name: str
    family: str
    goal: float
    ours: Contender
    rival: Contender
    moved_bytes: int


class Timing(NamedTuple):
    batches: int
    batch_seconds: float


_FOR_RACES = Timing(batches=5, batch_seconds=0.03)


def seconds_per_call(
    contenders: Sequence[Contender], device: str, timing: Timing = _FOR_RACES
) -> list[float]:
    """The median of batches of back-to-back calls. Contenders take turns, to share any drift."""
    sizes = []
    for contender in contenders:
        seconds = _time_batch(contender, 1, device)
        if seconds < timing.batch_seconds:  # Then the first call's costs are not negligible.
            seconds = _time_batch(contender, math.ceil(timing.batch_seconds / 4 / seconds), device)
        sizes.append(math.ceil(timing.batch_seconds / seconds))
    rounds = [
        [_time_batch(each, size, device) for each, size in zip(contenders, sizes, strict=True)]
        for _ in range(timing.batches)
    ]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _time_batch(contender: Contender, size: int, device: str) -> float:
    call = contender.call
    inputs = list(itertools.islice(itertools.cycle(contender.inputs), size))
    with contender.setting():
        if size > 1:  # The other contender's turn has emptied caches and pools.
            call(inputs[-1])
        synchronize(device)
        start = time.perf_counter()
        for each in inputs:
            call(each)
        synchronize(device)
        return (time.perf_counter() - start) / size


def synchronize(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


def with_kernels(fast: bool = False) -> contextlib.AbstractContextManager[Any]:
    """Without the allocator, since single calls are raced for their kernels."""
    return gemcut.enabled(exclude="memory", fast=fast)


def calls_taken() -> int:
    return sum(each["calls"] for each in gemcut.stats().values())


def keep_freed_memory() -> None:
    """From now on, results reuse pages that are already mapped, so page faults aren't timed."""
    trim_threshold, most_mappings = -1, -4  # From glibc's malloc.h.
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(most_mappings, 0)


def hardware(device: str) -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    model = models[0] if models else platform.machine()
    return f"{model} ({_core.describe()['instruction set']}, {torch.get_num_threads()} threads)"


def copy_bandwidth(device: str) -> float:
    """Bytes read plus bytes written per second, in a large copy."""
    source = torch.ones(_COPY_BYTES[device] // 4, device=device)
    target = torch.ones_like(source)
    return 2 * source.nbytes / seconds_per_call([Contender(target.copy_, [source])], device)[0]


def peak_bytes(contender: Contender, device: str) -> int:
    """The most memory that one call adds, its results included."""
    with contender.setting():
        if pool := contender.pool:
            pool.free_all_blocks()
            before = pool.total_bytes()
            contender.call(contender.inputs[0])
            return int(pool.total_bytes() - before)
        reset_peak(device)
        before = peak_since_reset(device)
        _held = contender.call(contender.inputs[0])
        return peak_since_reset(device) - before


def reset_peak(device: str) -> None:
    if device == "cuda":
        return torch.cuda.reset_peak_memory_stats()
    # Stock takes some scratch from outside PyTorch's allocator, so ask the kernel.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def peak_since_reset(device: str) -> int:
    if device == "cuda":
        return torch.cuda.max_memory_allocated()
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
