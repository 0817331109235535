"""What `gemcut bench --sweep` does on one device."""

import argparse

import gemcut
from gemcut._bench.sweep import cases
from gemcut._bench.sweep.results import Sweep
from gemcut._cli import terminal as _terminal
from gemcut._switch import build


def families_for(options: argparse.Namespace) -> list[str]:
    known = cases.FAMILIES
    if options.name:
        raise ValueError("a sweep's cases have no names; choose them with --family")
    if options.sweep < 1:
        raise ValueError("--sweep takes a number of cases, at least 1")
    for family in options.family:
        if family not in known:
            raise ValueError(f"a sweep has no family {family!r}; try {', '.join(known)}")
    return list(dict.fromkeys(options.family)) or known


def sweep_on(device: str, families: list[str], options: argparse.Namespace) -> Sweep:
    from gemcut._bench import measure  # These import PyTorch, which --load does without.
    from gemcut._bench.sweep import runner

    drawn = cases.draw(options.sweep, options.seed, device, families)
    with _terminal.progress(len(drawn)) as show:
        outcomes = runner.run_cases(drawn, device, lambda done: show(done, f"{device} sweep"))
    return Sweep(
        device=device,
        hardware=measure.hardware(device),
        gemcut_version=gemcut.__version__,
        torch_version=str(build.import_torch().__version__),
        seed=options.seed,
        outcomes=outcomes,
    )
