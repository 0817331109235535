"""Runs a program on stock PyTorch and on gemcut in turn, and prints its output and both times."""

import argparse
import contextlib
import io
import runpy
import statistics
import sys
import time
from pathlib import Path

import gemcut

ROUNDS = 5


def run(program: Path) -> tuple[float, str]:
    sys.argv = [str(program)]
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(str(program), run_name="__main__")
    return time.perf_counter() - start, printed.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    program = parser.parse_args().program
    stock, ours = [], []
    for _ in range(ROUNDS):
        stock.append(run(program))
        with gemcut.enabled():
            ours.append(run(program))
    outputs = {printed for _, printed in stock + ours}
    print(f"\n{program}\n" + "\n".join(outputs))
    if len(outputs) > 1:
        sys.exit("The runs printed different results.")
    off, on = (statistics.median(seconds for seconds, _ in runs) for runs in (stock, ours))
    print(f"stock {off * 1e3:.1f} ms, gemcut {on * 1e3:.1f} ms: {off / on:.1f} times as fast")


if __name__ == "__main__":
    main()
