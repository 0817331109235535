"""Results as a table for the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

from gemcut._bench.results import Run


def show(run: Run) -> None:
    peers = list(dict.fromkeys(peer for result in run.results for peer in result.peers))
    table = with_columns(
        "race", "stock", "gemcut", "speed-up", "goal", "of copy", "peak MiB", "stock's", *peers
    )
    for result in run.results:
        table.add_row(
            result.name,
            duration(result.stock_seconds),
            duration(result.seconds),
            f"{result.speed_up:.1f}x",
            f"{result.goal:.1f}x",
            f"{result.bandwidth_share:.0%}",
            f"{result.peak_bytes / 2**20:.1f}",
            f"{result.stock_peak_bytes / 2**20:.1f}",
            *(duration(result.peers.get(peer, "")) for peer in peers),
            style=None if result.speed_up >= result.goal else "yellow",
        )

    terminal = console()
    terminal.print(run.title, style="bold")
    terminal.print(table)
    for family, (speed_up, goal) in run.family_means().items():
        terminal.print(f"{family}: geometric mean {speed_up:.1f}x, goal {goal:.1f}x")


def with_columns(first: str, *figures: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in figures:
        table.add_column(heading, justify="right")
    return table


def console() -> Console:
    """Names may come from a file, so they are never markup. No figure is cut to fit a terminal."""
    return Console(markup=False, highlight=False, emoji=False, width=200)


def duration(seconds: float | str) -> str:
    if isinstance(seconds, str):
        return seconds
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"
