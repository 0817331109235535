"""The compiled core library, and the files that are installed with it."""

import ctypes
import functools
import os
from pathlib import Path

PREFIX = Path(__file__).resolve().parent
LIBRARY = PREFIX / "lib" / "libgemcut.so"
HEADERS = PREFIX / "include"
READY_ADAPTERS = PREFIX / "adapters"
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


@functools.cache
def families() -> frozenset[str]:
    """The families that this build has."""
    return frozenset(ctypes.c_char_p.in_dll(load(), "gemcut_families").value.decode().split())  # type: ignore[union-attr]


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
