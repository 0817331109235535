"""Races the whole programs of the exact tier against `torch.compile`, each in its own process."""

import argparse

import torch

from gemcut._bench.programs import contender, goals, runner


def race(program: goals.Program, device: str) -> str:
    with runner.contenders(program, device, 3) as sides:
        if error := (compiling := sides[-1].submit(contender.compile_step)).exception():
            return f"torch.compile raises {type(error).__name__}"
        own, plain, others = runner.seconds_per_step(sides)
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
    torch.set_num_threads(options.threads)
    for program in goals.select(["programs"], options.names):
        print(f"{program.name}: {race(program, options.device)}", flush=True)


if __name__ == "__main__":
    main()
