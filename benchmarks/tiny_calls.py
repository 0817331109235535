"""Times the `hot` races beside a process that never imports gemcut, and so has no hooks.

The state of a process's heap moves such a call by a twentieth. So several pairs of processes take
turns, and each stirs its heap between the rounds.
"""

import argparse
import multiprocessing
import random
import statistics
import timeit
from concurrent.futures import ProcessPoolExecutor

import torch

PAIRS, ROUNDS = 5, 60
CALLS = {"cpu": 500, "cuda": 100}

timers: list[timeit.Timer] = []
litter: list[torch.Tensor] = []


def prepare(races: list[tuple[str, dict[str, object]]], device: str, is_ours: bool) -> None:
    if is_ours:
        import gemcut

        gemcut.enable()
    for call, inputs in races:
        names = {
            name: torch.tensor(each, dtype=dtype, device=device)
            for name, (each, dtype) in inputs.items()
        }
        timers.append(timeit.Timer(call, globals={**names, "torch": torch, "bf16": torch.bfloat16}))


def time_all(calls: int) -> list[float]:
    litter[:] = [*litter[::2], *(torch.empty(random.randrange(100)) for _ in range(50))]
    return [timer.timeit(calls) for timer in timers]


def main() -> None:
    from gemcut._bench import inputs, races

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=CALLS)
    device = parser.parse_args().device
    chosen = races.select(["hot"], [])
    given = [
        (
            race.call,
            {name: (x.tolist(), x.dtype) for name, x in inputs.operands(race, "cpu").items()},
        )
        for race in chosen
    ]
    fresh, ratios = multiprocessing.get_context("spawn"), []
    for _ in range(PAIRS):
        with ProcessPoolExecutor(1, fresh) as stock, ProcessPoolExecutor(1, fresh) as ours:
            for ready in [
                each.submit(prepare, given, device, each is ours) for each in (stock, ours)
            ]:
                ready.result()
            for _ in range(ROUNDS):
                times = (each.submit(time_all, CALLS[device]).result() for each in (stock, ours))
                ratios.append([theirs / own for theirs, own in zip(*times, strict=True)])
    for race, own in zip(chosen, zip(*ratios, strict=True), strict=True):
        print(f"{race.name:14}{statistics.median(own):.2f}x")


if __name__ == "__main__":
    main()
