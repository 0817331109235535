"""A sweep's outcomes, and the JSON file that holds them."""

import dataclasses
import math
from pathlib import Path
from typing import Any

from gemcut._bench import documents
from gemcut._bench.sweep.cases import Case

FORMAT = documents.Format("gemcut-sweep", version=1, producer="gemcut bench --sweep")
SLOW = 0.95


@dataclasses.dataclass
class Outcome:
    case: Case
    fault: str  # Empty if our kernel ran and was right.
    seconds: float
    stock_seconds: float

    @property
    def speed_up(self) -> float:
        return self.stock_seconds / self.seconds


@dataclasses.dataclass
class Sweep:
    """The cases on one device."""

    device: str
    hardware: str
    gemcut_version: str
    torch_version: str
    seed: int
    outcomes: list[Outcome]

    @property
    def title(self) -> str:
        return f"{self.hardware}, PyTorch {self.torch_version}"

    def by_family(self) -> dict[str, list[Outcome]]:
        families: dict[str, list[Outcome]] = {}
        for outcome in self.outcomes:
            families.setdefault(outcome.case.family, []).append(outcome)
        return families


def save(sweeps: list[Sweep], path: Path) -> None:
    FORMAT.save(sweeps, path)


def load(path: Path) -> list[Sweep]:
    return FORMAT.load(path, lambda run: Sweep(**{**run, "outcomes": _outcomes(run["outcomes"])}))


def _outcomes(saved: list[dict[str, Any]]) -> list[Outcome]:
    outcomes = [Outcome(**{**each, "case": Case(**each["case"])}) for each in saved]
    for each in outcomes:
        numbers = [each.seconds, each.stock_seconds, *each.case.shape, each.case.length]
        if not all(0 < number < math.inf for number in numbers) or not isinstance(each.fault, str):
            raise ValueError(f"the figures of {each.case} make no sense")
    if not outcomes:
        raise ValueError("a run has no cases")
    return outcomes
