"""Results as a table for the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

from gemcut._bench.results import Run


def show(run: Run) -> None:
    peers = list(dict.fromkeys(peer for result in run.results for peer in result.peers))
    table = Table("race", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in (
        "stock",
        "gemcut",
        "speed-up",
        "goal",
        "of copy",
        "peak MiB",
        "stock's",
        *peers,
    ):
        table.add_column(heading, justify="right")
    for result in run.results:
        table.add_row(
            result.name,
            _duration(result.stock_seconds),
            _duration(result.seconds),
            f"{result.speed_up:.1f}x",
            f"{result.goal:.1f}x",
            f"{result.bandwidth_share:.0%}",
            f"{result.peak_bytes / 2**20:.1f}",
            f"{result.stock_peak_bytes / 2**20:.1f}",
            *(_duration(result.peers.get(peer, "")) for peer in peers),
            style=None if result.speed_up >= result.goal else "yellow",
        )

    # Names may come from a file, so they are never markup. No figure is cut to fit the terminal.
    console = Console(markup=False, highlight=False, emoji=False, width=200)
    console.print(run.title, style="bold")
    console.print(table)
    for family, (speed_up, goal) in run.family_means().items():
        console.print(f"{family}: geometric mean {speed_up:.1f}x, goal {goal:.1f}x")


def _duration(seconds: float | str) -> str:
    if isinstance(seconds, str):
        return seconds
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"
