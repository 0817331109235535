"""Times strict mode beside the default and stock, on the CPU and on data without ties."""

import argparse
import math
import timeit
from collections.abc import Callable

import torch

import gemcut

GOAL = 0.8
CASES = (
    ("x.sort()", (2**20,)),
    ("x.sort()", (8, 50257)),
    ("x.sort()", (1024, 1024)),
    ("x.sort()", (2**16, 16)),
    ("x.sort()", (2**15, 32)),
    ("x.sort(0)", (1024, 1024)),
    ("x.topk(50)", (1, 151936)),
    ("x.topk(50)", (64, 50257)),
    ("x.topk(8)", (2**14, 128)),
    ("x.topk(2)", (2**16, 32)),
    ("x.topk(2)", (2**16, 8)),
    ("x.topk(16)", (2**14, 64)),
    ("x.kthvalue(100)", (2**22,)),
    ("x.kthvalue(3)", (2**16, 16)),
    ("x.kthvalue(10)", (2**14, 100)),
    ("x.median(1)", (2**17, 9)),
    ("x.median(1)", (1024, 1024)),
    ("x.quantile(0.9, 1)", (64, 2**14)),
    ("x.amax(1)", (4096, 1024)),
)


def seconds(call: Callable[[], object]) -> float:
    repeats = math.ceil(0.02 / timeit.timeit(call, number=1))
    return timeit.timeit(call, number=repeats) / repeats


def race(source: str, shape: tuple[int, ...]) -> tuple[float, ...]:
    """The best of seven rounds, for stock, the default and strict mode."""
    x = torch.randperm(math.prod(shape)).add(1).float().view(shape)
    call = eval(f"lambda: {source}", {"x": x})
    rounds = []
    for _ in range(7):
        stock = seconds(call)
        with gemcut.enabled():
            default = seconds(call)
        with gemcut.enabled(strict=True):
            rounds.append((stock, default, seconds(call)))
    return tuple(min(times) for times in zip(*rounds, strict=True))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    torch.manual_seed(0)
    for source, shape in CASES:
        stock, default, strict = race(source, shape)
        print(
            f"{source:20} {list(shape)!s:16} {stock / strict:5.1f} times stock,"
            f" {default / strict:4.0%} of the default's speed (goal {GOAL:.0%})",
            flush=True,
        )


if __name__ == "__main__":
    main()
