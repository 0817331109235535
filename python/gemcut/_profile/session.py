"""`gemcut.profile()` and `gemcut run --profile`: begins a profile, and ends it with its screen."""

import atexit
import contextlib
import importlib.util
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gemcut._cli import options as _options
from gemcut._report import journal, observer
from gemcut._switch import block, state
from gemcut._switch import settings as _settings

# Tells the workers that a profiled process starts where to write.
FOLDER_VARIABLE = "_GEMCUT_PROFILE"
JSON_VARIABLE = "_GEMCUT_PROFILE_JSON"
# A forked worker drops its exit handlers, and with the last reference its profile would end.
_whole_program = contextlib.ExitStack()


@contextlib.contextmanager
def profile(*, json: str | os.PathLike[str] | None = None) -> Iterator[None]:
    """Profile a `with` block, and end it with one screen on stderr.

    That has the share of the time in operators, what gemcut saved, the costliest operators that it
    left to stock, their source lines, and advice. `json` names a file to save it all in. If gemcut
    is off, it is on for the block.
    """
    target = Path(json).absolute() if json is not None else None
    if target:
        _options.check_output_file(target)
    if _settings.flag("disable"):
        print("gemcut: GEMCUT_DISABLE is set, so there is no profile", file=sys.stderr)
        yield
        return
    switches = not state.is_enabled() and importlib.util.find_spec("torch")
    with block.enabled() if switches else contextlib.nullcontext(), _profiling(target):
        yield


def profile_whole_program() -> None:
    """In the first process of `gemcut run --profile`."""
    if _settings.flag("disable"):
        return
    target = os.environ.get(JSON_VARIABLE)
    _whole_program.enter_context(_profiling(Path(target) if target else None))
    atexit.register(_whole_program.close)


def join_as_worker() -> None:
    """Adds this process to the profile of an ancestor, if one is being profiled."""
    folder = os.environ.get(FOLDER_VARIABLE)
    if folder and os.path.isdir(folder) and not _settings.flag("disable"):
        observer.start_profile(Path(folder))


@contextlib.contextmanager
def _profiling(target: Path | None) -> Iterator[None]:
    process, outer = os.getpid(), os.environ.get(FOLDER_VARIABLE)
    folder = Path(tempfile.mkdtemp(prefix="gemcut-profile-")).absolute()
    os.environ[FOLDER_VARIABLE] = str(folder)
    writer = observer.start_profile(folder)
    try:
        yield
    finally:
        nanoseconds = writer.own_nanoseconds()
        observer.stop_profile(writer)
        if os.getpid() == process:  # Not in a forked child that leaves the block too.
            os.environ.pop(FOLDER_VARIABLE, None)
            os.environ.update({FOLDER_VARIABLE: outer} if outer else {})
            try:
                _present(journal.read(folder), nanoseconds, target)
            except OSError as error:
                print(f"gemcut: {error}", file=sys.stderr)
            finally:
                shutil.rmtree(folder, ignore_errors=True)


def _present(written: journal.Journal, own_nanoseconds: int, target: Path | None) -> None:
    from gemcut._profile import advice, figures, screen  # Slow to import.

    # A launcher that only waits for its workers has no time that they could save.
    if os.getpid() in written.nanoseconds or not written.nanoseconds:
        written.nanoseconds[os.getpid()] = own_nanoseconds
    found = figures.Profile.of(written)
    found.advice = advice.following_from(found)
    screen.show(found)
    if target:
        found.save(target)
