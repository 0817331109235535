"""Counts the calls of a program's processes, in a folder that its first process reads at the end.

Workers are often killed, or leave without cleaning up, so each call is written through at once.
"""

import json
import os
import tempfile
import threading
from pathlib import Path
from typing import NamedTuple

_DIGITS = 20
_MOST_KINDS = 20_000  # For one process. Shapes that never repeat would fill its memory.


class Call(NamedTuple):
    """A kind of call, as the adapter describes it."""

    operator: str
    verdict: str
    variant: str
    device: str
    shapes: str
    text: str
    threads: int
    difference: str | None  # From stock: empty if there is none, None if it wasn't checked.

    @property
    def is_ours(self) -> bool:
        return self.verdict == "calls"

    @property
    def outcome(self) -> str:
        if not self.is_ours:
            return f"left to stock ({self.verdict})"
        return self.variant or "no kernel needed"


class Tally(NamedTuple):
    calls: int = 0
    nanoseconds: int = 0

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.calls + other.calls, self.nanoseconds + other.nanoseconds)


class Writer:
    """One process's file. A line has a tally of fixed width, so that it can be overwritten."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._file: int | None = None
        self._size = 0
        self._lines: dict[Call, tuple[int, Tally]] = {}

    def add(self, call: Call, nanoseconds: int) -> None:
        with self._lock:
            if self._file is None:
                self._file, _ = tempfile.mkstemp(dir=self._folder)
            if call not in self._lines and len(self._lines) >= _MOST_KINDS:
                call = call._replace(shapes="others", text="")
            offset, tally = self._lines.get(call, (self._size, Tally()))
            is_new = call not in self._lines
            tally = tally.plus(Tally(1, nanoseconds))
            text = f"{tally.calls:{_DIGITS}} {tally.nanoseconds:{_DIGITS}} "
            if is_new:
                text += json.dumps(call) + "\n"
            # In this order, Ctrl-C at any point leaves the file whole.
            os.pwrite(self._file, text.encode(), offset)
            self._size = max(self._size, offset + len(text))
            self._lines[call] = offset, tally


def read(folder: Path) -> dict[Call, Tally]:
    tallies: dict[Call, Tally] = {}
    for file in folder.iterdir():
        for line in file.read_text().split("\n")[:-1]:  # A live worker's last may be unfinished.
            calls, nanoseconds, fields = line.split(maxsplit=2)
            call = Call(*json.loads(fields))
            tallies[call] = tallies.get(call, Tally()).plus(Tally(int(calls), int(nanoseconds)))
    return tallies
