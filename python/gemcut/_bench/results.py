"""Results, and the JSON file that holds them."""

import dataclasses
import math
import statistics
from pathlib import Path

from gemcut._bench import documents

FORMAT = documents.Format("gemcut-bench", version=1, producer="gemcut bench")


@dataclasses.dataclass
class Result:
    name: str
    family: str
    shape: list[int]
    goal: float
    seconds: float
    stock_seconds: float
    bandwidth_share: float  # Input and result bytes per second, over the copy bandwidth.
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
        return f"{self.hardware}, PyTorch {self.torch_version}"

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
    return FORMAT.load(
        path,
        lambda run: Run(
            **{**run, "results": [_checked(Result(**each)) for each in run["results"]]}
        ),
    )


def _checked(result: Result) -> Result:
    times = [time for time in result.peers.values() if not isinstance(time, str)]
    positive = [result.goal, result.seconds, result.stock_seconds, result.bandwidth_share, *times]
    is_sound = (
        all(0 < number < math.inf for number in positive)
        and all(isinstance(size, int) for size in (result.peak_bytes, result.stock_peak_bytes))
        and all(isinstance(text, str) for text in (result.name, result.family))
    )
    if not is_sound:
        raise ValueError(f"the figures of {result.name!r} make no sense")
    return result
