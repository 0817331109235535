"""Hears of each call, while the `gemcut` logger, a summary or a profile wants to."""

import atexit
import functools
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

from gemcut import _operators
from gemcut._arrays import native
from gemcut._report import journal, source, summary
from gemcut._switch import adapter as _adapter
from gemcut._switch import compiler
from gemcut._switch import settings as _settings

_logger = logging.getLogger("gemcut")
_OWNER_OF = {
    f"aten::{overload.partition('.')[0]}": each.name
    for each in reversed(_operators.OPERATORS)  # If two share an overload, the first wins.
    for overload in (*each.overloads, *[each.title] * each.is_fast)
}
_logs = False
_times = False
_summary_writers: list[journal.Writer] = []
_profile_writers: list[journal.Writer] = []


class _LevelCache(dict[int, bool]):
    """`logging` clears each logger's cache when any level changes, and has no other hook for it.

    Without one, every call would have to enter Python to ask.
    """

    def clear(self) -> None:
        super().clear()
        _update()


def start() -> None:
    _set_up()
    _update()


def start_profile(folder: Path) -> journal.Writer:
    _set_up()
    _profile_writers.append(journal.Writer(folder))
    _update()
    return _profile_writers[-1]


def stop_profile(writer: journal.Writer) -> None:
    if writer in _profile_writers:
        _profile_writers.remove(writer)
    _update()
    writer.close()


@functools.cache
def _set_up() -> None:
    global _times
    if folder := summary.journal_folder():
        _summary_writers.append(journal.Writer(folder))
        _times = _settings.flag("report")
    _logger._cache = _LevelCache()  # type: ignore[attr-defined]
    atexit.register(_stop)


def _stop() -> None:
    """Other threads must not enter an interpreter that is ending."""
    _logger._cache = {}  # type: ignore[attr-defined]
    _adapter.observe(None, times=False, profiles=False)
    native._observe(None)


def _update() -> None:
    global _logs
    # A program's own debugging, through the root logger, must not slow every call.
    _logs = _logger.manager.disable < logging.DEBUG and 0 < _logger.level <= logging.DEBUG
    profiles = bool(_profile_writers)
    is_wanted = _logs or profiles or bool(_summary_writers)
    if is_wanted:
        observers: tuple[Callable[..., None], ...] = _observe, _observe_array_call
        for each in observers:
            compiler.run_uncompiled(each, with_callees=True)
    _adapter.observe(_observe if is_wanted else None, _times or profiles, profiles)
    native._observe(_observe_array_call if profiles else None)


def is_listening() -> bool:
    return bool(_logs or _summary_writers or _profile_writers)


def note(
    operator: str,
    verdict: str,
    variant: str = "",
    shapes: str = "",
    nanoseconds: int = 0,
    difference: str | None = None,
) -> None:
    """Records a call on the CPU that Python code has run or declined, outside the adapter."""
    text = f"{variant}({shapes})" if shapes else ""
    call = journal.Call(operator, verdict, variant, "cpu", shapes, text, difference=difference)
    if _logs:
        _logger.debug("%s %s on %s: %s", operator, shapes, call.device, call.outcome)
    _write(call, journal.Tally(1, nanoseconds), sys._getframe())


def _observe(facts: tuple[Any, ...], figures: tuple[int, ...]) -> None:
    call = journal.Call(*facts)
    if (owner := _OWNER_OF.get(call.operator)) and not _adapter.is_on(owner):
        is_other_tier = owner in _operators.FAST_NAMES and not _adapter.is_any_on(
            _operators.FAST_NAMES
        )
        call = call._replace(operator=owner, verdict="fast tier" if is_other_tier else "off")
    if _logs and call.is_hooked:
        # The frame above this one is the program's line that made the call.
        _logger.debug(
            "%s %s on %s: %s", call.operator, call.shapes, call.device, call.outcome, stacklevel=2
        )
    _write(call, journal.Tally(*figures), sys._getframe().f_back)


def _observe_array_call(name: str, nanoseconds: int) -> None:
    call = journal.Call(f"gemcut.{name}", "array")
    _write(call, journal.Tally(1, nanoseconds), sys._getframe().f_back)


def _write(call: journal.Call, tally: journal.Tally, frame: FrameType | None) -> None:
    placed = (
        call._replace(line=source.line_of(frame)) if _profile_writers or call.ties_differ else call
    )
    for writer in _profile_writers[:]:
        _add(writer, placed._replace(shapes="", text="", variant=""), tally, _profile_writers)
    for writer in _summary_writers[:] if call.is_hooked else ():
        _add(writer, placed if call.ties_differ else call, tally, _summary_writers)


def _add(
    writer: journal.Writer, call: journal.Call, tally: journal.Tally, among: list[journal.Writer]
) -> None:
    try:
        writer.add(call, tally)
    except OSError as error:
        among[:] = [each for each in among if each is not writer]
        _logger.warning("gemcut: this process's later calls are not in the report: %s", error)
