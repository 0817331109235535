"""Races whole programs on one device."""

import contextlib
import importlib.util
import multiprocessing
import statistics
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor

import torch

import gemcut
from gemcut._bench import measure
from gemcut._bench.programs import contender
from gemcut._bench.programs.goals import Program
from gemcut._bench.results import Result, Run
from gemcut._cli import terminal

_ROUNDS = 5


def run_programs(programs: Sequence[Program], device: str) -> Run:
    present = [each for each in programs if importlib.util.find_spec(each.library)]
    if missing := sorted({each.library for each in programs if each not in present}):
        complaint = f"some programs need more libraries: pip install {' '.join(missing)}"
        if not present:
            raise RuntimeError(complaint)
        print(f"gemcut: {complaint}", file=sys.stderr)
    results = []
    with terminal.progress(len(present)) as show:
        for done, program in enumerate(present):
            show(done, f"{device} {program.name}")
            results.append(_race(program, device))
    return Run(
        device=device,
        hardware=measure.hardware(device),
        gemcut_version=gemcut.__version__,
        torch_version=str(torch.__version__),
        copy_bytes_per_second=measure.copy_bandwidth(device),
        results=results,
    )


@contextlib.contextmanager
def contenders(program: Program, device: str, count: int) -> Iterator[list[Executor]]:
    """A process for gemcut, and then others for stock, which have the same results."""
    fresh = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        sides: list[Executor] = [
            stack.enter_context(ProcessPoolExecutor(1, fresh)) for _ in range(count)
        ]
        threads = torch.get_num_threads()
        outcomes = [
            side.submit(contender.prepare, program, device, threads, side is sides[0])
            for side in sides
        ]
        if len({each.result() for each in outcomes}) > 1:
            raise RuntimeError(f"{program.name}: gemcut's result differs from stock's")
        yield sides


def seconds_per_step(sides: Sequence[Executor]) -> list[float]:
    """Page faults move a program by half between runs, so the contenders take turns."""
    rounds = [
        [side.submit(contender.seconds_per_step).result() for side in sides] for _ in range(_ROUNDS)
    ]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _race(program: Program, device: str) -> Result:
    with contenders(program, device, 2) as sides:
        seconds, stock_seconds = seconds_per_step(sides)
        peak, stock_peak = (side.submit(contender.peak_bytes).result() for side in sides)
    return Result(
        name=program.name,
        family=program.family,
        shape=[],
        goal=program.cpu_goal if device == "cpu" else program.cuda_goal,
        seconds=seconds,
        stock_seconds=stock_seconds,
        bandwidth_share=None,
        peak_bytes=peak,
        stock_peak_bytes=stock_peak,
        peers={},
    )
