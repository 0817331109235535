"""Results, and the JSON file that holds them."""

import dataclasses
import statistics
from pathlib import Path
from typing import Any

from gemcut._bench import documents
from gemcut._cli.terminal import printable

FORMAT = documents.Format("gemcut-bench", version=1, producer="gemcut bench")
_MOST_RACES = 5000
_MOST_PEERS = 16


@dataclasses.dataclass
class Result:
    name: str
    family: str
    shape: list[int]
    goal: float
    seconds: float
    stock_seconds: float
    # Input and result bytes per second, over the copy bandwidth. A whole program has none.
    bandwidth_share: float | None
    peak_bytes: int
    stock_peak_bytes: int
    peers: dict[str, float | str]  # Seconds, or why there are none.

    @property
    def speed_up(self) -> float:
        return self.stock_seconds / self.seconds


@dataclasses.dataclass
class Run:
    """The races on one device."""

    device: str
    hardware: str
    gemcut_version: str
    torch_version: str
    copy_bytes_per_second: float
    results: list[Result]

    @property
    def title(self) -> str:
        return printable(f"{self.hardware}, PyTorch {self.torch_version}")

    def family_means(self) -> dict[str, tuple[float, float]]:
        """Per family, the geometric means of the speed-ups and of the goals."""
        families: dict[str, list[Result]] = {}
        for result in self.results:
            families.setdefault(result.family, []).append(result)
        return {
            family: (
                statistics.geometric_mean(result.speed_up for result in results),
                statistics.geometric_mean(result.goal for result in results),
            )
            for family, results in families.items()
        }


def save(runs: list[Run], path: Path) -> None:
    FORMAT.save(runs, path)


def load(path: Path) -> list[Run]:
    return FORMAT.load(path, _parse)


def _parse(run: dict[str, Any]) -> Run:
    if len(run["results"]) > _MOST_RACES:
        raise ValueError(f"a run has more than {_MOST_RACES:,} races")
    results = [_checked(Result(**each)) for each in run["results"]]
    if len({peer for each in results for peer in each.peers}) > _MOST_PEERS:
        raise ValueError(f"a run has more than {_MOST_PEERS} peers")
    return Run(**{**run, "results": results})


def _checked(result: Result) -> Result:
    times = [time for time in result.peers.values() if not isinstance(time, str)]
    positive = [result.goal, result.seconds, result.stock_seconds, *times]
    if result.bandwidth_share is not None:
        positive.append(result.bandwidth_share)
    is_sound = (
        all(1e-100 < number < 1e100 for number in positive)
        and all(
            isinstance(size, int) and abs(size) < 2**63
            for size in (result.peak_bytes, result.stock_peak_bytes)
        )
        and all(isinstance(text, str) for text in (result.name, result.family))
    )
    if not is_sound:
        raise ValueError(f"the figures of {result.name!r} make no sense")
    return result
