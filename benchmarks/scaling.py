"""How time and memory grow when a race has ten times the rows, or rows ten times as long."""

import argparse
import statistics
import sys

import torch

import gemcut
from gemcut._bench import calls, inputs, measure, races
from gemcut._bench.sweep import cases
from gemcut._cli.main import main as command

FACTOR = 10
TIMING = measure.Timing(batches=3, batch_seconds=0.01)
# Below this, memory is the allocator's rounding.
LEAST_BYTES = 4 << 20


def cost(race: races.Race, device: str, growth: tuple[int, int]) -> tuple[float, int]:
    operands = inputs.operands(race, device, growth)
    call = calls.compile_call(race, device, operands)
    ours = measure.Contender(lambda each: call(*each.values()), [operands], gemcut.enabled)
    (seconds,) = measure.seconds_per_call([ours], device, TIMING)
    return seconds, max(measure.peak_bytes(ours, device), LEAST_BYTES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--sweep", metavar="CALLS", help="run a sweep at that size instead")
    parser.add_argument("--seed", default="0")
    options = parser.parse_args()
    if options.sweep:
        cases.MAX_ELEMENTS[options.device] *= FACTOR
        flags = [f"--{name}={value}" for name, value in vars(options).items()]
        sys.exit(command(["bench", *flags]))
    torch.set_num_threads(options.threads)
    times, memories = [], []
    for race in races.select((), ()):
        if race.name.startswith(("tiny-", "sample-")):
            continue
        seconds, peak = cost(race, options.device, (1, 1))
        for larger in [(FACTOR, 1), (1, FACTOR)][: 2 if race.has_one_input else 1]:
            more_seconds, more_peak = cost(race, options.device, larger)
            times.append(more_seconds / seconds)
            memories.append(more_peak / peak)
            print(f"{race.name} {larger}: time {times[-1]:.1f}x, memory {memories[-1]:.1f}x")
    for name, growths in ("time", times), ("memory", memories):
        print(f"{name}: median {statistics.median(growths):.1f}x, most {max(growths):.1f}x")


if __name__ == "__main__":
    main()
