"""The compiled core library, and the files that are installed with it."""

import ctypes
import enum
import functools
import os
from pathlib import Path
from typing import NamedTuple

PREFIX = Path(__file__).resolve().parent
LIBRARY = PREFIX / "lib" / "libgemcut.so"
HEADERS = PREFIX / "include"
ADAPTER_SOURCES = PREFIX / "share" / "gemcut" / "torch"


@functools.cache
def load() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(LIBRARY))
    except OSError as error:
        raise RuntimeError(f"could not load gemcut's kernels; reinstall gemcut: {error}") from None


def describe() -> dict[str, str]:
    """What was built, and what of this machine it uses."""
    return _facts_from("gemcut_describe")


def cache_folder() -> Path:
    return Path(_facts_from("gemcut_locate")["cache folder"])


def tuning_file() -> Path:
    return Path(_facts_from("gemcut_locate")["tuning file"])


def _facts_from(function: str) -> dict[str, str]:
    facts: dict[str, str] = {}

    @ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p)  # type: ignore[untyped-decorator]
    def report(topic: bytes, text: bytes) -> None:
        facts[topic.decode()] = os.fsdecode(text)

    load()[function](report)
    if "error" in facts:
        raise RuntimeError(facts["error"])
    return facts


class Autotuning(enum.IntEnum):
    """Which shape classes are tuned by the first call that falls in them."""

    NONE = 0
    UNKNOWN_CLASSES = 1
    ALL_CLASSES = 2


def set_autotuning(autotuning: Autotuning) -> None:
    load().gemcut_set_autotuning(autotuning)


class Contest(NamedTuple):
    shape_class: str
    winner: str
    is_saved: bool
    seconds: dict[str, float]  # By variant, from the built-in choice on.

    @property
    def built_in(self) -> str:
        return next(iter(self.seconds))

    @property
    def gain(self) -> float:
        return self.seconds[self.built_in] / self.seconds[self.winner]


def take_contests() -> list[Contest]:
    """Those held under `ALL_CLASSES` since the last call."""
    contests: list[Contest] = []

    def begin(shape_class: bytes, winner: bytes, is_saved: bool) -> None:
        contests.append(Contest(shape_class.decode(), winner.decode(), is_saved, {}))

    def lap(variant: bytes, seconds: float) -> None:
        contests[-1].seconds[variant.decode()] = seconds

    load().gemcut_take_contests(
        ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_bool)(begin),
        ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_double)(lap),
    )
    return contests
