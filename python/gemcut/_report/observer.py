"""Hears of each call, while the `gemcut` logger or a summary of the program wants to."""

import atexit
import functools
import logging
from typing import Any

from gemcut._report import journal, summary
from gemcut._switch import adapter as _adapter
from gemcut._switch import settings as _settings

_logger = logging.getLogger("gemcut")
_writer: journal.Writer | None = None
_times = False


class _LevelCache(dict[int, bool]):
    """`logging` clears each logger's cache when any level changes, and has no other hook for it.

    Without one, every call would have to enter Python to ask.
    """

    def clear(self) -> None:
        super().clear()
        _tell_adapter()


def start() -> None:
    _set_up()
    _tell_adapter()


@functools.cache
def _set_up() -> None:
    global _writer, _times
    if folder := summary.journal_folder():
        _writer, _times = journal.Writer(folder), _settings.flag("report")
    _logger._cache = _LevelCache()  # type: ignore[attr-defined]
    atexit.register(_stop)


def _stop() -> None:
    """Other threads must not enter an interpreter that is ending."""
    _logger._cache = {}  # type: ignore[attr-defined]
    _adapter.observe(None, times=False)


def _tell_adapter() -> None:
    logs = max(_logger.getEffectiveLevel(), _logger.manager.disable + 1) <= logging.DEBUG
    _adapter.observe(_observe if logs or _writer else None, _times)


def _observe(*facts: Any) -> None:
    global _writer
    call, nanoseconds = journal.Call(*facts[:-1]), facts[-1]
    # The frame above this one is the program's line that made the call.
    _logger.debug(
        "%s %s on %s: %s", call.operator, call.shapes, call.device, call.outcome, stacklevel=2
    )
    if writer := _writer:
        try:
            writer.add(call, nanoseconds)
        except OSError as error:
            _writer = None
            _logger.warning("gemcut: this process's later calls are not in the report: %s", error)
