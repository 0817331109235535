"""The line of the user's program that a call comes from."""

import functools
import os
import sys
import threading
from pathlib import PurePath
from types import FrameType

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_OWN = os.path.dirname(os.path.dirname(__file__))


def line_of(frame: FrameType | None) -> str:
    """The innermost that is no library's, such as `program.py:4`; failing that, the innermost."""
    if frame is None:  # Autograd's threads have no Python, and work for the main one.
        frame = sys._current_frames().get(threading.main_thread().ident or 0)
    innermost = frame
    while frame is not None and _name_of(frame.f_code.co_filename)[1]:
        frame = frame.f_back
    frame = frame or innermost
    return f"{_name_of(frame.f_code.co_filename)[0]}:{frame.f_lineno}" if frame else "unknown"


@functools.cache
def _name_of(file: str) -> tuple[str, bool]:
    """The file's name as it is shown, and whether it belongs to a library."""
    path = PurePath(file)
    is_library = file.startswith(("<frozen ", _STANDARD_LIBRARY + os.sep, _OWN + os.sep)) or not {
        "site-packages",
        "dist-packages",
    }.isdisjoint(path.parts)
    return path.name, is_library
