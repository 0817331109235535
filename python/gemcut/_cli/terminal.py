"""Tables and progress bars for people to read."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TextIO

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

_WIDTH_OFF_TERMINAL = 400  # So that no line of a log is wrapped.
_LONGEST_TEXT = 300


def console(file: TextIO, fits_terminal: bool = True) -> Console:
    """One that takes all text as plain text."""
    width = None if fits_terminal and file.isatty() else _WIDTH_OFF_TERMINAL
    return Console(file=file, width=width, markup=False, highlight=False, emoji=False)


def table(*columns: str, numeric: tuple[str, ...]) -> Table:
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        made.add_column(column, justify="right" if column in numeric else "left", overflow="fold")
    return made


def printable(text: object) -> str:
    """Text from a file or a program, cut short and with control characters spelt out."""
    whole = str(text)
    shown = whole if len(whole) <= _LONGEST_TEXT else whole[:_LONGEST_TEXT] + "..."
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in shown)


def duration(seconds: float) -> str:
    for unit, size in ("s", 1), ("ms", 1e-3):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds / 1e-6:.1f} us"


@contextlib.contextmanager
def progress(total: int, stays: bool = False) -> Iterator[Callable[[int, str], None]]:
    """Yields a function that shows how many steps are done, and what is under way.

    Nothing else redraws the bar, because a refreshing thread would disturb timings.
    """
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=Console(stderr=True), auto_refresh=False, transient=not stays
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, text: bar.update(task, completed=done, description=text, refresh=True)
        bar.update(task, completed=total)
