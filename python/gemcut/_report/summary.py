"""What a program ends with under --report, --check and --record."""

import atexit
import functools
import os
import shutil
import sys
import tempfile
from pathlib import Path

from gemcut._report import journal, recording
from gemcut._switch import settings as _settings

JOURNAL_VARIABLE = "_GEMCUT_JOURNAL"


def is_wanted() -> bool:
    return not _settings.flag("disable") and any(
        [_settings.flag("report"), _settings.flag("check"), _settings.record_file()]
    )


@functools.cache
def journal_folder() -> Path | None:
    """Where to count calls, if anyone wants that. The first process to ask sums up at its exit."""
    if not is_wanted():
        return None
    report, check = _settings.flag("report"), _settings.flag("check")
    record = _settings.record_file()
    prefix = f"gemcut-{os.getpid()}-"
    if JOURNAL_VARIABLE not in os.environ:
        if record:
            recording.check_target(record)
        os.environ[JOURNAL_VARIABLE] = os.path.abspath(tempfile.mkdtemp(prefix=prefix))
    folder = Path(os.environ[JOURNAL_VARIABLE])
    if folder.name.startswith(prefix):  # Also after the program has replaced itself.
        atexit.register(_sum_up, os.getpid(), folder, report, check, record)
    return folder


def _sum_up(process: int, folder: Path, report: bool, check: bool, record: Path | None) -> None:
    if os.getpid() != process:
        return
    from gemcut._report import tables  # Slow to import.

    try:
        tallies = journal.read(folder).tallies
        if report:
            tables.show_calls(tallies)
        if check:
            tables.show_differences(tallies)
        if record:
            recording.save(tallies, record)
    except OSError as error:
        print(f"gemcut: {error}", file=sys.stderr)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
