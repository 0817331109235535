"""The races: calls from real programs, with their shapes and speed goals."""

import csv
import dataclasses
import fnmatch
import re
from collections.abc import Sequence
from pathlib import Path

from gemcut import _operators

# The sort goals assume AVX-512.
_SORT_GOAL_WITHOUT_AVX512 = 0.75


@dataclasses.dataclass(frozen=True)
class Race:
    name: str
    family: str
    call: str  # A Python expression in `torch`, the input `x`, fractions `q` and sorted `edges`.
    dtype: str
    data: str
    cpu_shape: str
    cuda_shape: str
    cpu_goal: str
    cuda_goal: str

    @property
    def operator(self) -> str:
        return re.split(r"[.(]", self.call)[1]

    def shape(self, device: str) -> tuple[int, ...]:
        text = self.cpu_shape if device == "cpu" else self.cuda_shape
        return tuple(int(size) for size in text.split("x"))

    def goal(self, device: str, instruction_set: str, stock_seconds: float) -> float:
        """As a speed-up, though the table may give it as a time."""
        if device != "cpu" and self.cuda_goal.endswith("us"):
            return stock_seconds * 1e6 / float(self.cuda_goal.removesuffix("us"))
        if device != "cpu":
            return float(self.cuda_goal)
        is_lowered = self.family == "sort" and instruction_set != "avx512"
        return float(self.cpu_goal) * (_SORT_GOAL_WITHOUT_AVX512 if is_lowered else 1)


def covered() -> list[Race]:
    """The races of PyTorch's operators that gemcut has."""
    return [race for race in _table() if race.operator in _operators.NAMES]


def _table() -> list[Race]:
    with Path(__file__).with_name("races.tsv").open(encoding="utf-8", newline="") as table:
        return [Race(**row) for row in csv.DictReader(table, delimiter="\t")]


def select(families: Sequence[str], names: Sequence[str]) -> list[Race]:
    races = covered() + [race for race in _table() if race.family == "sample"]
    for field, patterns in (("family", families), ("name", names)):
        known = list(dict.fromkeys(getattr(race, field) for race in races))
        wanted = set() if patterns else set(known)
        for pattern in patterns:
            matches = fnmatch.filter(known, pattern)
            if not matches:
                raise ValueError(f"no race has the {field} {pattern!r}; try {', '.join(known)}")
            wanted.update(matches)
        races = [race for race in races if getattr(race, field) in wanted]
    return races
