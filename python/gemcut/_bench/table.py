"""Results as a table for the terminal."""

import sys

from rich.console import Console
from rich.table import Table

from gemcut._bench.results import Run
from gemcut._cli import terminal as _terminal
from gemcut._cli.terminal import duration, printable


def show(run: Run) -> None:
    peers = list(dict.fromkeys(peer for result in run.results for peer in result.peers))
    table = with_columns(
        "race",
        "stock",
        "gemcut",
        "speed-up",
        "goal",
        "of copy",
        "peak MiB",
        "stock's",
        *map(printable, peers),
    )
    for result in run.results:
        table.add_row(
            printable(result.name),
            duration(result.stock_seconds),
            duration(result.seconds),
            f"{result.speed_up:.1f}x",
            f"{result.goal:.1f}x",
            "" if result.bandwidth_share is None else f"{result.bandwidth_share:.0%}",
            f"{result.peak_bytes / 2**20:.1f}",
            f"{result.stock_peak_bytes / 2**20:.1f}",
            *(_time_or_reason(result.peers.get(peer, "")) for peer in peers),
            style=None if result.speed_up >= result.goal else "yellow",
        )

    terminal = console()
    terminal.print(run.title, style="bold")
    terminal.print(table)
    for family, (speed_up, goal) in run.family_means().items():
        terminal.print(f"{printable(family)}: geometric mean {speed_up:.1f}x, goal {goal:.1f}x")


def with_columns(first: str, *figures: str) -> Table:
    return _terminal.table(first, *figures, numeric=figures)


def console() -> Console:
    return _terminal.console(sys.stdout, fits_terminal=False)


def _time_or_reason(seconds: float | str) -> str:
    return printable(seconds) if isinstance(seconds, str) else duration(seconds)
