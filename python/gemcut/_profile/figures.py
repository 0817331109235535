"""A profile's figures, which are also its JSON file."""

import collections
import dataclasses
import json
from pathlib import Path

from gemcut import _files
from gemcut._report.journal import Call, Journal, Tally

FORMAT, VERSION = "gemcut-profile", 1


@dataclasses.dataclass
class Operator:
    """Its calls that ended in one way."""

    name: str
    # None if gemcut ran them; else a reason of `stats()`, "uncovered", "off" or "fast tier".
    left_to_stock: str | None
    calls: int = 0
    seconds: float = 0
    # None where stock has no such call to time.
    saved_seconds: float | None = None
    lines: dict[str, float] = dataclasses.field(default_factory=dict)  # Seconds, the most first.


@dataclasses.dataclass
class Profile:
    processes: int
    seconds: float  # Summed over the processes, without the time spent on profiling.
    operator_seconds: float
    gpu_seconds: float  # The part of that on a GPU.
    operators: list[Operator]  # The costliest first.
    advice: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, journal: Journal) -> "Profile":
        retimed: dict[int, Tally] = collections.defaultdict(Tally)
        for call, tally in journal.tallies.items():
            retimed[call.likeness] = retimed[call.likeness].plus(tally)
        operators: dict[tuple[str, str | None], Operator] = {}
        for call, tally in journal.tallies.items():
            if call.verdict == "around":
                continue
            key = _name_and_reason(call)
            operator = operators.setdefault(key, Operator(*key))
            operator.calls += tally.calls
            operator.seconds += tally.nanoseconds / 1e9
            operator.lines[call.line] = operator.lines.get(call.line, 0) + tally.nanoseconds / 1e9
            if call.is_ours and (alike := retimed[call.likeness]).retimed_calls:
                saved = tally.calls * alike.saved / alike.retimed_calls / 1e9
                operator.saved_seconds = (operator.saved_seconds or 0) + saved
        for operator in operators.values():
            operator.lines = dict(sorted(operator.lines.items(), key=lambda line: -line[1]))

        times = [(call.device, tally.nanoseconds / 1e9) for call, tally in journal.tallies.items()]
        operator_seconds = sum(seconds for _, seconds in times)
        return cls(
            processes=len(journal.nanoseconds),
            # Threads that call operators at once may spend more than the process does.
            seconds=max(sum(journal.nanoseconds.values()) / 1e9, operator_seconds, 1e-9),
            operator_seconds=operator_seconds,
            gpu_seconds=sum(seconds for device, seconds in times if device == "cuda"),
            operators=sorted(operators.values(), key=lambda each: -each.seconds),
        )

    @property
    def ours(self) -> list[Operator]:
        return [each for each in self.operators if not each.left_to_stock]

    @property
    def stocks(self) -> list[Operator]:
        return [each for each in self.operators if each.left_to_stock]

    @property
    def saved_seconds(self) -> float:
        return sum(each.saved_seconds or 0 for each in self.operators)

    def save(self, path: Path) -> None:
        document = {"format": FORMAT, "version": VERSION, "saved_seconds": self.saved_seconds}
        _files.replace_text(path, json.dumps(document | dataclasses.asdict(self), indent=1) + "\n")


def _name_and_reason(call: Call) -> tuple[str, str | None]:
    if call.verdict in ("calls", "array"):
        return call.operator, None
    return call.operator.removeprefix("aten::"), call.verdict
