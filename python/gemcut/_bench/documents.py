"""The JSON files that hold results: a format's name, its version, and a run for each device."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from gemcut import _files
from gemcut._cli.terminal import printable

_Run = TypeVar("_Run")
_MOST_BYTES = 256 << 20  # A sweep of some 600,000 calls.
_MOST_RUNS = 16


@dataclasses.dataclass(frozen=True)
class Format:
    name: str
    version: int
    producer: str

    def save(self, runs: Sequence[Any], path: Path) -> None:
        saved = [dataclasses.asdict(run) for run in runs]
        document = {"format": self.name, "version": self.version, "runs": saved}
        _files.replace_text(path, json.dumps(document, indent=1) + "\n")

    def load(self, path: Path, parse: Callable[[Any], _Run]) -> list[_Run]:
        try:
            with path.open("rb") as file:
                text = file.read(_MOST_BYTES + 1)
            if len(text) > _MOST_BYTES:
                raise ValueError(f"it is larger than {_MOST_BYTES >> 20} MiB")
            document = json.loads(text)
            if document["format"] != self.name:
                raise ValueError(f"its format is {document['format']!r}")
            if document["version"] > self.version:
                raise ValueError(f"it has version {document['version']}, from a later gemcut")
            if len(document["runs"]) > _MOST_RUNS:
                raise ValueError(f"it has more than {_MOST_RUNS} runs")
            return [parse(run) for run in document["runs"]]
        except (
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            OverflowError,
            RecursionError,
        ) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else printable(error)
            raise ValueError(f"can't read {path} as results of {self.producer}: {cause}") from None
