"""The races: calls from real programs, with their shapes and speed goals."""

import csv
import dataclasses
import fnmatch
import re
from collections.abc import Sequence
from pathlib import Path

from gemcut import _core, _operators

# The sort goals assume AVX-512.
_SORT_GOAL_WITHOUT_AVX512 = 0.75
# Tiny calls, and data on which stock is quick, for operators of any family.
_MIXED_FAMILIES = ("overhead", "hot", "corners")


@dataclasses.dataclass(frozen=True)
class Race:
    name: str
    family: str
    inputs: str  # Python statements that make the tensors, `x` first; see inputs.py.
    call: str  # A Python expression in those, `torch`, `F`, fractions `q` and sorted `edges`.
    cpu_goal: str
    cuda_goal: str  # "-" if a GPU's call is left to stock.

    @property
    def operator(self) -> str:
        """Only for races with one input."""
        return re.split(r"[.(]", self.call)[1]

    @property
    def has_one_input(self) -> bool:
        return self.inputs.startswith("x=data(")

    @property
    def is_fast(self) -> bool:
        return self.family in _operators.FAST_FAMILIES

    def goal(self, device: str, instruction_set: str, stock_seconds: float) -> float:
        """As a speed-up, though the table may give it as a time."""
        if device != "cpu" and self.cuda_goal.endswith("us"):
            return stock_seconds * 1e6 / float(self.cuda_goal.removesuffix("us"))
        if device != "cpu":
            return float(self.cuda_goal)
        is_lowered = self.family == "sort" and instruction_set != "avx512"
        return float(self.cpu_goal) * (_SORT_GOAL_WITHOUT_AVX512 if is_lowered else 1)


def _table() -> list[Race]:
    with Path(__file__).with_name("races.tsv").open(encoding="utf-8", newline="") as table:
        return [
            Race(**row) for row in csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE)
        ]


def select(families: Sequence[str], names: Sequence[str]) -> list[Race]:
    races = [race for race in _table() if race.family in (*_core.families(), *_MIXED_FAMILIES)]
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
