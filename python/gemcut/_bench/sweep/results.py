"""A sweep's outcomes, and the JSON file that holds them."""

import dataclasses
from pathlib import Path
from typing import Any

from gemcut._bench import documents
from gemcut._bench.sweep.cases import Case
from gemcut._cli.terminal import printable

FORMAT = documents.Format("gemcut-sweep", version=1, producer="gemcut bench --sweep")
SLOW = 0.95
_MOST_FAMILIES = 32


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
        return printable(f"{self.hardware}, PyTorch {self.torch_version}")

    def by_family(self) -> dict[str, list[Outcome]]:
        families: dict[str, list[Outcome]] = {}
        for outcome in self.outcomes:
            families.setdefault(printable(outcome.case.family), []).append(outcome)
        return families


def save(sweeps: list[Sweep], path: Path) -> None:
    FORMAT.save(sweeps, path)


def load(path: Path) -> list[Sweep]:
    return FORMAT.load(path, lambda run: Sweep(**{**run, "outcomes": _outcomes(run["outcomes"])}))


def _outcomes(saved: list[dict[str, Any]]) -> list[Outcome]:
    outcomes = [Outcome(**{**each, "case": Case(**each["case"])}) for each in saved]
    for each in outcomes:
        numbers = [each.seconds, each.stock_seconds, *each.case.shape, each.case.length]
        if not all(1e-100 < number < 1e100 for number in numbers) or not isinstance(
            each.fault, str
        ):
            raise ValueError(f"the figures of {each.case} make no sense")
    if len({str(each.case.family) for each in outcomes}) > _MOST_FAMILIES:
        raise ValueError(f"a run has more than {_MOST_FAMILIES} families")
    if not outcomes:
        raise ValueError("a run has no cases")
    return outcomes
