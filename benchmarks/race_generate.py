"""Races `generate` on a GPU: stock, transformers' compiled static cache, gemcut, and 8-bit weights.

Each program has a process of its own. They compile at the same time, and are then timed in turn.
"""

import argparse
import dataclasses
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import torch

import gemcut
from gemcut._bench import measure
from gemcut._bench.programs import models

PROGRAMS = "chat", "chat_large", "batch_generation", "long_prompt", "experts"

# In a program's process.
program: models.Generation
compiled: models.Generation | None = None


def seconds(call: Callable[[], object], runs: int = 1) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def prepare(name: str, compiles: bool) -> str:
    global program, compiled
    torch.manual_seed(0)
    torch.backends.cuda.enable_cudnn_sdp(False)  # It makes a plan for each new length.
    program = getattr(models, name)("cuda", 16)
    dataclasses.replace(program, new_tokens=3)()
    if not compiles:
        return "not run"
    static = dataclasses.replace(
        program, options=program.options | {"cache_implementation": "static"}
    )
    try:
        waited = seconds(static)
    except Exception as error:
        return f"fails with {type(error).__name__}"
    compiled = static
    return f"first call {waited:.0f} s"


def bytes_for_a_token() -> float:
    """Of the weights: one row of the embedding counts as nothing, and only chosen experts count."""
    model, config = program.model, program.model.config
    chosen = getattr(config, "num_experts_per_tok", 1) / getattr(config, "num_experts", 1)
    return sum(
        weight.nbytes * (chosen if weight.dim() == 3 else 1)
        for name, weight in model.state_dict().items()
        if "embed" not in name
    )


def race(compiling: str, runs: int) -> str:
    first_token = dataclasses.replace(program, new_tokens=1)
    bandwidth = measure.copy_bandwidth("cuda")
    stock = seconds(program, max(runs // 2, 1))
    lines = [f"stock: {stock * 1e3:.0f} ms; first token {seconds(first_token, runs) * 1e3:.1f} ms"]
    if compiled is not None:
        taken = seconds(compiled, runs)
        compiling = f"{taken * 1e3:.0f} ms, {stock / taken:.1f}x; {compiling}"
    lines.append(f"compiled static cache: {compiling}")
    for contender in "gemcut", "int8":
        if contender == "int8":
            gemcut.quantize(program.model, "int8")
        gemcut.enable(fast=True)
        cold_token, first_call = seconds(first_token), seconds(program)
        warm_token, taken = seconds(first_token, runs), seconds(program, runs)
        step = (taken - warm_token) / (program.new_tokens - 1)
        lines.append(
            f"{contender}: {taken * 1e3:.0f} ms, {stock / taken:.1f}x; a step {step * 1e3:.2f} ms,"
            f" {bytes_for_a_token() / bandwidth / step:.0%} of the floor;"
            f" first token {cold_token * 1e3:.0f} ms cold, {warm_token * 1e3:.1f} ms warm;"
            f" the next call {(first_call - taken) * 1e3:+.0f} ms; {cost_of_new_shape(runs)}"
        )
    return "\n  ".join([f"memory is copied at {bandwidth / 1e12:.2f} TB/s", *lines])


def cost_of_new_shape(runs: int) -> str:
    def grown(rows: torch.Tensor) -> torch.Tensor:
        return torch.cat([rows, rows[:1]])[:, :-3]

    options = program.options | {"attention_mask": grown(program.options["attention_mask"])}
    other = models.Generation(program.model, grown(program.ids), 8, options)
    return f"a new batch size and length {(seconds(other) - seconds(other, runs)) * 1e3:+.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=PROGRAMS)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--no-compile", action="store_true")
    options = parser.parse_args()
    gemcut.enable()  # So that no time below includes the adapter's compilation.
    fresh = multiprocessing.get_context("spawn")
    processes = {name: ProcessPoolExecutor(1, fresh) for name in options.programs}
    preparing = {
        name: each.submit(prepare, name, not options.no_compile) for name, each in processes.items()
    }
    for name, compiling in [(name, each.result()) for name, each in preparing.items()]:
        with processes[name] as process:
            print(f"{name}: {process.submit(race, compiling, options.runs).result()}", flush=True)


if __name__ == "__main__":
    main()
