"""What `gemcut tune` does with its options."""

import argparse
import statistics
import sys
from collections.abc import Iterator

import gemcut
from gemcut import _core, _operators
from gemcut._cli import options as _options
from gemcut._cli import terminal as _terminal
from gemcut._report import recording
from gemcut._report.recording import CallForm
from gemcut._switch import build
from gemcut._switch import settings as _settings
from gemcut._tune import grid, tuner
from gemcut._tune.tuner import Contest

_TUNED_FAMILIES = [each for each in _operators.FAMILIES if each in _operators.TUNED_FAMILIES]
_MOST_GAINS_SHOWN = 10

Results = dict[tuple[str, str], list[Contest]]  # By device and family.


def run(options: argparse.Namespace) -> None:
    calls = _choose_calls(options)
    results: Results = {}
    torch = build.import_torch()
    threads = torch.get_num_threads()
    with gemcut.enabled(
        only=_TUNED_FAMILIES, exclude=(), check=False, strict=False, autotune=True, fast=False
    ):
        tuner.set_autotuning(tuner.Autotuning.ALL_CLASSES)
        try:
            for call in _with_progress(calls):
                torch.set_num_threads(options.threads or call.threads or threads)
                for contest in _tune(call):
                    results.setdefault((_device_of(call), call.operator.family), []).append(contest)
        finally:
            torch.set_num_threads(threads)
            tuner.set_autotuning(tuner.Autotuning.UNKNOWN_CLASSES)
    if not results:
        raise RuntimeError("none of the calls ran on gemcut's kernels; see gemcut info")
    _show(results, options.verbose)


def _choose_calls(options: argparse.Namespace) -> list[CallForm]:
    only, exclude = _settings.split(*options.only or ()), _settings.split(*options.exclude or ())
    operators = _settings.resolve(only, exclude).operators
    if options.threads is not None and not 1 <= options.threads <= recording.MOST_THREADS:
        raise ValueError(f"--threads must be from 1 to {recording.MOST_THREADS}")
    recorded = recording.load(options.shapes) if options.shapes else None
    devices = _options.devices_for(options.device)
    calls = [c for device in devices for c in grid.calls(device)] if recorded is None else recorded
    chosen = [
        call
        for call in calls
        if call.operator.name in operators
        and call.operator.family in _TUNED_FAMILIES
        and _device_of(call) in devices
    ]
    if not chosen:
        raise ValueError(
            f"nothing to tune: no chosen call on {' or '.join(devices)} is in one of the families "
            + ", ".join(_TUNED_FAMILIES)
        )
    return chosen


def _device_of(call: CallForm) -> str:
    return call.input.device.partition(":")[0]


def _with_progress(calls: list[CallForm]) -> Iterator[CallForm]:
    with _terminal.progress(len(calls), stays=True) as show:
        for done, call in enumerate(calls):
            show(done, "tuning")
            yield call


def _tune(call: CallForm) -> list[Contest]:
    from gemcut._tune.replay import replay  # Imports PyTorch.

    try:
        replay(call)
    except (RuntimeError, ValueError, IndexError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        print(f"gemcut: skipped {call.overload} of {call.input}: {cause}", file=sys.stderr)
    contests = tuner.take_contests()
    if not all(contest.is_saved for contest in contests):
        raise RuntimeError("stopped, since no choice can be saved; the warning above says why")
    return contests


def _show(results: Results, verbose: bool) -> None:
    console = _terminal.console(sys.stdout)
    contests = [(device, each) for (device, _), found in results.items() for each in found]
    if not verbose:
        changes = [(device, each) for device, each in contests if each.winner != each.built_in]
        contests = sorted(changes, key=lambda pair: -pair[1].gain)[:_MOST_GAINS_SHOWN]
    details = _terminal.table("device", "shape class", "gain", "variants", numeric=("gain",))
    for device, contest in contests:
        shown = contest.seconds if verbose else (contest.built_in, contest.winner)
        times = (f"{name} {_terminal.duration(contest.seconds[name])}" for name in shown)
        joined = (", " if verbose else " -> ").join(times)
        details.add_row(device, contest.shape_class, f"{contest.gain:.2f}x", joined)
    if contests:
        console.print(details, "")

    figures = "shape classes", "changed", "mean gain", "best gain"
    summary = _terminal.table("device", "family", *figures, numeric=figures)
    for (device, family), found in results.items():
        gains = [each.gain for each in found]
        summary.add_row(
            device,
            family,
            str(len(found)),
            str(sum(each.winner != each.built_in for each in found)),
            f"{statistics.geometric_mean(gains):.2f}x",
            f"{max(gains):.2f}x",
        )
    console.print(summary)
    console.print("\nGains are over the built-in choice, and the mean is geometric.")
    console.print(f"Saved in {_core.tuning_file()}", soft_wrap=True)
