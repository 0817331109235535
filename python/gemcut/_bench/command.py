"""What `gemcut bench` does with its options."""

import argparse
import importlib.util
from collections.abc import Iterator

import gemcut
from gemcut._bench import races, results, table
from gemcut._bench.programs import goals
from gemcut._bench.results import Run
from gemcut._cli import options as _options
from gemcut._cli import terminal as _terminal
from gemcut._switch import build

_MOST_BARS = 500


def run(options: argparse.Namespace) -> None:
    _check_outputs(options)
    if options.programs and (options.sweep is not None or options.arrays):
        raise ValueError("--programs takes no --sweep or --arrays")
    if options.sweep is not None:
        return _sweep(options)
    runs = []
    loaded = results.load(options.load) if options.load else None
    if options.chart and sum(len(each.results) for each in loaded or []) > _MOST_BARS:
        raise ValueError(f"{options.load} has more than the {_MOST_BARS} races that a chart takes")
    for each in _race(options) if loaded is None else loaded:
        table.show(each)
        runs.append(each)
    if options.json:
        results.save(runs, options.json)
    if options.chart:
        from gemcut._bench import chart

        chart.draw(runs, options.chart)


def _sweep(options: argparse.Namespace) -> None:
    from gemcut._bench.sweep import command, results, table

    if options.arrays:
        raise ValueError("a sweep races PyTorch, so it takes no --arrays")
    families = command.families_for(options)
    sweeps = []
    for each in (
        results.load(options.load)
        if options.load
        else (command.sweep_on(device, families, options) for device in _devices(options))
    ):
        table.show(each)
        sweeps.append(each)
    if options.json:
        results.save(sweeps, options.json)
    if options.chart:
        from gemcut._bench.sweep import chart

        chart.draw(sweeps, options.chart)
    if faults := sum(bool(outcome.fault) for each in sweeps for outcome in each.outcomes):
        raise RuntimeError(f"{faults} of the sweep's cases failed their check")


def _check_outputs(options: argparse.Namespace) -> None:
    """Races take minutes, so a file that can't be written is refused before them."""
    for path in (options.json, options.chart):
        if path:
            _options.check_output_file(path)
    if options.chart and options.chart.suffix.lower() not in (".svg", ".png"):
        raise ValueError("--chart takes a name that ends in .svg or .png")
    if options.chart and not importlib.util.find_spec("matplotlib"):
        raise RuntimeError("--chart needs matplotlib (pip install matplotlib)")


def _race(options: argparse.Namespace) -> Iterator[Run]:
    if options.programs:
        yield from _race_programs(options)
        return
    chosen = races.select(options.family, options.name)
    needs_adapter = not options.arrays and any(race.family != "sample" for race in chosen)
    for device in _devices(options, needs_adapter):
        yield _race_on(device, chosen, options)


def _race_programs(options: argparse.Namespace) -> Iterator[Run]:
    chosen = goals.select(options.family, options.name)
    devices = _devices(options)
    from gemcut._bench.programs import runner

    return (runner.run_programs(chosen, device) for device in devices)


def _devices(options: argparse.Namespace, needs_adapter: bool = True) -> list[str]:
    """Also gets PyTorch ready."""
    if options.threads is not None and options.threads < 1:
        raise ValueError("--threads must be at least 1")
    torch = build.import_torch()
    devices = _options.devices_for(options.device)
    if options.threads:
        torch.set_num_threads(options.threads)
    gemcut.set_num_threads(torch.get_num_threads())
    if needs_adapter:
        build.ensure_adapter()
    return devices


def _race_on(device: str, chosen: list[races.Race], options: argparse.Namespace) -> Run:
    from gemcut._bench import runner  # Imports PyTorch, which --load does without.

    with _terminal.progress(len(chosen)) as show:
        return runner.run_races(
            chosen,
            device,
            not options.no_peers,
            options.arrays,
            lambda race: show(chosen.index(race), f"{device} {race.name}"),
        )
