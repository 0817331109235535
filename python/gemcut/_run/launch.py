"""`gemcut run`: becomes the program, so that its exit status and its signals need no passing on.

Settings travel in the environment, and so reach every Python process that the program starts.
"""

import argparse
import os
import shutil
import signal
import sys
from pathlib import Path

from gemcut._cli import options as _options
from gemcut._profile import session
from gemcut._report import recording, summary
from gemcut._switch import settings as _settings

_STARTUP = Path(__file__).with_name("startup")


def launch(options: argparse.Namespace) -> None:
    command = _command(options)
    _export_settings(options)
    os.environ.pop(summary.JOURNAL_VARIABLE, None)
    if summary.is_wanted():
        os.environ["_GEMCUT_FIRST_PROCESS"] = str(os.getpid())
    if options.profile or options.json:
        _export_profile(options.json)
    paths = str(_STARTUP), os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:  # The program would inherit that.
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(command[0], command)


def _command(options: argparse.Namespace) -> list[str]:
    program = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not program:
        options.parser.error("name a script, a command, or a module after -m")
    if options.is_module:
        return [sys.executable, "-m", *program]
    name = program[0]
    executable = shutil.which(name)  # Such as torchrun, or ./launch.sh.
    is_other_program = executable == name and not name.endswith(".py")
    is_script = os.path.exists(os.path.join(name, "__main__.py") if os.path.isdir(name) else name)
    if is_script and not is_other_program:
        return [sys.executable, "--", *program]
    if executable is None:
        raise ValueError(f"there is no script or command {name!r}")
    return [executable, *program[1:]]


def _export_profile(json: Path | None) -> None:
    for outer in session.FOLDER_VARIABLE, session.JSON_VARIABLE:
        os.environ.pop(outer, None)
    os.environ["_GEMCUT_PROFILES"] = "1"
    if json:
        _options.check_output_file(json)
        os.environ[session.JSON_VARIABLE] = str(json.absolute())


def _export_settings(options: argparse.Namespace) -> None:
    """Also refuses bad ones, before the program has begun."""
    for setting in ("only", "exclude"):
        if lists := getattr(options, setting):
            if not _settings.split(*lists):
                raise ValueError(f"--{setting} needs a name")
            os.environ[_settings.variable(setting)] = ",".join(lists)
    for setting in ("report", "check", "strict", "autotune", "fast", "invariant"):
        if getattr(options, setting):
            os.environ[_settings.variable(setting)] = "1"
    if record := options.record or _settings.record_file():
        recording.check_target(record)
        os.environ[_settings.variable("record")] = str(record.absolute())
    _settings.resolve()
