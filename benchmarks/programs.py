"""Times the examples with and without gemcut, and names the operators that then take longest."""

import argparse
import contextlib
import io
import runpy
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch

import gemcut

EXAMPLES = Path(__file__).parents[1] / "examples"
PROGRAMS = (
    "rank_clicks",
    "generate_text",
    "semantic_search",
    "ranking_metrics",
    "detect_objects",
    "prune_weights",
    "calibrate_activations",
    "median_filter",
)


def wall_seconds(*arguments: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def operator_seconds(program: Path) -> dict[str, float]:
    """Each operator's own time, the longest first."""
    sys.argv = [str(program)]
    with torch.profiler.profile() as profile, contextlib.redirect_stdout(io.StringIO()):
        runpy.run_path(str(program), run_name="__main__")
    events = sorted(profile.key_averages(), key=lambda event: -event.self_cpu_time_total)
    return {event.key: event.self_cpu_time_total / 1e6 for event in events}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=PROGRAMS)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    for name in options.programs:
        program = EXAMPLES / f"{name}.py"
        with gemcut.enabled():  # Also fills the caches of the adapter and the model.
            operator_seconds(program)
            ours = operator_seconds(program)
        stocks = operator_seconds(program)
        pairs = [
            (wall_seconds(program), wall_seconds("-m", "gemcut", "run", program))
            for _ in range(options.runs)
        ]
        off, on = (statistics.median(times) for times in zip(*pairs, strict=True))
        total = sum(ours.values())
        longest = ", ".join(f"{key} {own / total:.0%}" for key, own in list(ours.items())[:4])
        print(
            f"{name}: {off:.2f} s off, {on:.2f} s on;"
            f" in operators {sum(stocks.values()):.2f} s off, {total:.2f} s on; {longest}",
            flush=True,
        )


if __name__ == "__main__":
    main()
