"""The core library's tuner."""

import ctypes
import enum
from typing import NamedTuple

from gemcut import _core


class Autotuning(enum.IntEnum):
    """Which shape classes are tuned by the first call that falls in them."""

    NONE = 0
    UNKNOWN_CLASSES = 1
    ALL_CLASSES = 2


def set_autotuning(autotuning: Autotuning) -> None:
    _core.load().gemcut_set_autotuning(autotuning)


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
    """The contests that were held under `ALL_CLASSES` since the last call."""
    contests: list[Contest] = []

    def begin(shape_class: bytes, winner: bytes, is_saved: bool) -> None:
        contests.append(Contest(shape_class.decode(), winner.decode(), is_saved, {}))

    def lap(variant: bytes, seconds: float) -> None:
        contests[-1].seconds[variant.decode()] = seconds

    _core.load().gemcut_take_contests(
        ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_bool)(begin),
        ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_double)(lap),
    )
    return contests
