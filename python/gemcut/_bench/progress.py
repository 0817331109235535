"""A progress bar with no refreshing thread, which would disturb timings."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import Progress


@contextlib.contextmanager
def bar(total: int) -> Iterator[Callable[[int, str], None]]:
    """Yields a function that shows how many steps are done, and what is under way."""
    with Progress(console=Console(stderr=True), auto_refresh=False, transient=True) as progress:
        task = progress.add_task("", total=total)
        yield lambda done, text: progress.update(
            task, completed=done, description=text, refresh=True
        )
