"""The settings, from arguments or else from environment variables."""

import difflib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gemcut import _operators

Names = str | Iterable[str] | None

_PREFIX = "GEMCUT_"
_VARIABLES = (
    "ONLY",
    "EXCLUDE",
    "CHECK",
    "STRICT",
    "AUTOTUNE",
    "FAST",
    "INVARIANT",
    "REPORT",
    "RECORD",
    "DISABLE",
    "CACHE_DIR",
    "MAX_ISA",
)
_ON, _OFF = ("1", "true", "yes", "on"), ("0", "false", "no", "off")


class Settings(NamedTuple):
    operators: frozenset[str] = frozenset()
    check: bool = False
    strict: bool = False
    autotune: bool = False
    invariant: bool = False


def resolve(
    only: Names = None,
    exclude: Names = None,
    check: bool | None = None,
    strict: bool | None = None,
    autotune: bool | None = None,
    fast: bool | None = None,
    invariant: bool | None = None,
    **unknown: object,
) -> Settings:
    """What is None comes from the environment."""
    if unknown:
        raise TypeError(
            f"gemcut has no setting {next(iter(unknown))!r}; "
            "it has only, exclude, check, strict, autotune, fast, invariant"
        )
    _refuse_misspelt_variables()
    only = split(_text("only")) if only is None else only
    exclude = split(_text("exclude")) if exclude is None else exclude
    if invariant and fast is False:
        raise ValueError("invariant implies fast, so it can't go with fast=False")
    invariant = flag("invariant", invariant) and fast is not False
    fast = flag("fast", fast) or invariant
    if fast and flag("strict", strict):
        raise ValueError("strict keeps stock's bits, so it can't go with fast or invariant")
    chosen = _choose(only, fast)
    settings = Settings(
        operators=chosen if exclude is None else chosen - _operators.named(exclude),
        check=flag("check", check),
        strict=flag("strict", strict),
        autotune=flag("autotune", autotune),
        invariant=invariant,
    )
    return Settings() if flag("disable") else settings


def _choose(only: Names, fast: bool) -> frozenset[str]:
    allowed = _operators.NAMES if fast else _operators.NAMES - _operators.FAST_NAMES
    if only is None:
        return allowed
    names = [only] if isinstance(only, str) else list(only)
    for name in names:
        if not _operators.named(name) & allowed:
            raise ValueError(f"{name!r} is of the fast tier, which needs fast=True or --fast")
    return _operators.named(names) & allowed


def variable(setting: str) -> str:
    return _PREFIX + setting.upper()


def split(*lists: str) -> list[str] | None:
    """The names between commas or blanks, or None if there are none."""
    return ",".join(lists).replace(",", " ").split() or None


def flag(setting: str, given: bool | None = None) -> bool:
    if given not in (None, False, True):  # The text "false" would count as true.
        raise TypeError(f"{setting} takes True or False, not {given!r}")
    if given is not None:
        return bool(given)
    text = _text(setting).lower()
    if text not in ("", *_ON, *_OFF):
        raise ValueError(f"{variable(setting)} is {text!r}; it takes {', '.join(_ON + _OFF)}")
    return text in _ON


def record_file() -> Path | None:
    text = _text("record")
    return Path(os.path.expanduser(text)).absolute() if text else None


def _text(setting: str) -> str:
    return os.environ.get(variable(setting), "").strip()


def _refuse_misspelt_variables() -> None:
    """Names that are not even close may be the build's, or a later release's."""
    for name in os.environ:
        if not name.startswith(_PREFIX) or (rest := name.removeprefix(_PREFIX)) in _VARIABLES:
            continue
        if close := difflib.get_close_matches(rest.upper(), _VARIABLES, n=1, cutoff=0.7):
            raise ValueError(
                f"gemcut has no setting {name} (did you mean {variable(close[0])}?); "
                f"it has {', '.join(map(variable, _VARIABLES))}"
            )
