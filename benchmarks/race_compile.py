"""Races the whole programs of the exact tier against `torch.compile`, each in its own process."""

import argparse
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

import torch

from gemcut._bench.programs import contender, goals

ROUNDS = 5


def compile_step() -> float:
    """Returns how long the first steps took, in which it compiles."""
    start = time.perf_counter()
    contender._step = torch.compile(contender._step)
    for _ in range(2):
        contender._step()
    return time.perf_counter() - start


def race(program: goals.Program, device: str, threads: int) -> str:
    with ExitStack() as stack:
        fresh = multiprocessing.get_context("spawn")
        stock, ours, compiled = sides = [
            stack.enter_context(ProcessPoolExecutor(1, fresh)) for _ in range(3)
        ]
        prepared = [
            side.submit(contender.prepare, program, device, threads, side is ours) for side in sides
        ]
        if prepared[sides.index(stock)].result() != prepared[sides.index(ours)].result():
            raise RuntimeError(f"{program.name}: gemcut's result differs from stock's")
        if error := (compiling := compiled.submit(compile_step)).exception():
            return f"torch.compile raises {type(error).__name__}"
        rounds = [
            [side.submit(contender.seconds_per_step).result() for side in sides]
            for _ in range(ROUNDS)
        ]
    plain, own, others = map(statistics.median, zip(*rounds, strict=True))
    return (
        f"stock {plain * 1e3:.1f} ms, gemcut {plain / own:.2f}x,"
        f" torch.compile {plain / others:.2f}x after {compiling.result():.0f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the programs; by default all twelve")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    for program in goals.select(["programs"], options.names):
        print(f"{program.name}: {race(program, options.device, options.threads)}", flush=True)


if __name__ == "__main__":
    main()
