"""Counts the calls of a program's processes, in a folder that its first process reads at the end.

Workers are often killed, or leave without cleaning up, so each call is written through at once.
"""

import json
import operator
import os
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

_DIGITS = 20
_MOST_KINDS = 20_000  # For one process. Shapes that never repeat would fill its memory.


class Call(NamedTuple):
    """A kind of call, as the adapter describes it."""

    operator: str
    # As in `stats()`. A profile also has "array" for the array functions, "uncovered" or "off"
    # for an operator that no hook told of, and "around" for the rest of one that did.
    verdict: str
    variant: str = ""
    device: str = ""
    shapes: str = ""
    text: str = ""
    threads: int = 0
    difference: str | None = None  # From stock: empty if there is none, None if not checked.
    ties_differ: bool = False
    likeness: int = 0  # Calls that share it save about the same time.
    line: str = ""  # The program's source line, if a profile or a check needs it.

    @property
    def is_ours(self) -> bool:
        return self.verdict == "calls"

    @property
    def is_hooked(self) -> bool:
        return self.verdict not in ("array", "uncovered", "off", "fast tier", "around")

    @property
    def outcome(self) -> str:
        if self.is_ours:
            return self.variant or "no kernel needed"
        return f"{'some rows ' if self.variant else ''}left to stock ({self.verdict})"


class Tally(NamedTuple):
    """Times are in nanoseconds."""

    calls: int = 0
    nanoseconds: int = 0
    overhead: int = 0  # Time spent on watching, which is not the program's own.
    retimed_calls: int = 0  # Those that were run again beside stock.
    saved: int = 0  # The time saved by those calls alone.

    def plus(self, other: "Tally") -> "Tally":
        return Tally(*map(operator.add, self, other))


class Journal(NamedTuple):
    tallies: dict[Call, Tally]
    # By process, its own time from the start of its journal to its last call.
    nanoseconds: dict[int, int]


_TALLY = f"%{_DIGITS}d " * len(Tally._fields)


class Writer:
    """One process's file. Figures have a fixed width, so that they can be overwritten."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._file: int | None = None
        self._start = time.perf_counter_ns()
        self._size = len(self._heading())
        self._lines: dict[Call, tuple[int, Tally]] = {}

    def own_nanoseconds(self) -> int:
        return time.perf_counter_ns() - self._start

    def _heading(self) -> bytes:
        return f"{self.own_nanoseconds():{_DIGITS}}\n".encode()

    def add(self, call: Call, more: Tally) -> None:
        with self._lock:
            if self._file is None:
                self._file, _ = tempfile.mkstemp(prefix=f"{os.getpid()}-", dir=self.folder)
            if call not in self._lines and len(self._lines) >= _MOST_KINDS:
                call = call._replace(shapes="others", text="")
            known = self._lines.get(call)
            offset, tally = (known[0], known[1].plus(more)) if known else (self._size, more)
            text = _TALLY % tally if known else _TALLY % tally + json.dumps(call) + "\n"
            self._start += more.overhead
            # In this order, Ctrl-C at any point leaves the file whole.
            os.pwrite(self._file, self._heading(), 0)
            os.pwrite(self._file, text.encode(), offset)
            self._size = max(self._size, offset + len(text))
            self._lines[call] = offset, tally

    def close(self) -> None:
        with self._lock:
            if self._file is not None:
                os.close(self._file)
                self._file = None


def read(folder: Path) -> Journal:
    journal = Journal({}, {})
    for file in folder.iterdir():
        # A live worker's last line may be unfinished.
        heading, *lines = file.read_text(encoding="ascii").split("\n")[:-1] or ["0"]
        process = int(file.name.partition("-")[0])
        journal.nanoseconds[process] = journal.nanoseconds.get(process, 0) + int(heading)
        for line in lines:
            *figures, fields = line.split(maxsplit=len(Tally._fields))
            call = Call(*json.loads(fields))
            journal.tallies[call] = journal.tallies.get(call, Tally()).plus(
                Tally(*map(int, figures))
            )
    return journal
