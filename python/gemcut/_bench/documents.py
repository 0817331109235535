"""The JSON files that hold results: a format's name, its version, and a run for each device."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

_Run = TypeVar("_Run")


@dataclasses.dataclass(frozen=True)
class Format:
    name: str
    version: int
    producer: str

    def save(self, runs: Sequence[Any], path: Path) -> None:
        saved = [dataclasses.asdict(run) for run in runs]
        document = {"format": self.name, "version": self.version, "runs": saved}
        path.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")

    def load(self, path: Path, parse: Callable[[Any], _Run]) -> list[_Run]:
        try:
            document = json.loads(path.read_bytes())
            if document["format"] != self.name:
                raise ValueError(f"its format is {document['format']!r}")
            if document["version"] > self.version:
                raise ValueError(f"it has version {document['version']}, from a later gemcut")
            return [parse(run) for run in document["runs"]]
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"can't read {path} as results of {self.producer}: {cause}") from None
