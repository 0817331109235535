"""Tables for people to read."""

from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table

_WIDTH_OFF_TERMINAL = 400  # So that no line of a log is wrapped.


def console(file: TextIO) -> Console:
    """One that takes all text as plain text."""
    width = None if file.isatty() else _WIDTH_OFF_TERMINAL
    return Console(file=file, width=width, markup=False, highlight=False, emoji=False)


def table(*columns: str, numeric: tuple[str, ...]) -> Table:
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        made.add_column(column, justify="right" if column in numeric else "left", overflow="fold")
    return made


def duration(seconds: float) -> str:
    for unit, size in ("s", 1), ("ms", 1e-3):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds / 1e-6:.1f} us"
