"""The file of a program's calls, which `gemcut run --record` writes and `gemcut tune` reads."""

import ast
import math
from pathlib import Path
from typing import Any, NamedTuple

from gemcut import _files, _operators
from gemcut._cli import options as _options
from gemcut._report.journal import Call, Tally

_FORMAT, _VERSION = "gemcut-shapes", 2  # Version 2 adds lists of tensors.
_MOST_BYTES = 64 << 20
_LONGEST_LINE = 16 << 10  # A call on nine tensors of 16 dimensions takes a few KiB.
MOST_THREADS = 4096
_TUNED = {
    each.name: each for each in _operators.OPERATORS if each.family in _operators.RECORDED_FAMILIES
}
_OPERATOR_OF = {overload: each for each in _TUNED.values() for overload in each.overloads}


class TensorForm(NamedTuple):
    dtype: str
    sizes: list[int]
    strides: list[int]
    device: str

    @classmethod
    def contiguous(cls, dtype: str, sizes: list[int], device: str) -> "TensorForm":
        return cls(dtype, sizes, [math.prod(sizes[i + 1 :]) for i in range(len(sizes))], device)


class CallForm(NamedTuple):
    """A call without its data."""

    overload: str
    arguments: dict[str, Any]
    threads: int | None = None

    @property
    def operator(self) -> _operators.Operator:
        return _OPERATOR_OF[self.overload]

    @property
    def input(self) -> TensorForm:
        return next(each for each in self.arguments.values() if isinstance(each, TensorForm))


def check_target(path: Path) -> None:
    """A program may run for hours, so a file that can't be written is refused before it."""
    _options.check_output_file(path)
    if path.is_file() and path.stat().st_size > 0:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            if file.read(len(_FORMAT)) != _FORMAT:  # As in: gemcut run --record train.py data.py
                raise ValueError(f"{path} exists and is not a recording, so it is left alone")


def save(tallies: dict[Call, Tally], path: Path) -> None:
    """The costliest calls come first, and so stand for their shape classes."""
    calls = sorted(tallies, key=lambda call: -tallies[call].nanoseconds)
    lines = {
        f"{call.threads}\t{call.text}": None
        for call in calls
        if call.is_ours
        and call.operator in _TUNED
        and call.text
        and call.variant not in ("", "error")
    }
    _files.replace_text(
        path,
        "\n".join([f"{_FORMAT} {_VERSION}", "# threads\tcall", *lines, ""]),
    )


def load(path: Path) -> list[CallForm]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(_MOST_BYTES + 1)
    header, *lines = text.split("\n")
    name, _, version = header.strip().partition(" ")
    if name != _FORMAT or not version.isdecimal():
        raise ValueError(f"{path} is not a file that gemcut run --record wrote")
    if int(version) > _VERSION:
        raise ValueError(f"{path} has version {version}, of a later gemcut")
    if len(text) > _MOST_BYTES:
        raise ValueError(f"{path} is larger than {_MOST_BYTES >> 20} MiB")
    calls = []
    for number, line in enumerate(map(str.strip, lines), 2):
        if line and not line.startswith("#"):
            try:
                calls.append(_parse(line))
            except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
                raise ValueError(f"{path}, line {number}: can't read the call: {error}") from None
    return calls


def _parse(line: str) -> CallForm:
    """The syntax is Python's, but nothing is evaluated."""
    if len(line) > _LONGEST_LINE:
        raise ValueError(f"it is longer than {_LONGEST_LINE >> 10} KiB")
    threads, text = line.split(maxsplit=1)
    if not 1 <= int(threads) <= MOST_THREADS:
        raise ValueError(f"threads must be from 1 to {MOST_THREADS}")
    overload, arguments = _name_and_keywords(ast.parse(text, mode="eval").body)
    if overload not in _OPERATOR_OF:
        raise ValueError(f"gemcut has no overload {overload!r}")
    if not any(isinstance(each, TensorForm) for each in arguments.values()):
        raise ValueError("it has no tensor")
    return CallForm(overload, arguments, int(threads))


def _name_and_keywords(node: ast.expr) -> tuple[str, dict[str, Any]]:
    if not isinstance(node, ast.Call) or node.args:
        raise ValueError("expected name(keyword=value, ...)")
    return ast.unparse(node.func), {str(each.arg): _value(each.value) for each in node.keywords}


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.List):
        return [_value(each) for each in node.elts]
    if not isinstance(node, ast.Call):
        return ast.literal_eval(node)
    name, keywords = _name_and_keywords(node)
    form = TensorForm(**keywords)
    is_sound = (
        name == "Tensor"
        and isinstance(form.dtype, str)
        and str(form.device).partition(":")[0] in ("cpu", "cuda")
        and len(form.sizes) == len(form.strides)
        and all(isinstance(n, int) and n >= 0 for n in (*form.sizes, *form.strides))
    )
    if not is_sound:
        raise ValueError(f"{ast.unparse(node)} is no tensor")
    return form
