"""Races whole programs on one device."""

import importlib.util
import multiprocessing
import statistics
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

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


def _race(program: Program, device: str) -> Result:
    """Page faults move a program by half between runs, so the contenders take turns."""
    fresh = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, fresh) as ours, ProcessPoolExecutor(1, fresh) as stock:
        both = (ours, stock)
        threads = torch.get_num_threads()
        outcomes = [
            each.submit(contender.prepare, program, device, threads, each is ours) for each in both
        ]
        if outcomes[0].result() != outcomes[1].result():
            raise RuntimeError(f"{program.name}: gemcut's result differs from stock's")
        rounds = [
            [each.submit(contender.seconds_per_step).result() for each in both]
            for _ in range(_ROUNDS)
        ]
        peak, stock_peak = (each.submit(contender.peak_bytes).result() for each in both)
    seconds, stock_seconds = map(statistics.median, zip(*rounds, strict=True))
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
